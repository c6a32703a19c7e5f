"""Trying a candidate's code on a reviewer's own input. It needs no `sealed/`, and changes nothing."""

import json
import shlex
from collections.abc import Callable

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.running import locate_entry, sandbox_for
from reviewkit.cohort.standings import standing
from reviewkit.errors import InputError
from reviewkit.files import as_text, printable
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure
from reviewkit.graders.submission import Submission
from reviewkit.leaks import Needles, Span, SpanKind, find_credentials, mask
from reviewkit.packet.running import show_value

_LONGEST = 20_000


def try_input(cohort: CohortLike, candidate: str, text: str) -> str:
    """Call the function on a JSON list of arguments or, for a packet without one, run a command line.

    A command line may start with `NAME=value` settings. What comes back is masked as the source is.
    """
    opened = Cohort.open(cohort)
    record = opened.candidate(candidate)
    files, entry = locate_entry(opened, record, opened.files(candidate, record.digest))
    case = Case(id="try", args=_arguments(text) if entry.function else None)
    submission = Submission(files, entry, sandbox_for(opened), [case])
    try:
        said = show_value(submission.call(case)) if entry.function else _run(submission, text)
    except Failure as failure:
        said = f"{failure.reason} {show_value(failure.got)}"
    return printable(_masking(opened, candidate)(said[: 2 * _LONGEST])[:_LONGEST])


def _arguments(text: str) -> list[object]:
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, list):
        raise InputError(
            "The input is not a JSON list of arguments.", 'Write it like ["some text"] or [1, 2].'
        )
    return arguments


def _run(submission: Submission, line: str) -> str:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"The command cannot be read: {error}.", "Close its quotes.") from None
    env = {}
    while words and "=" in words[0] and words[0].partition("=")[0].isidentifier():
        name, _, env[name] = words.pop(0).partition("=")
    if not words or "\0" in line:
        raise InputError("There is no command.", f"Try: {shlex.join(submission.entry.command) or 'ls'}")
    run = submission.run(*words, env=env)
    written = [f"\nWrote {name}:\n{as_text(data) or ''}" for name, data in list(run.written.items())[:5]]
    return "\n".join([f"Exit code {run.exit_code}.", run.output.strip(), *written])


def _masking(cohort: Cohort, candidate: str) -> Callable[[str], str]:
    """Code can print its own source, so whatever is masked there is masked here."""
    current = standing(cohort, candidate)
    kinds: dict[str, SpanKind] = {}
    if current.result and current.result.pins.submission == current.candidate.digest:
        files = cohort.files(candidate, current.candidate.digest).values()
        for data, its in zip(files, current.result.files, strict=True):
            kinds |= {(as_text(data) or "")[span.start : span.end]: span.kind for span in its.spans}

    def masked(text: str) -> str:
        spans = [Span(start, start + len(found), kinds[found]) for start, found in Needles(kinds).find(text)]
        return cohort.masked(mask(text, [*spans, *find_credentials(text)]))

    return masked
