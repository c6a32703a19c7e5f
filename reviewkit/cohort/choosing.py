"""A lead's say on an attempt: that it counts, how it starts, or that its failure to start is its own."""

import posixpath
import shlex
from collections.abc import Iterable

from reviewkit.cohort.candidates import Candidate, Choice
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.recording import required
from reviewkit.cohort.reviews.standings import staleness
from reviewkit.errors import InputError
from reviewkit.graders.entry import Override
from reviewkit.grading.outcome import OpenQuestion
from reviewkit.prepare.starting.project import folders_above
from reviewkit.records import suggest


def choose(
    cohort: CohortLike,
    candidate: str,
    *,
    by: str,
    reason: str,
    attempt: int | None = None,
    entry: str | None = None,
    start: str | None = None,
    build: str | None = None,
    folder: str | None = None,
    count_failure: bool = False,
) -> Candidate:
    """Record which attempt counts (from 1), its entry file, or how it starts. A later attempt counts again.

    With `count_failure`, record that a failure which waits for a person is the candidate's.
    """
    says_how = any(each is not None for each in (start, build, folder))
    if sum([entry is not None, says_how, count_failure]) > 1:
        raise InputError(
            "An entry file, a start and a counted failure exclude each other.", "Give one of them."
        )
    if attempt is None and entry is None and not (says_how or count_failure):
        raise InputError(
            "There is nothing to choose.", "Give an attempt, an entry file, a start or --count-failure."
        )
    with Cohort.open(cohort).locked() as opened:
        record = opened.candidate(candidate)
        count = len(record.attempts)
        if attempt is not None and not 1 <= attempt <= count:
            raise InputError(f"{candidate} has no attempt {attempt}.", f"Choose from 1 to {count}.")
        digest = record.attempts[(attempt or record.number) - 1].digest
        names, override = list(opened.files(candidate, digest)), Override()
        if entry is not None and opened.packet.manifest.entry.start:
            raise InputError("This packet has no entry file.", "Give a command with --start.")
        if entry is not None:
            override = Override(entry=names.index(_among(opened, record, entry, names, "file")))
        if says_how:
            override = _start(
                opened, record, names, (start or "").strip(), (build or "").strip(), folder or ""
            )
        choice = Choice(
            **dict(override),
            attempt=digest,
            attempts_then=count,
            author=opened.redactor("team").redact(required(by, "name")),
            reason=opened.redactor("panel").redact(required(reason, "reason")),
        )
        if count_failure:
            counting = record.replace(choices=[*record.choices, choice]) if attempt else record
            choice = choice.replace(counts_failure=question_of(opened, counting).digest)
        record = record.replace(choices=[*record.choices, choice])
        opened.save_candidate(record)
        return record


def question_of(cohort: Cohort, candidate: Candidate) -> OpenQuestion:
    """A lead answers for a failure that they could see, and never for one in advance."""
    result = cohort.result(candidate.id)
    if not (result and result.question) or staleness(cohort, candidate, result):
        raise InputError(
            f"{candidate.id} has no failure that waits for a person.",
            "Run `reviewkit grade`, and read what `reviewkit status` says of them.",
        )
    return result.question


def _start(
    cohort: Cohort, candidate: Candidate, names: list[str], line: str, build: str, folder: str
) -> Override:
    entry = cohort.packet.manifest.entry
    if entry.function or not (entry.start or entry.command or entry.file) or not cohort.settings.language:
        raise InputError("This packet starts no program.", "To name another file, use --entry.")
    if (folder := posixpath.normpath(folder).removeprefix("./")) == ".":
        folder = ""
    if not (line or (entry.start and (folder or build))):
        raise InputError("There is no start command.", "Write it like --start 'python app.py'.")
    for text in (line, build):
        try:
            shlex.split(text, comments=True)
        except ValueError as error:
            raise InputError(
                f"A shell could not read that command: {error}.", "Correct its quotes."
            ) from None
        # Reviewers' copies need the line as it is, so it cannot be masked.
        if cohort.redactor("team").redact(text) != text:
            raise InputError("The command holds a credential or a hidden value.", "Leave that out.")
    folders = sorted({each for name in names for each in folders_above(name)} - {""})
    return Override(
        start=line, build=build, folder=folder and _among(cohort, candidate, folder, folders, "folder")
    )


def _among(cohort: Cohort, candidate: Candidate, given: str, paths: Iterable[str], kind: str) -> str:
    """A path may be given as a message showed it, with a name masked."""
    redact = cohort.redactor("panel", candidate).redact
    known = {shown: path for path in paths for shown in (redact(path), path)}
    if given not in known:
        raise InputError(
            f"That attempt has no {kind} {given!r}.", suggest(given, sorted(set(known.values())))
        )
    return known[given]
