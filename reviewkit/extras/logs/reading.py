"""From a submission's files to one list of steps, and what it accounts for."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reviewkit.cohort.results import FileMask
from reviewkit.extras.logs.claude import ClaudeReader
from reviewkit.extras.logs.codex import CodexReader
from reviewkit.extras.logs.leads import LogLead, find_log_leads
from reviewkit.extras.logs.recognising import agent_of, beside_the_work, is_named_like_a_log, logs_in
from reviewkit.extras.logs.replaying import EditedHandout, Places
from reviewkit.extras.logs.steps import LogStep, take_lines
from reviewkit.files import Tree
from reviewkit.graders.findings import Lead

if TYPE_CHECKING:
    from reviewkit.graders.submission import Submission

_MOST_NAMED = 3


@dataclass(frozen=True, repr=False)
class AgentLog:
    """All the logs of one submission. Nothing in it is masked."""

    agents: list[str]
    steps: list[LogStep]
    files: dict[str, list[LogStep]]
    """Each log, with the steps that it has, whether or not another has them too."""
    damaged: dict[str, int]
    """The logs with lines that could not be read, and how many."""
    unread: list[str]
    """Files that look like logs, and of which nothing could be read."""
    lines: dict[str, dict[int, int]]
    """For each file, its own non-blank lines by number, each with the step that wrote it, or 0."""
    leads: list[LogLead]
    places: Places

    def __repr__(self) -> str:
        return f"<AgentLog: {len(self.steps)} steps>"

    @property
    def prompts(self) -> list[LogStep]:
        """What the person typed."""
        return [step for step in self.steps if step.kind == "prompt"]

    @property
    def edits(self) -> list[LogStep]:
        """Those that succeeded."""
        return [step for step in self.steps if step.kind == "edit" and step.status == "ok"]

    @property
    def commands(self) -> list[LogStep]:
        """Those that ran, whatever came of them."""
        return [step for step in self.steps if step.kind == "command" and step.status != "refused"]

    @property
    def accounted(self) -> float:
        """The share of the submission's own non-blank lines that replaying the edits gives."""
        return _written(self.lines) / max(1, sum(map(len, self.lines.values())))


def read_steps(data: bytes) -> tuple[list[LogStep], int]:
    """One file's steps, and how many of its lines are damaged."""
    reader = CodexReader() if agent_of(data) == "Codex CLI" else ClaudeReader()
    damaged = take_lines(data, reader.take)
    return reader.steps, damaged


def read_agent_log(submission: "Submission") -> AgentLog | None:
    """The steps of a submission's logs, for a check. None if it has none that can be read."""
    log = read_logs(dict(sorted((submission.files | submission.logs).items())), submission.handout)
    return log if log and log.steps else None


def log_leads(files: Tree, masks: Sequence[FileMask], handout: Tree) -> list[Lead]:
    """For the result. They name only steps and files, and quote nothing."""
    log = read_logs(files, handout)
    if not log:
        return []
    leads = [
        Lead(message=f"{lead.message} See step {lead.step}{lead.file and f', on `{lead.file}`'}.")
        for lead in log.leads
    ]
    by_name = dict(zip(files, masks, strict=True))
    leads += [
        Lead(message=f"`{by_name[name].name}` could not be read as an agent's log. That costs nothing.")
        for name in log.unread[:_MOST_NAMED]
    ]
    kinds = {span.kind for name in log.files for span in by_name[name].spans}
    secrets = {"hidden": "a hidden case", "credential": "a credential"}
    return leads + [
        Lead(message=f"The agent's log holds {secrets[kind]}, which is masked.")
        for kind in secrets
        if kind in kinds
    ]


def read_logs(files: Tree, handout: Tree) -> AgentLog | None:
    """None if no file is a log, or looks like one."""
    if not beside_the_work(files, handout):
        return None
    return _read_logs(tuple(files.items()), tuple(handout.items()))


@functools.lru_cache(maxsize=1)  # A page asks several times.
def _read_logs(sent: tuple[tuple[str, bytes], ...], given: tuple[tuple[str, bytes], ...]) -> AgentLog:
    files, handout = dict(sent), dict(given)
    logs, aside = logs_in(files, handout), beside_the_work(files, handout)
    read = {name: read_steps(data) for name, data in logs.items()}
    steps = _merged(own for own, _ in read.values())
    work = {name: data for name, data in files.items() if name not in aside}
    places = Places(steps, work.keys() | handout.keys())

    # Going back in a conversation may or may not have taken the files back, and the log does not say.
    kept = [step for step in steps if not step.rewound]
    histories = [kept, steps] if any(step.rewound and step.changes for step in steps) else [kept]
    accounts = [(EditedHandout(history, handout, places).account_for(work), history) for history in histories]
    lines, history = max(accounts, key=lambda account: _written(account[0]))

    unread = {name for name, (own, damaged) in read.items() if damaged and not own}
    unread |= {name for name in aside - logs.keys() if is_named_like_a_log(name) and not _is_companion(name)}
    return AgentLog(
        sorted({agent for name, data in logs.items() if read[name][0] and (agent := agent_of(data))}),
        steps,
        {name: own for name, (own, _) in read.items()},
        {name: damaged for name, (own, damaged) in read.items() if damaged and own},
        sorted(unread),
        lines,
        find_log_leads(history, places, work, handout),
        places,
    )


def _is_companion(name: str) -> bool:
    return name.endswith("/README.md") or "/tool-results/" in name or "/memory/" in name


def _written(lines: dict[str, dict[int, int]]) -> int:
    return sum(step > 0 for account in lines.values() for step in account.values())


def _merged(logs: Iterable[list[LogStep]]) -> list[LogStep]:
    """Every step once, in the order of time, numbered and tied to its prompt."""
    timed: list[tuple[str, LogStep]] = []
    for steps in logs:
        latest = ""
        for step in steps:  # Within a file the order stands, whatever its clock did.
            timed.append((latest := max(latest, step.time), step))
    once: dict[Hashable, LogStep] = {}
    for _, step in sorted(timed, key=lambda each: each[0]):
        first = once.setdefault(step.key or id(step), step)
        if first.status == "unknown":  # A copy may have been made before the step ended.
            once[step.key or id(step)] = step
    steps = list(once.values())
    _mark_rewound([step for step in steps if step.kind == "prompt"])
    prompts: dict[str | None, LogStep] = {}
    for number, step in enumerate(steps, start=1):
        step.number = number
        if step.kind == "prompt":
            if step.is_interjection and step.session in prompts:
                step.rewound = prompts[step.session].rewound
            prompts[step.session] = prompts[None] = step
        if prompt := prompts.get(step.session) or prompts.get(None):
            step.prompt, step.rewound = prompt.number, prompt.rewound
    return steps


def _mark_rewound(prompts: list[LogStep]) -> None:
    """Of prompts that follow the same one, the person left all but the last, and whatever came of them."""
    last = {prompt.follows: prompt for prompt in prompts}
    left: set[Hashable] = set()
    for prompt in (each for each in prompts if each.follows):
        if last[prompt.follows] is not prompt or prompt.follows in left:
            prompt.rewound = True
            left.add(prompt.key)
