"""`bench`: agents as candidates. Each trial starts from the hand-out, and what it leaves is graded."""

import itertools
import os
import re
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reviewkit.agents.client import ModelClient
from reviewkit.agents.relay import Relay
from reviewkit.batch.run import Progress, grade_cohort
from reviewkit.cohort.adding import Register
from reviewkit.cohort.candidates import Baseline
from reviewkit.cohort.cohort import Cohort, CohortLike, log
from reviewkit.cohort.events import person_key
from reviewkit.cohort.running import check_files, sandbox_for
from reviewkit.errors import EndpointError, InputError, PacketError
from reviewkit.files import StrPath, Tree, decode, write_atomic
from reviewkit.intake.members import IntakeLimits, Member, Unpacked, assemble, decode_name
from reviewkit.intake.sources import Source
from reviewkit.packet.running import run_setup
from reviewkit.pins import find_runtime
from reviewkit.records import Record, Usage
from reviewkit.reports.summary import Subject, subjects
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.mounts import mounts_for
from reviewkit.sandbox.process import Run
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder

BUILT_IN = "ask-model"
_LONGEST_VARIABLE = 120_000  # Linux starts no program with one of 128 KiB.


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
    client = ModelClient.from_environment()
    if client is None and any(command.split()[:1] == [BUILT_IN] for command in commands.values()):
        raise InputError(f"{BUILT_IN} needs a model.", "Set MODEL_BASE_URL and MODEL_API_KEY.")
    if client:
        client.timeout = max(client.timeout, seconds)  # A whole solution can take a slow model minutes.
    with Cohort.open(cohort).locked() as opened:
        check_files(opened, sealed=True)
        sandbox = _subject_sandbox(opened, seconds, [_harmless(mount) for mount in mounts])
        added, excluded = [], []
        for baseline in _missing_trials(opened, commands, trials):
            log.info("Running %s, trial %d.", baseline.subject, baseline.trial)
            relay = Relay(client, max_calls, max_tokens) if client else None
            try:
                added.append(_run_trial(opened, sandbox, baseline, commands[baseline.subject], relay, client))
            except (PacketError, EndpointError) as fault:
                excluded.append(f"{baseline.subject}, trial {baseline.trial}, is excluded. {fault}")
        graded = grade_cohort(opened, progress=progress)
        return BenchRun(added, excluded + graded.problems, subjects(opened, graded.standings), graded.index)


def _missing_trials(cohort: Cohort, commands: Mapping[str, str], trials: int) -> list[Baseline]:
    """Record the commands, and number the trials that are still to run."""
    path = cohort.sealed.path / "subjects.json"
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
            for attempt in cohort.candidate_path(candidate).parent.glob("*"):
                os.renames(attempt, cohort.history_path(candidate) / f"unfinished-{secrets.token_hex(6)}")
            cohort.sealed.person_path(candidate).unlink()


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
    sandbox = sandbox_for(cohort)
    python = mounts_for((find_runtime("python").executable,), (), ())
    return replace(sandbox, shown=(*python.visible, *mounts), hidden=sandbox.hidden + python.masked).limited(
        run_seconds=seconds,
        memory_mb=max(sandbox.limits.memory_mb, 2048),
        processes=max(sandbox.limits.processes, 128),
    )


def _run_trial(
    cohort: Cohort,
    sandbox: Sandbox,
    baseline: Baseline,
    command: str,
    relay: Relay | None,
    client: ModelClient | None,
) -> str:
    prepared = run_setup(cohort.sealed.materials.packet, cohort.settings.runtime_major)
    prompt, entry = cohort.handout["prompt.md"], cohort.packet.manifest.entry.file
    env = {"REVIEWKIT_ENTRY": entry} | (_model_variables(relay, client) if relay and client else {})
    if len(prompt) <= _LONGEST_VARIABLE:
        env["REVIEWKIT_PROMPT"] = decode(prompt)
    with sandbox.folder(cohort.handout | prepared) as folder:
        folder.add_tool(f"bin/{BUILT_IN}", (Path(__file__).parent / "scripts/ask_model.py").read_bytes())
        python = shlex.quote(str(find_runtime("python").executable))
        for name in ("python", "python3") if sandbox.runtime.language != "python" else ():
            folder.add_tool(f"bin/{name}", f'#!/bin/sh\nexec {python} "$@"\n')
        argv = ["sh", "-c", 'exec sh -c "$1" < "$2"', "sh", command, folder.add_tool("prompt.md", prompt)]
        run = sandbox.run(folder, argv, env=env, services=[relay] if relay else [])
        if relay and (relay.failure or (relay.usage.calls and not relay.answered)):
            cause = relay.failure or "The model endpoint rejected every call."
            raise EndpointError(cause, "Check the endpoint and the model's name, and run this again.")
        left = _collect(folder, entry, prepared, cohort.handout)
    notes = (*_how_it_ended(run, relay), *left.notes)
    added = Register(cohort).store(
        Source("bench", _name_of(baseline)),
        replace(left, notes=notes),
        baseline.replace(usage=relay.usage if relay else Usage()),
    )
    write_atomic(cohort.sealed.path / "transcripts" / f"{added.id}.log", run.output)
    if added.warnings:
        log.warning("%s See sealed/transcripts/%s.log.", " ".join(added.warnings), added.id)
    return added.id


def _model_variables(relay: Relay, client: ModelClient) -> dict[str, str]:
    """The relay under our names and the vendors'. OpenAI's URLs end in the version; Anthropic's do not."""
    path = re.sub(r"/(chat/completions|responses|messages)$", "", client.base_path) or "/v1"
    return {
        "MODEL_API": client.wire,
        "MODEL_BASE_URL": relay.base_url,
        "ANTHROPIC_BASE_URL": relay.url + path.removesuffix("/v1"),
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], relay.url + path),
        **dict.fromkeys(["MODEL_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"], relay.key),
    }


def _how_it_ended(run: Run, relay: Relay | None) -> Iterator[str]:
    if run.breach:
        yield f"The subject was stopped at the {run.breach} limit."
    elif not run.succeeded:
        yield f"The subject exited with status {run.exit_code}."
    if relay and relay.exhausted:
        yield "The subject used up its budget for the model."


def _collect(folder: Folder, entry: str, prepared: Tree, handout: Tree) -> Unpacked:
    """What a subject left, by the rules of intake. A trial that `add` would refuse still counts as one."""
    work, tree = folder.root / "work", folder.tree()
    notes: tuple[str, ...] = ()
    files: Tree = {}
    for name in tree:
        # A link is resolved by name among the files already read, so nothing outside is opened.
        path = work / name
        target = os.path.relpath(path.parent / path.readlink(), work) if path.is_symlink() else name
        if target not in tree or (work / target).is_symlink() or "\\" in name:
            notes = ("A link to no file of its own, or a name with a backslash, was left out.",)
        elif tree[target] != prepared.get(name):
            files[name] = tree[target]
        elif name in handout:  # Grading runs `setup` again, and what it made may come from sealed/.
            files[name] = handout[name]

    def member(name: str) -> Member:
        return Member(decode_name(os.fsencode(name)), "file", lambda most: files[name][:most])

    try:
        unpacked = assemble(map(member, files), IntakeLimits(), [entry])
    except InputError:
        unpacked = Unpacked(
            {}, ("It left nothing, or more than a submission may hold, so nothing was kept.",)
        )
    return replace(unpacked, notes=notes + unpacked.notes)
