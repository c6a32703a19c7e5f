"""`open_candidate`: one candidate in a notebook. Python values go in, and their code runs in the sandbox."""

import contextlib
import functools
import json
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from reviewkit.batch.stage import Stage
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import Standing, assess, standing
from reviewkit.cohort.running import shareable_setup, submission_for
from reviewkit.errors import InputError, ReviewkitError
from reviewkit.files import to_bytes
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure, Undecided, Unobserved
from reviewkit.graders.submission import Overlay, Submission
from reviewkit.graders.talks import overruled, replaying
from reviewkit.graders.transcript import (
    CallStep,
    CommandStep,
    ProgramStep,
    RequestStep,
    ServiceStep,
    Transcript,
    TranscriptStep,
)
from reviewkit.grading.example import Example
from reviewkit.grading.excerpts import input_text, map_strings
from reviewkit.grading.running import show_value
from reviewkit.investigate.files import SubmittedFiles
from reviewkit.investigate.playing import play, with_last_command, with_requests
from reviewkit.investigate.reviewer import REVIEWER, SERVED, keep_notebook, keep_what_was_run
from reviewkit.investigate.runs import Run
from reviewkit.investigate.typed import editable_call, json_arguments, parse_requests
from reviewkit.leaks import strings_in
from reviewkit.reports.loaders import check_rows, examples_of, kind_rows, public_cases_by_id, public_examples
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews

if TYPE_CHECKING:
    from reviewkit.batch.steps import Grading
    from reviewkit.investigate.frames import ReadableFrame

S = TypeVar("S", bound=ProgramStep)

_LONGEST = 100_000
_MOST_WRITTEN = 20


def open_candidate(cohort: CohortLike, candidate: str, grading: "Grading | None" = None) -> "OpenCandidate":
    """A candidate to look into, graded or not, with or without `sealed/`. It shows nobody's marks.

    With `grading`, it shows that grading's result in place of the stored one.
    """
    opened = Cohort.open(cohort)
    record = opened.candidate(candidate)
    result = grading.result if grading else standing(opened, candidate).result
    return OpenCandidate(opened, assess(opened, record, result))


class OpenCandidate:
    """One attempt: its checks, examples and files, and ways to run it. Running it changes nothing."""

    def __init__(self, cohort: Cohort, shown: Standing) -> None:
        self.id = shown.id
        self._cohort, self._standing, self._views = cohort, shown, CandidateViews(cohort, shown)

    def __repr__(self) -> str:
        failed = [line.check.id for line in self._standing.checks if line.status == "fail"]
        outcome = (
            f"fails {', '.join(failed) or 'no check'}" if self._standing.checks else self._standing.ruling.why
        )
        return f"<Candidate {self.id}: {outcome}>"

    # What grading found

    @property
    def checks(self) -> "ReadableFrame":
        """One row for each check, before any reviewer's marks."""
        measured = ["value"] if any(line.check.metric for line in self._standing.checks) else []
        columns = ["id", "status", "points", "possible", *measured, "passed", "total", "reason"]
        return _frame(list(check_rows(self._standing)), columns=columns)

    @property
    def kinds(self) -> "ReadableFrame":
        """For each kind of case, how many passed."""
        return _frame(list(kind_rows(self._standing)), columns=["check", "kind", "passed", "total"])

    @property
    def examples(self) -> "ReadableFrame":
        """Failing inputs that are no hidden case. The index is the number to give to `replay`."""
        rows = [
            {"check": each.check, "kind": each.kind, "origin": each.origin}
            | (
                {"args": each.args, "expected": each.expected, "got": each.got}
                if each.args is not None
                else {
                    "input": each.given(),
                    "expected": each.shown_expected,
                    "got": each.shown_got or each.reason,
                }
            )
            for each in self._examples
        ]
        shapes = {"args" if each.args is not None else "input" for each in self._examples} or {"args"}
        return _frame(
            rows, columns=["check", "kind", *sorted(shapes), "expected", "got", "origin"], dtype=object
        )

    @property
    def _examples(self) -> list[Example]:
        return examples_of(self._standing)

    @functools.cached_property
    def replayable(self) -> list[Example]:
        """The examples, and then the public function rows that failed."""
        public = public_examples(self._standing, public_cases_by_id(self._cohort))
        return [*self._examples, *(each for each in public if each.args is not None)]

    @functools.cached_property
    def files(self) -> SubmittedFiles:
        """The submitted files by name. Each is its masked text, and is rendered when it is displayed."""
        return SubmittedFiles(self._views)

    def deliverable(self) -> View:
        """The documents that the candidate wrote, as they are meant to be read."""
        if Stage.current() and self._views.has_heavy_documents:
            return View(render("runs.hint", "Run this cell to read the documents."), in_report=True)
        return self._views.deliverable()

    def agent_log(self) -> View:
        """Their prompts to a coding agent, with its work folded beneath, and what that accounts for."""
        shown = self._views.extras()
        return shown if shown.body else View(render("runs.hint", "No coding agent's log was sent."))

    def keep(self, by: str | None = None) -> Path:
        """The path of a reviewer's own copy of this candidate's notebook, with the cells they ran."""
        path = keep_notebook(self._cohort, self.id, by or os.environ.get(REVIEWER, ""))
        if not Stage.current():
            keep_what_was_run(self._cohort.layout.notebook(self.id), path)
        return path

    # Running

    @property
    def why_unrunnable(self) -> str | None:
        """Why the code cannot be run here, if it cannot."""
        try:
            self._ready()
        except ReviewkitError as error:
            return str(error)
        return None

    def call(self, *args: Any, files: Overlay | None = None) -> Run:
        """Call the function. `files` are laid over the submission first, so a fix can be tried too."""
        if not self._cohort.packet.manifest.entry.function:
            raise InputError(
                "This packet has no function to call.", 'Run a command, such as them.shell("ls").'
            )
        arguments, submission = json_arguments(args), self._ready(files)
        if submission.entry.find(submission.files | submission.prepared) is None:
            raise InputError(
                f"{self.id} has no entry file to call.", "Name one with `reviewkit choose --entry`."
            )
        traced = submission.call_traced(arguments)
        error = overruled(traced.error, traced.talks)
        return self._run(
            input=input_text(Case(args=arguments)),
            steps=[each.stored() for talk in traced.talks for each in talk.steps],
            files=CallStep.of(files=files or {}).files,
            changed=list(files or ()),
            value=traced.value,
            error=error and _said(error),
            stdout=traced.stdout,
            stderr=traced.stderr,
            # Lines of a changed file would be shown against the one that was sent.
            lines={name: lines for name, lines in traced.lines.items() if name not in (files or ())},
        )

    def run(
        self,
        *argv: str,
        files: Overlay | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = "",
        like: int | Example | None = None,
    ) -> Run:
        """Run a command in a fresh copy, with `files` laid over it.

        With no words, work that says how it starts is started so. With `like`, it replaces that example's
        last command, after its others and beside its endpoints.
        """
        words, variables = [str(word) for word in argv], _variables(env)
        if not (words or self._cohort.packet.manifest.entry.start) or "\0" in "".join(words):
            raise InputError("There is no command, or it holds a NUL.", 'Write it like them.run("ls", "-l").')
        asked = CommandStep.of(argv=words, env=variables, files=files or {}, stdin=stdin)
        if like is None:
            return self._observe(
                lambda ready: ready.run(*words, files=files, env=variables, stdin=stdin), Transcript([asked])
            )
        return self._play(with_last_command(self._recorded(like), _whole(asked)))

    def shell(
        self,
        line: str,
        *,
        files: Overlay | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = "",
        like: int | Example | None = None,
    ) -> Run:
        """Run a command line as a shell would, with its pipes, redirections and `NAME=value` settings."""
        if not line.strip():
            offered = shlex.join(self._cohort.packet.manifest.entry.command) or "ls"
            raise InputError("There is no command.", f"Try: {offered}")
        return self.run("sh", "-c", line, files=files, env=env, stdin=stdin, like=like)

    def send(
        self,
        requests: str,
        *,
        files: Overlay | None = None,
        env: Mapping[str, str] | None = None,
        like: int | Example | None = None,
    ) -> Run:
        """Start the service afresh, and send it requests: a line such as `POST /items {"n": 1}` for each.

        Headers go on the lines below their request. The service starts as it did in the example `like`, or
        else in the first example or public case that has one, and its endpoints reply as they did then.
        """
        asked = parse_requests(requests)
        known = [*map(self._recorded, self.replayable if like is None else [like]), self._service]
        recorded = next((each for each in known if each.only(ServiceStep)), None)
        entry = self._cohort.packet.manifest.entry
        if not (recorded or entry.command or entry.start):
            raise InputError(
                "The packet does not say how to start a service.", "Set `command` under [entry]."
            )
        extras = _whole(ServiceStep.of(env=_variables(env), files=files or {}))
        return self._play(with_requests(recorded or Transcript([ServiceStep()]), extras, asked))

    @property
    def _service(self) -> Transcript:
        result = self._standing.result
        return Transcript.read(result.service if result else [])

    def replay(self, number: int = 0) -> Run:
        """Run an example again. Where the code cannot run, this gives what was recorded, and says so."""
        if not self.replayable:
            return self._run(input="", notice="There is no failing example to replay.")
        example = self._example(number)
        recorded = self._recorded(example)
        # A batch has only just run it, and must not pay for it twice.
        if cause := "Run this cell to replay it." if Stage.current() else self.why_unrunnable:
            notice = f"This is the example as it was recorded. {cause}"
            if example.args is None:
                return replace(self._run_of(recorded, recorded, None), example=example, notice=notice)
            said = {"value": example.got} if example.origin != "public" else {"error": example.shown_got}
            return Run(
                self._cohort,
                self._standing.candidate,
                example.input,
                lines=example.lines,
                example=example,
                notice=notice,
                **said,
            )
        if example.args is not None:
            return replace(self.call(*example.args), example=example)
        if not recorded:
            return self._run(
                input=example.input, error=example.reason, notice="This check ran no command to replay."
            )
        cut = (
            ""
            if all(each.whole for each in recorded)
            else "Part of it was too long to record, so it may differ."
        )
        return replace(self._play(recorded), example=example, notice=cut, changed=[])  # A check laid them.

    def edit(self, number: int = 0) -> View | None:
        """Put an example's call into the notebook's next cell, ready to change and to run."""
        from IPython.core.getipython import get_ipython

        code = editable_call(
            self._example(number) if self.replayable else None, number, self._cohort, self._service
        )
        if (shell := get_ipython()) and getattr(shell, "kernel", None) and not Stage.current():
            shell.set_next_input(code)
            return View(render("runs.hint", "The call is in a new cell below, ready to change."))
        return View(render("runs.editable", code), in_report=True)

    def _recorded(self, like: int | Example) -> Transcript:
        return (like if isinstance(like, Example) else self._example(like)).transcript

    def _example(self, number: int) -> Example:
        if not 0 <= number < len(self.replayable):
            choices = (
                f"Choose from 0 to {len(self.replayable) - 1}." if self.replayable else "There are none."
            )
            raise InputError(f"There is no example {number}.", choices)
        return self.replayable[number]

    @functools.cached_property
    def _submission(self) -> Submission:
        if os.environ.get(SERVED):  # A link allows no more than a shared copy does.
            shareable_setup(self._cohort)
        return submission_for(self._cohort, self._standing.candidate)

    def _ready(self, files: Overlay | None = None) -> Submission:
        """A submission that has run nothing yet. The build is shared."""
        ready = self._submission.for_cases([])
        ready.entry = ready.entry.replace(watch=False)
        if files:
            laid = {name: to_bytes(data) for name, data in files.items() if data is not None}
            ready.files = {name: data for name, data in ready.files.items() if name not in files}
            ready.prepared = ready.prepared | laid
        return ready

    def _play(self, steps: Transcript) -> Run:
        return self._observe(lambda ready: play(ready, steps), steps)

    def _observe(self, work: Callable[[Submission], object], planned: Transcript) -> Run:
        ready = self._ready()
        error: Failure | Undecided | None = None
        try:
            with replaying(ready.sandbox, planned) as talk:
                work(ready)
        except (Failure, Undecided) as failure:
            error = failure
        except Unobserved as unseen:
            raise InputError(unseen.reason, "Run it on another machine.") from None
        ready.journal.trail.hear(talk)
        error = overruled(error, [talk])
        return self._run_of(
            planned, ready.journal.trail.transcript or planned, _said(error) if error else None
        )

    def _run_of(self, planned: Transcript, made: Transcript, error: str | None) -> Run:
        made = Transcript(map(_with_few_files, made))
        last = next((each for each in reversed(made) if each.given), None)
        command = last if isinstance(last, CommandStep) else CommandStep()
        request = last if isinstance(last, RequestStep) else RequestStep()
        reply: Any = request.reply if request.status else None
        with contextlib.suppress(ValueError, RecursionError):
            reply = json.loads(request.reply)
        log = [command, *made.only(ProgramStep)][-1]
        laid = {name for each in planned.only(ProgramStep) if not each.empty for name in each.files}
        sent = self._cohort.files(self.id, self._standing.candidate.digest) if laid else {}
        asked = (
            each.with_inputs if isinstance(each, ProgramStep) and (each.files or each.env) else each.given
            for each in planned
        )
        return self._run(
            input="\n".join(filter(None, asked)) or "The work, started as it was sent",
            changed=sorted(name for name in sent if any(Path(name).is_relative_to(each) for each in laid)),
            value=reply,
            error=error,
            stdout=log.stdout,
            stderr=log.stderr,
            exit_code=command.exit_code,
            status=request.status,
            headers=request.reply_headers,
            written=command.written,
            steps=made.stored(),
        )

    def _run(self, input: str, **said: Any) -> Run:
        """`said` came from the candidate's code, and is masked."""
        cohort, record = self._cohort, self._standing.candidate
        redactor = cohort.redactor("panel", record)

        def masked(text: str) -> str:
            return redactor.redact(text, _LONGEST)

        # Most answers hold nothing to mask, and one look at all of it is far quicker than one at each string.
        everything = "\n".join(strings_in(list(said.values())))
        if masked(everything) != everything:
            said = {name: map_strings(value, masked) for name, value in said.items()}
        return Run(cohort, record, cohort.redactor("team").redact(input), **said)


def _frame(rows: list[Any], **options: Any) -> "ReadableFrame":
    from reviewkit.investigate.frames import ReadableFrame  # Try it must not wait for pandas.

    return ReadableFrame(rows, **options)


def _with_few_files(step: TranscriptStep) -> TranscriptStep:
    if not isinstance(step, ProgramStep):
        return step
    return step.replace(written=dict(list(step.written.items())[:_MOST_WRITTEN]))


def _said(failure: Failure | Undecided) -> str:
    return f"{failure.reason} {show_value(failure.got)}".strip()


def _variables(env: Mapping[str, str] | None) -> dict[str, str]:
    variables = {name: str(text) for name, text in (env or {}).items()}
    if any(not name or "=" in name or "\0" in name + text for name, text in variables.items()):
        raise InputError("A variable has no usable name, or it holds a NUL.", "Write it like NAME=value.")
    return variables


def _whole(step: S) -> S:
    if not step.whole:
        raise InputError(
            "Only short texts can be given to a recorded set-up.", "Give less, and no binary data."
        )
    return step
