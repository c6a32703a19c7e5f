"""`bench`: agents as candidates. Each trial starts from the hand-out, and what it leaves is graded."""

import itertools
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reviewkit.batch.run import Progress, grade_cohort
from reviewkit.cohort.candidates import Baseline
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.running import check_files, sandbox_for
from reviewkit.errors import EndpointError, InputError, PacketError, log
from reviewkit.extras.agents.trial import BUILT_IN, Trials
from reviewkit.extras.models.client import ModelClient, required_client
from reviewkit.files import StrPath
from reviewkit.pins import find_runtime
from reviewkit.records import Record
from reviewkit.reports.summary import Subject, subjects
from reviewkit.sandbox.mounts import mounts_for
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder


@dataclass(frozen=True)
class BenchRun:
    """What `bench` did. Each excluded trial is among the problems."""

    added: list[str]
    problems: list[str]
    subjects: list[Subject]
    index: Path


class _Commands(Record):
    """What each subject's name stands for. Sealed, since a command can hold a solution."""

    commands: dict[str, str]


def bench(
    cohort: CohortLike,
    commands: Mapping[str, str],
    *,
    trials: int = 1,
    seconds: float = 600,
    max_calls: int = 100,
    max_tokens: int = 2_000_000,
    mounts: Sequence[StrPath] = (),
    progress: Progress | None = None,
) -> BenchRun:
    """Bring each subject, a name for a shell command, up to `trials` trials. The budgets are for each."""
    if not commands or min(trials, seconds, max_calls, max_tokens) <= 0:
        raise InputError("A bench needs a subject, and numbers above zero.", "Correct the options.")
    asks = any(command.split()[:1] == [BUILT_IN] for command in commands.values())
    client = required_client(BUILT_IN) if asks else ModelClient.from_environment()
    if client:
        client.timeout = max(client.timeout, seconds)  # A whole solution can take a slow model minutes.
    with Cohort.open(cohort).locked() as opened:
        check_files(opened, sealed=True)
        sandbox = _subject_sandbox(opened, seconds, [_harmless(mount) for mount in mounts])
        runner = Trials(opened, sandbox, client, max_calls, max_tokens)
        added, excluded = [], []
        for baseline in _missing_trials(opened, commands, trials):
            log.info("Running %s, trial %d.", baseline.subject, baseline.trial)
            try:
                added.append(runner.run(baseline, _name_of(baseline), commands[baseline.subject]))
            except (PacketError, EndpointError) as fault:
                excluded.append(f"{baseline.subject}, trial {baseline.trial}, is excluded. {fault}")
        graded = grade_cohort(opened, progress=progress)
        return BenchRun(added, excluded + graded.problems, subjects(opened, graded.standings), graded.index)


def _missing_trials(cohort: Cohort, commands: Mapping[str, str], trials: int) -> list[Baseline]:
    """Record the commands, and number the trials that are still to run."""
    path = cohort.layout.subjects
    recorded = _Commands.load(path).commands if path.exists() else {}
    candidates = {each: cohort.candidate(each) for each in cohort.ids()}
    done = [each.baseline.subject for each in candidates.values() if each.baseline]
    taken = {person_key(name) for each, name in cohort.names().items() if each in candidates}
    missing: list[Baseline] = []
    for subject, command in commands.items():
        if not (re.fullmatch(r"\w[\w.:+ -]{0,63}(?<! )", subject) and command.strip()):
            raise InputError(
                f"The subject {subject!r} lacks a command, or a plain name.",
                "Give a command, and a name of letters, digits, dots and dashes.",
            )
        if any(each != subject and person_key(each) == person_key(subject) for each in [*done, *commands]):
            raise InputError(f"Another subject is spelt almost as {subject} is.", "Choose another name.")
        if subject in done and recorded.get(subject) != command:
            raise InputError(
                f"{subject} already has trials of another command.",
                "Give this one a new name, or repeat the command in sealed/subjects.json.",
            )
        numbered = (Baseline(subject=subject, trial=number) for number in itertools.count(1))
        free = (each for each in numbered if person_key(_name_of(each)) not in taken)
        missing += itertools.islice(free, max(0, trials - done.count(subject)))
    _Commands(commands=recorded | dict(commands)).save(path)
    _set_aside_unfinished(cohort, {_name_of(each) for each in missing})
    return missing


def _set_aside_unfinished(cohort: Cohort, names: set[str]) -> None:
    """A trial that was killed while being stored has a name, perhaps files, and no record. It runs again."""
    for candidate, name in cohort.names().items():
        if name in names and not cohort.is_forgotten(candidate):
            for attempt in cohort.layout.candidate(candidate).parent.glob("*"):
                os.renames(attempt, cohort.layout.history(candidate) / f"unfinished-{secrets.token_hex(6)}")
            cohort.layout.person(candidate).unlink()


def _name_of(baseline: Baseline) -> str:
    """No folder or archive has a slash in its name, so no submission is taken for a trial's next attempt."""
    return f"{baseline.subject}/{baseline.trial}"


def _harmless(mount: StrPath) -> Path:
    """The path, unless it would show answers, another trial, or the grader's own process."""
    real = Path(os.path.realpath(mount))
    if not real.exists():
        raise InputError(f"Cannot mount {mount}: it does not exist.", "Check the path.")
    with scratch_folder() as scratch:
        private = [scratch.parent, Path("/proc"), Path("/sys"), Path("/dev")]
    folders = itertools.chain(real.parents, (Path(folder) for folder, _, _ in os.walk(real)))
    records = (folder / name for folder in folders for name in ("cohort.toml", "packet.toml"))
    overlaps = any(each.is_relative_to(real) or real.is_relative_to(each) for each in private)
    if overlaps or any(map(os.path.lexists, records)):
        raise InputError(
            f"Cannot mount {mount}: it would show a cohort, a packet or the grader's own files.",
            "Install the agent in a folder of its own, and mount that.",
        )
    return Path(os.path.normpath(Path(mount).absolute()))


def _subject_sandbox(cohort: Cohort, seconds: float, mounts: list[Path]) -> Sandbox:
    """The cohort's sandbox, with Python in sight and room for an agent beside the code that it tries."""
    runtime = find_runtime("python")
    if cohort.packet.manifest.runs_code:
        sandbox = sandbox_for(cohort)
    else:  # Nobody runs the document, but the agent that writes it is a program.
        sandbox = Sandbox.find(runtime, cohort.settings.isolation)
        sandbox = sandbox.configured(cohort.packet.limits(), [cohort.path])
    python = mounts_for((runtime.executable,), (), ())
    return replace(sandbox, shown=(*python.visible, *mounts), hidden=sandbox.hidden + python.masked).limited(
        run_seconds=seconds,
        memory_mb=max(sandbox.limits.memory_mb, 2048),
        processes=max(sandbox.limits.processes, 128),
    )
