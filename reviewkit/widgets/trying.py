"""Running a candidate's code on an input of the reviewer's. Only this part of the workbench needs Linux."""

import shlex

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import Event
from reviewkit.cohort.reviews.recording import Saving
from reviewkit.cohort.reviews.standings import Standing, standing
from reviewkit.errors import InputError
from reviewkit.graders.transcript import (
    CommandStep,
    ProgramStep,
    ServiceStep,
    Transcript,
    variables_text,
)
from reviewkit.grading.example import Example
from reviewkit.investigate import typed
from reviewkit.investigate.candidate import OpenCandidate, open_candidate
from reviewkit.investigate.runs import Run
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.saving import basis, subject_of
from reviewkit.widgets.screen import Press, ScreenAnswer, tag_of

_MOST_EXAMPLES = 12
_MOST_FILES = 50

FormValues = dict[str, str]


class TryBox:
    """Runs the candidate on show. The input stays, so that it can be tried on the next one."""

    def __init__(self, cohort: Cohort, reviewer: str) -> None:
        self._cohort, self._reviewer, self._key = cohort, reviewer, f"{tag_of(cohort.path)}/try"
        self._entry = entry = cohort.packet.manifest.entry
        self._rows = rows = [case.args for case in cohort.public_cases() if case.args is not None]
        first = typed.arguments_text(rows[0], rows) if rows else ""
        self._blank = {
            "mode": "call" if entry.function else "command",
            "text": first if entry.function else shlex.join(entry.command),
            "variables": "",
            "stdin": "",
            "files": "0",
        }
        self._opened: tuple[object, OpenCandidate] | None = None
        self._like: Example | None = None
        """The example last loaded. Its earlier steps and its endpoints stay when the input is changed."""
        self._last: dict[str, Run] = {}
        """By candidate, so that a note on a run can still be saved after a look at someone else."""

    def act(self, candidate: str, press: Press, answer: ScreenAnswer) -> None:
        """`on` is `run`, `add-file`, `afresh`, or the number of an example to load and run."""
        values = self._blank | press.values(self._key)
        if press.on == "add-file":
            answer.fill[self._key] = values | {"files": str(_file_count(values) + 1)}
        elif press.on == "afresh":
            self._like = None
        else:
            them = self._them(standing(self._cohort, candidate))
            if press.on.isdecimal() and int(press.on) < len(them.replayable):
                self._like = them.replayable[int(press.on)]
                answer.fill[self._key] = values = self._values_of(self._like)
            self._last.pop(candidate, None)
            self._last[candidate] = self._run(them, values)

    def save(self, candidate: str, note: str, saving: Saving) -> Event:
        if candidate not in self._last:
            raise InputError("The run that your note in Try it is about is gone.", "Run it again, and save.")
        return self._last[candidate].record(note, self._reviewer, saving)

    def draw(self, views: CandidateViews, press: Press, answer: ScreenAnswer) -> list[str]:
        shown = views.standing
        them, run = self._them(shown), self._last.get(shown.id)
        if shown.result and shown.result.service and not self._entry.function:
            self._blank["text"] = typed.last_step(Transcript.read(shown.result.service))[1]
        values = answer.fill.get(self._key) or press.values(self._key)
        has_setting = bool(self._like and typed.has_setting(self._like))
        if why := them.why_unrunnable:
            form = render("widgets.cannot_try", why)
        else:
            form = render(
                "widgets.try_form", self._key, self._entry, self._blank, _file_count(values), has_setting
            )
        subject = subject_of(self._cohort, shown.id)
        is_current = run and run.candidate.digest == shown.candidate.digest
        return [
            render("widgets.try_examples", [] if why else them.replayable[:_MOST_EXAMPLES]),
            form,
            render("widgets.tried", subject, shown.id, run.view(), basis(shown, "", "finding"))
            if run and is_current
            else "",
            views.quoted(render("widgets.own_findings", shown, self._reviewer)),
        ]

    def _them(self, shown: Standing) -> OpenCandidate:
        version = shown.candidate, shown.result
        if not self._opened or self._opened[0] != version:
            self._opened = version, open_candidate(self._cohort, shown.id)
        return self._opened[1]

    def _values_of(self, example: Example) -> FormValues:
        if example.args is not None:
            return self._blank | {"mode": "call", "text": typed.arguments_text(example.args, self._rows)}
        step, text = typed.last_step(example.transcript)
        values = self._blank | {"mode": "command", "text": text}
        if step:
            values |= {
                "variables": variables_text(_own_variables(step)),
                "stdin": step.stdin,
                "files": str(len(step.files)),
            }
            for row, (name, content) in enumerate(step.files.items()):
                values |= {f"path-{row}": name, f"content-{row}": content or ""}
                values |= {f"remove-{row}": "on"} if content is None else {}
        return values

    def _run(self, them: OpenCandidate, values: FormValues) -> Run:
        if self._like and self._like in them.replayable and values == self._values_of(self._like):
            return them.replay(them.replayable.index(self._like))
        text, files = values["text"], _files(values)
        if values["mode"] == "call":
            return them.call(*typed.parse_arguments(text, self._rows), files=files)
        env = typed.parse_variables(values["variables"])
        like = self._like if self._like and typed.has_setting(self._like) else None
        if typed.is_like_requests(text):
            return them.send(text, files=files, env=env, like=like)
        is_of_a_command = like and isinstance(typed.last_step(like.transcript)[0], CommandStep)
        if not text.strip() and self._entry.start:
            return them.run(files=files, env=env, stdin=values["stdin"])
        return them.shell(
            text, files=files, env=env, stdin=values["stdin"], like=like if is_of_a_command else None
        )


def _own_variables(step: ProgramStep) -> dict[str, str]:
    """A service is given its endpoints' addresses anyway, and they differ from one set-up to the next."""
    addresses = [*step.endpoints, *step.closed_endpoints] if isinstance(step, ServiceStep) else []
    return {name: text for name, text in step.env.items() if not any(url in text for url in addresses)}


def _file_count(values: FormValues) -> int:
    count = values.get("files", "")
    return min(int(count), _MOST_FILES) if count.isdecimal() else 0


def _files(values: FormValues) -> dict[str, str | None]:
    given: dict[str, str | None] = {}
    for row in range(_file_count(values)):
        name, content = values.get(f"path-{row}", "").strip(), values.get(f"content-{row}", "")
        if name:
            given[name] = None if values.get(f"remove-{row}") else content
        elif content:
            raise InputError("A file has no name.", "Name it, or empty it.")
    return given
