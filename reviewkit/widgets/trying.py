"""Running a candidate's code on an input of the reviewer's."""

import json
import shlex

import ipywidgets as w

from reviewkit.errors import ReviewkitError
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.controls import Status, box, html, text_box


class TryBox:
    """Runs the candidate on show. The input stays, so that it can be tried on the next one."""

    def __init__(self) -> None:
        self._candidate = ""
        self._input, self._output, self._status = text_box("Your input", rows=3), w.HTML(), Status()
        self.widget = box("stack")

    def show(self, views: CandidateViews, _form: object) -> None:
        self._cohort, candidate = views.cohort, views.standing.id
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
