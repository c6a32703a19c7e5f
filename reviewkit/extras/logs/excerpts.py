"""The part of a log that is shown: short enough to read, and masked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import masked_in, secrets_among
from reviewkit.extras.logs.reading import AgentLog, read_steps
from reviewkit.extras.logs.steps import LogStep
from reviewkit.files import encodable
from reviewkit.leaks import Finder, Redactor, Span, mask

_MOST_PROMPTS, _MOST_WORK = 500, 1200
_LONGEST_PROMPT, _LONGEST_WORK, _SHORTEST = 6000, 1500, 120
_ROOM = 250_000
"""Characters for the prompts, and as many for the agent's work."""
_MARGIN = 3500
"""Characters that are searched beyond a cut, so that it leaves no half of a secret unrecognised."""
_HOME = re.compile(r"(?:/home|/Users|\\Users)[/\\]([^/\\]{3,64})")
_COMMON_USERS = (
    "admin",
    "agent",
    "app",
    "code",
    "coder",
    "dev",
    "node",
    "project",
    "runner",
    "test",
    "ubuntu",
    "user",
    "work",
)


def searched_text(data: bytes) -> str:
    """All that could be shown of one log. Its masks point into this, for a copy that has no names."""
    return "\n".join(piece for step in _chosen(read_steps(data)[0]) for piece in _pieces(step))


def _pieces(step: LogStep) -> tuple[str, str]:
    longest = (_LONGEST_PROMPT if step.kind == "prompt" else _LONGEST_WORK) + _MARGIN
    return step.text[:longest], step.output[-longest:] if step.kind == "command" else step.output[:longest]


def secrets_of(steps: Sequence[LogStep]) -> Finder:
    """Some are known only by the file that a step names, such as `.env`."""

    def texts() -> Iterator[tuple[str, str]]:
        for step in steps:
            text, output = _pieces(step)
            yield from (("", text), (text.replace("\\", "/"), output), (".env", step.env_text))

    return secrets_among(each for each in texts() if each[1])


def _chosen(steps: Sequence[LogStep]) -> list[LogStep]:
    """All but the middle of a very long log. Reading and searching are the first to go."""

    def ends(some: list[LogStep], most: int) -> list[LogStep]:
        return some if len(some) <= most else some[: most // 2] + some[len(some) - most // 2 :]

    work = ends([step for step in steps if step.kind not in ("prompt", "tool")], _MOST_WORK)
    tools = ends([step for step in steps if step.kind == "tool"], _MOST_WORK - len(work))
    prompts = ends([step for step in steps if step.kind == "prompt"], _MOST_PROMPTS)
    chosen = set(map(id, prompts + work + tools))
    return [step for step in steps if id(step) in chosen]


def shown_steps(cohort: Cohort, candidate: Candidate, log: AgentLog, room: int = _ROOM) -> list[LogStep]:
    """Copies of the steps, fit for the panel. The longer the log, the less of each step they hold."""
    searched = {id(step) for steps in log.files.values() for step in _chosen(steps)}
    steps = _chosen([step for step in log.steps if id(step) in searched])
    prompts = sum(step.kind == "prompt" for step in steps)
    for_prompt = min(_LONGEST_PROMPT, max(_SHORTEST, room // max(1, prompts)))
    for_work = min(_LONGEST_WORK, max(_SHORTEST, room // max(1, 2 * (len(steps) - prompts))))
    redactor = Redactor(None, secrets_of(steps), *_finders(cohort, candidate, log))
    folder = _folder_pattern(log.places.root)

    def excerpt(piece: str, longest: int, from_end: bool = False, file: str = "") -> str:
        text = folder.sub(lambda found: "" if found[1] else ".", piece)
        start = max(0, len(text) - longest) if from_end else 0
        spans = (
            Span(max(0, span.start - start), span.end - start, span.kind)
            for span in redactor.spans(text, file)
            if span.end > start and span.start < start + longest
        )
        shown = encodable(mask(text[start : start + longest], spans))
        return shown if len(text) <= longest else f"… {shown}" if from_end else f"{shown} …"

    def shown(step: LogStep) -> LogStep:
        text, output = _pieces(step)  # An edit or a command may name a file of secrets, such as `.env`.
        return replace(
            step,
            text=excerpt(text, for_prompt if step.kind == "prompt" else for_work),
            output=excerpt(output, for_work, step.kind == "command", text),
            changes=[],
            env_text="",
            folder="",
        )

    return [shown(step) for step in steps]


def _finders(cohort: Cohort, candidate: Candidate, log: AgentLog) -> Iterator[Finder]:
    yield cohort.redactor("panel", candidate).spans
    if cohort.has_sealed:  # These know forgotten people, and a secret that only another step names as one.
        yield masked_in(
            cohort.files(candidate.id, candidate.digest), cohort.masks(candidate.id, candidate.digest) or ()
        )
    # A user name also turns up away from its home folder, as in the output of `ls -l`.
    homes = (_HOME.search(folder) for folder in {log.places.root, *(step.folder for step in log.steps)})
    if users := sorted({home[1] for home in homes if home and home[1].lower() not in _COMMON_USERS})[:20]:
        names = re.compile(
            rf"(?<![^\W_])(?:{'|'.join(map(re.escape, users[::-1]))})(?![^\W_])", re.IGNORECASE
        )
        yield lambda text: (Span(*found.span(), "name") for found in names.finditer(text))


def _folder_pattern(root: str) -> re.Pattern[str]:
    """The work's folder on the candidate's machine. Paths read better without it."""
    parts = root.rstrip("/").split("/")
    if len(parts) < 2 or len(root) > _SHORTEST * 4:
        return re.compile(r"(?!)()")
    folder = r"[/\\]".join(map(re.escape, parts))
    return re.compile(rf"(?<![\w./-]){folder}(?:([/\\](?=[\w.]))|/?(?![\w.-]))", re.IGNORECASE)


def for_a_model(steps: Sequence[LogStep], room: int) -> str:
    """For a model to read. What does not fit is left out, the agent's work before the person's words."""

    def entry(step: LogStep, with_output: bool) -> str:
        who = "The person" if step.kind == "prompt" else f"The agent's {step.kind}"
        status = "" if step.status in ("ok", "unknown") else f" ({step.status})"
        output = f"\n{step.output}" if with_output and step.output else ""
        return f"{step.number}. {who}{status}: {step.text}{output}"

    for kinds, with_output in (
        ("prompt reply edit command", True),
        ("prompt edit command", False),
        ("prompt", False),
    ):
        text = "\n".join(entry(step, with_output) for step in steps if step.kind in kinds.split())
        if len(text) <= room:
            break
    return text
