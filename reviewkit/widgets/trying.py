"""Running a candidate's code on an input of the reviewer's. Only this part of the workbench needs Linux."""

import functools
import shlex

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.grading.example import Example
from reviewkit.investigate import typed
from reviewkit.investigate.candidate import open_candidate
from reviewkit.investigate.runs import Run
from reviewkit.reports.exchanges import variables_text
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.controls import Status, box, field, html, markup, text_box
from reviewkit.widgets.forms import Form
from reviewkit.widgets.memory import Memory, key_of

_CALL, _COMMAND = "Call the function", "Command line"
_MOST_EXAMPLES = 12


class _Given:
    """What is typed: the input, and any files, variables and standard input."""

    def __init__(self, cohort: Cohort, memory: Memory, status: Status) -> None:
        def kept(placeholder: str, rows: int) -> w.Widget:
            return memory.keep(key_of(cohort.path, "try", placeholder), text_box(placeholder, rows))

        self._entry, self._status = cohort.packet.manifest.entry, status
        self.rows = [case.args for case in cohort.public_cases() if case.args is not None]
        self.text, self.variables = kept("Your input", 4), kept("NAME=value OTHER='two words'", 2)
        self.stdin = kept("What the command reads", 2)
        self._mode = w.ToggleButtons(
            options=[_CALL, _COMMAND], value=_CALL if self._entry.function else _COMMAND
        )
        self._help, self._files = markup(), box("stack")
        self._of_a_command = [field("Variables", self.variables), field("Standard input", self.stdin)]
        self._extras, add = box("stack"), status.button("Add a file", self._add_file)
        self.buttons = [add]
        self.widget = box(
            "stack", *([self._mode] if self._entry.function else []), self._help, self.text, self._extras
        )
        status.watch(self._mode, self._arrange)
        self._arrange()
        first = typed.arguments_text(self.rows[0], self.rows) if self.rows else ""
        self.text.value = self.text.value or (first if self.is_call else shlex.join(self._entry.command))

    @property
    def is_call(self) -> bool:
        return bool(self._mode.value == _CALL)

    @property
    def files(self) -> dict[str, str | None]:
        given = {}
        for name, removed, text in (
            row.children[0].children + row.children[1:] for row in self._files.children
        ):
            if name.value.strip():
                given[name.value.strip()] = None if removed.value else text.value
            elif text.value:
                raise InputError("A file has no name.", "Name it, or empty it.")
        return given

    @property
    def state(self) -> object:
        return self.is_call, self.text.value, self.files, self.variables.value, self.stdin.value

    def load(self, example: Example) -> None:
        step, text = typed.last_step(example)
        self._mode.value = _COMMAND if example.args is None else _CALL
        self.text.value = text if example.args is None else typed.arguments_text(example.args, self.rows)
        self.variables.value = variables_text(step.env) if step else ""
        self.stdin.value, self._files.children = step.stdin if step else "", []
        for name, content in (step.files if step else {}).items():
            self._add_file(name, content)

    def _add_file(self, path: str = "", content: str | None = "") -> None:
        name, text = text_box("The file's path"), text_box("What it holds", rows=3)
        removed = w.Checkbox(content is None, description="Remove it instead", indent=False)
        name.value, text.value = path, content or ""
        self._files.children += (box("stack given", box("reason", name, removed), text),)

    def _arrange(self) -> None:
        self._help.value = render("widgets.try_help", self._entry, self.is_call)
        self._extras.children = [*([] if self.is_call else [box("pair", *self._of_a_command)]), self._files]


class TryBox:
    """Runs the candidate on show. The input stays, so that it can be tried on the next one."""

    def __init__(self, cohort: Cohort, memory: Memory) -> None:
        self._cohort, self._memory, self._status, self._saving = cohort, memory, Status(), Status()
        self._given = _Given(cohort, memory, self._status)
        self._attempt: tuple[object, ...] = ()
        self._like: Example | None = None
        """The example last loaded. Its earlier steps and its endpoints stay when the input is changed."""
        self._as_loaded: object = None
        self._last: Run | None = None
        self._notes: dict[str, w.Widget] = {}
        self._examples, self._output, self._saved = box("row examples"), markup(), box("stack")
        self._save_row, self._setting = box("stack saving"), box("row")
        self._save = self._saving.saving_button("Save to my review", self._save_run)
        self._forget = self._status.button("Start afresh", lambda: self._set_like(None))
        run = self._status.button("Run", self._run, "primary", "own-control-enter")
        self._editor = box(
            "stack own-keys", self._given.widget, self._setting, box("row", run, *self._given.buttons)
        )
        self.widget = box("stack try")

    def show(self, views: CandidateViews, form: Form) -> None:
        shown, self._form = views.standing, form
        if (attempt := (shown.id, shown.candidate.digest, shown.result)) != self._attempt:
            self._them, self._attempt = open_candidate(self._cohort, shown.id), attempt
            self._clear()
            self._status.say("")
            self._examples.children = [
                self._status.button(_label(number, each), functools.partial(self._load, shown.id, number))
                for number, each in enumerate(self._them.replayable[:_MOST_EXAMPLES])
            ]
        self._saved.children = [
            box("stack", markup(views.quoted(render("reviews.findings", [event]))), box("row", *buttons))
            for event in shown.findings
            if (buttons := form.take_back(event, self._saving))
        ]
        why = self._them.why_unrunnable
        self.widget.children = [
            *(
                [html("label", "Failing examples. Click one to load and run it.")]
                if self._examples.children
                else []
            ),
            self._examples,
            html("status", f"Code cannot be tried on this machine. {why}", "warn") if why else self._editor,
            self._status.widget,
            self._output,
            self._save_row,
            self._saved,
        ]

    def _clear(self) -> None:
        self._last, self._output.value, self._save_row.children = None, "", [self._saving.widget]
        self._saving.say("")

    def _set_like(self, example: Example | None) -> None:
        self._like = example
        words = "It is set up as the example was, and any endpoint answers as it did then."
        self._setting.children = (
            [html("hint", words), self._forget] if example and typed.has_setting(example) else []
        )

    def _load(self, candidate: str, number: int) -> None:
        if candidate == self._them.id:  # A click can arrive after the next candidate has been shown.
            self._given.load(example := self._them.replayable[number])
            self._set_like(example)
            self._as_loaded = self._given.state
            self._run()

    def _run(self) -> None:
        self._clear()
        self._status.say("Running…")
        self._last = run = self._try()
        self._status.say("")
        self._output.value = render("widgets.tried", self._them.id, run.view())
        if (candidate := self._them.id) not in self._notes:
            key = key_of(self._cohort.path, "detail", candidate, "finding")
            self._notes[candidate] = self._memory.keep(key, text_box("What this run shows"))
        self._save_row.children = [box("reason", self._notes[candidate], self._save), self._saving.widget]

    def _try(self) -> Run:
        them, given = self._them, self._given
        if self._like in them.replayable and given.state == self._as_loaded:
            return them.replay(them.replayable.index(self._like))
        text, files = given.text.value, given.files
        if given.is_call:
            return them.call(*typed.parse_arguments(text, given.rows), files=files)
        env = typed.parse_variables(given.variables.value)
        like = self._like if self._like and typed.has_setting(self._like) else None
        if typed.is_requests(text):
            return them.send(text, files=files, env=env, like=like)
        is_of_a_command = like and (step := typed.last_step(like)[0]) and step.kind == "command"
        return them.shell(
            text, files=files, env=env, stdin=given.stdin.value, like=like if is_of_a_command else None
        )

    def _save_run(self) -> None:
        if self._last:  # Otherwise this is the second half of a double click.
            note = self._notes[self._them.id]
            self._last.save(note.value, by=self._form.author())
            self._memory.clear(note)
            self._clear()
            self._form.saved()
        self._saving.say("Saved to your review.", "pass")


def _label(number: int, example: Example) -> str:
    return printable(f"{number + 1}. {example.kind or example.check}").replace("`", "")[:80]
