"""A submission's log on its page, in the workbench, on the interview sheet, in the export and in a copy."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import Event
from reviewkit.cohort.reviews.standings import Standing
from reviewkit.errors import PinError
from reviewkit.extras.logs.excerpts import secrets_of, shown_steps
from reviewkit.extras.logs.reading import AgentLog, read_logs, read_steps
from reviewkit.extras.logs.recognising import is_named_like_a_log
from reviewkit.extras.logs.steps import LogStep
from reviewkit.leaks import Finder
from reviewkit.reports.rendering import View, render

if TYPE_CHECKING:  # An export does without the views, which are slow to load.
    from reviewkit.reports.views import CandidateViews


class FileName(NamedTuple):
    """A submitted file's place in path order, and its name as it is shown."""

    place: int
    shown: str


@dataclass
class PromptAndWork:
    """The person's words, and the steps that they led to."""

    number: int
    """Among the prompts, from 1. It is 0 for steps that come before any."""
    prompt: LogStep | None
    work: list[LogStep] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """Of edits, commands, failed commands, and the lines that were sent."""
    elapsed: str = ""
    """Since the first step. The time of day could give away where someone lives."""


class _Sent(NamedTuple):
    log: AgentLog
    names: dict[str, FileName]


def _sent(cohort: Cohort, candidate: Candidate) -> _Sent | None:
    with contextlib.suppress(PinError):
        files = cohort.files(candidate.id, candidate.digest)
        log = read_logs(files, cohort.handout)
        if log and (masks := cohort.masks(candidate.id, candidate.digest)) and len(masks) == len(files):
            return _Sent(log, {name: FileName(place, masks[place].name) for place, name in enumerate(files)})
    return None


def _may_have_log(views: "CandidateViews") -> bool:
    """Without reading the files again."""
    return any(file.text is None or is_named_like_a_log(file.name) for file in views.files)


def _prompt_numbers(log: AgentLog) -> dict[int, int]:
    return {step.number: number for number, step in enumerate(log.prompts, start=1)}


def _elapsed(start: str, end: str) -> str:
    with contextlib.suppress(ValueError, TypeError):
        minutes = int((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() // 60)
        if minutes > 0:
            return f"after {minutes} min" if minutes < 120 else f"after {minutes // 60} hours"
    return ""


def _by_prompt(log: AgentLog, shown: list[LogStep]) -> list[PromptAndWork]:
    numbers = _prompt_numbers(log)
    groups: dict[int, PromptAndWork] = {}
    for step in shown:
        group = groups.setdefault(step.prompt, PromptAndWork(numbers.get(step.prompt, 0), None))
        if step.kind == "prompt":
            group.prompt, group.elapsed = step, _elapsed(log.steps[0].time, step.time)
        else:
            group.work.append(step)
    written = (log.steps[number - 1] for own in log.lines.values() for number in own.values() if number)
    failed = (step for step in log.commands if step.status == "failed")
    for what, steps in {
        "edits": log.edits,
        "commands": log.commands,
        "failed": failed,
        "lines": written,
    }.items():
        for step in (each for each in steps if each.prompt in groups):
            groups[step.prompt].counts[what] += 1
    return list(groups.values())


def _view(views: "CandidateViews", macro: str, with_comments: bool = True) -> View | None:
    cohort, standing = views.cohort, views.standing
    if not (sent := _may_have_log(views) and _sent(cohort, standing.candidate)):
        asked = cohort.packet.manifest.agent_log and views.files
        return View(render("extras/logs/log.none_sent")) if asked else None
    shown = shown_steps(cohort, standing.candidate, sent.log)
    comments: dict[int, list[Event]] = {}
    for event in standing.comments if with_comments else ():
        if event.lines and event.lines.unit == "step":
            comments.setdefault(event.lines.last or 1, []).append(event)
    groups, left_out = _by_prompt(sent.log, shown), len(sent.log.steps) - len(shown)
    return View(render(f"extras/logs/log.{macro}", sent.log, sent.names, groups, comments, left_out))


def page_section(views: "CandidateViews") -> View | None:
    return _view(views, "section")


def workbench_section(views: "CandidateViews") -> View | None:
    """Its script puts the comments in."""
    return _view(views, "section", with_comments=False)


def interview_section(views: "CandidateViews") -> View | None:
    return _view(views, "interview")


def line_links(views: "CandidateViews") -> dict[int, dict[int, tuple[str, str]]]:
    """By file and line, the address and the name of the prompt that led to each line that the log wrote."""
    if not (sent := _may_have_log(views) and _sent(views.cohort, views.standing.candidate)):
        return {}
    numbers = _prompt_numbers(sent.log)

    def link(step: LogStep) -> tuple[str, str]:
        return (
            f"#step-{step.prompt or step.number}",
            f"prompt {numbers[step.prompt]}" if step.prompt else "agent",
        )

    return {
        sent.names[name].place: {line: link(sent.log.steps[step - 1]) for line, step in own.items() if step}
        for name, own in sent.log.lines.items()
    }


def secrets_in_log(data: bytes) -> Finder:
    """What pages mask in a log's steps, for a reviewer's copy to blank wherever else the log has it."""
    return secrets_of(read_steps(data)[0])


def export_fields(cohort: Cohort, standing: Standing) -> dict[str, object]:
    if not (sent := _sent(cohort, standing.candidate)) or not (log := sent.log).steps:
        return {"agent_log": None}
    fields = {
        "prompts": len(log.prompts),
        "edits": len(log.edits),
        "commands": len(log.commands),
        "accounted": round(log.accounted, 4),
        "agents": log.agents,
        "leads": [lead.message for lead in log.leads],
        "unread": [sent.names[name].shown for name in log.unread],
    }
    return {"agent_log": fields}
