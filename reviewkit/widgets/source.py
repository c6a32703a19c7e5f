"""Reading a candidate's code, and running it."""

import functools
import json
import shlex

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SourceFile
from reviewkit.errors import ReviewkitError
from reviewkit.files import printable
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.controls import Chooser, Status, box, html, text_box


class FileBrowser:
    """Masked files, and the leads into them. It stays on a file's name from one candidate to the next."""

    def __init__(self) -> None:
        self._files: list[SourceFile] = []
        self._name, self._text, self._status = "", w.HTML(), Status()
        self._chooser = Chooser(self._status, lambda: self._open(int(self._chooser.widget.value)))
        self.widget = box("stack")

    def show(self, views: CandidateViews) -> None:
        self._files = views.files
        places = {file.name: index for index, file in enumerate(self._files)}
        parts = []
        for lead in views.standing.leads:
            row = [html("lead", lead.message)]
            if lead.file in places:
                jump = functools.partial(self._open, places[lead.file], lead.line)
                row.insert(0, self._status.button(printable(f"{lead.file}:{lead.line}"), jump))
            parts.append(box("lead", *row))
        if self._files:
            wanted = [self._name, views.cohort.packet.manifest.entry.file, *places]
            self._open(next(places[name] for name in wanted if name in places))
            parts += [self._chooser.widget, self._text]
        else:
            parts.append(html("hint", "Source is shown once this attempt is graded, if it is intact."))
        self.widget.children = parts

    def _open(self, index: int, line: int = 0) -> None:
        labels = {
            str(place): printable(file.name) + ("" if file.changed else " (as handed out)")
            for place, file in sorted(enumerate(self._files), key=lambda each: not each[1].changed)
        }
        self._chooser.offer(labels, str(index))
        if index < len(self._files):  # A click can arrive after the next candidate has been shown.
            self._name = self._files[index].name
            self._text.value = render("widgets.file", self._files[index], line)


class TryBox:
    """Runs the candidate on show. The input stays, so that it can be tried on the next one."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._candidate = cohort, ""
        self._input, self._output, self._status = text_box("Your input", rows=3), w.HTML(), Status()
        self.widget = box("stack")

    def show(self, candidate: str) -> None:
        if candidate != self._candidate:
            self._candidate, self._output.value = candidate, ""
            self._status.say("")
        if self.widget.children:
            return
        if why := self._why_unavailable():
            self.widget.children = [html("status", f"Code cannot be tried on this machine. {why}", "warn")]
            return
        entry = self._cohort.packet.manifest.entry
        example = next((case.args for case in self._cohort.public_cases() if case.args is not None), [])
        self._input.value = json.dumps(example) if entry.function else shlex.join(entry.command)
        run = box("row", self._status.button("Run", self._run, "primary"))
        self.widget.children = [html("try_help", entry), self._input, run, self._status.widget, self._output]

    def _why_unavailable(self) -> str | None:
        try:
            from reviewkit.cohort.running import sandbox_for  # Only this part of the workbench needs Linux.

            sandbox_for(self._cohort)
        except ImportError:
            return "The sandbox needs Linux."
        except ReviewkitError as error:
            return str(error)
        return None

    def _run(self) -> None:
        from reviewkit.batch.tryout import try_input

        self._output.value = ""
        self._status.say("Running…")
        said = try_input(self._cohort, self._candidate, self._input.value)
        self._output.value = render("widgets.tried", self._candidate, said)
        self._status.say("")
