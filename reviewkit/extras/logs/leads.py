"""Plain facts of a log that a reviewer may want to ask about."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reviewkit.extras.logs.replaying import Places, as_handed_out
from reviewkit.extras.logs.steps import LogStep
from reviewkit.files import Tree

_TEST_FILE = re.compile(
    r"(?:^|/)(?:(?:tests?|specs?|__tests__)/|(?:tests?[_.-]|conftest\.|self[_-]check\.|public-(?:rows|cases)\.)[^/]*$)"
    r"|(?:[_.-](?:tests?|spec)|[a-z]Tests?)\.\w+$"
)
_BEFORE_A_PROGRAM = re.compile(
    r"(?:\w+=\S*\s+|(?:time|env|npx|bunx|exec|timeout \S+|(?:uv|poetry|pipenv|pdm) run|bundle exec)"
    r"\s+(?:--\S+\s+)*)*+(?:\S*/)?"
)
_TEST_PROGRAM = re.compile(
    r"(?:py\.?test|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest"
    r"|(?:python[\d.]*|py)(?: -\w)* -m (?:pytest|unittest)"
    r"|(?:node|tsx)(?: --\S+)* --test|(?:npm|pnpm|yarn|bun)(?: run)? (?:test\S*|t)"
    r"|make(?: -\S+)* (?:test|check)"
    r"|(?:go|cargo|deno|dotnet|swift|mix|mvnw?|gradlew?)(?: -\S+)* test"
    r"|(?:run[_-]tests?|test|self[_-]check)\.\w+)(?:\s|$)"
)
_SCRIPT = re.compile(r"(?:python[\d.]*|node|tsx|bash|sh|ruby)(?: -\S+)* (\S+)")
_FAILURES = re.compile(r"\b[1-9]\d{0,5} (?:failed|failing)\b|^(?:FAILED|FAIL)\b|^. fail [1-9]", re.MULTILINE)
_REMOVES = re.compile(r"(?:git )?(?:rm|mv|del|unlink|Remove-Item)\s")
_LONGEST_COMMAND = 4000


class LogLead(NamedTuple):
    """Fixed words, and the step that they are about."""

    message: str
    step: int
    file: str = ""
    """A file of the hand-out."""


def find_log_leads(steps: Sequence[LogStep], places: Places, work: Tree, handout: Tree) -> list[LogLead]:
    """`steps` are those that the files went through."""
    commands = [step for step in steps if step.kind == "command" and step.status != "refused"]
    edits = [step for step in steps if step.changes and step.status == "ok"]
    leads = list(_changed_tests(edits, commands, places, work, handout))
    last_run = next((step for step in reversed(commands) if _runs_tests(step.text)), None)
    if last_run and _has_failed(last_run):
        leads.append(LogLead("The last test run in the log failed.", last_run.number))
    # An agent also keeps plans and notes of its own, outside the work.
    own = [
        step
        for step in edits
        if any(places.name(each.moved_to or each.path) in work for each in step.changes)
    ]
    if own and not (commands and commands[-1].number > own[-1].number):
        leads.append(LogLead("Nothing was run after the last edit in the log.", own[-1].number))
    return leads


def _changed_tests(
    edits: Sequence[LogStep], commands: Sequence[LogStep], places: Places, work: Tree, handout: Tree
) -> Iterator[LogLead]:
    tests = {name: data for name, data in handout.items() if _TEST_FILE.search(name)}
    sent = {as_handed_out(name, tests): data for name, data in work.items()}
    found: dict[str, LogLead] = {}
    for step in edits:
        for change in step.changes:
            name = places.name(change.path)
            if test := (as_handed_out(name, tests) if name in work else name if name in tests else None):
                done = "removed" if change.removes or change.moved_to else "edited"
                found[test] = LogLead(f"A test of the hand-out was {done} in the log.", step.number, test)
    for test in sorted(name for name in tests if name not in found and sent.get(name) != tests[name]):
        names = [test.rpartition("/")[2], *([test.partition("/")[0]] if "/" in test else [])]
        about = re.compile(rf"[\s/'\">](?:{'|'.join(map(re.escape, names))})/?(?:[\s'\"]|$)")
        for step in (each for each in commands if about.search(each.text[:_LONGEST_COMMAND])):
            for part in filter(about.search, _parts(step.text)):
                if test not in sent and _REMOVES.match(part):
                    found[test] = LogLead("A test of the hand-out was removed in the log.", step.number, test)
                elif test in sent and re.search(
                    rf"^(?:sed|perl) .*-\w*i|(?:>|^tee )\s*\S*{re.escape(names[0])}", part
                ):
                    found[test] = LogLead("A test of the hand-out was edited in the log.", step.number, test)
    yield from found.values()


def _parts(command: str) -> Iterator[str]:
    """Each simple command, from its program on. The text of a here-document is none."""
    outside = re.sub(
        r"(?s)<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\1\b|\Z)", r"\2", command[:_LONGEST_COMMAND]
    )
    for part in re.findall(r"""(?:"[^"]*"|'[^']*'|[^;|&\n()])+""", outside):
        start = _BEFORE_A_PROGRAM.match(part := part.strip())
        yield part[start.end() if start else 0 :]


def _runs_tests(command: str) -> bool:
    return any(
        _TEST_PROGRAM.match(part) or ((script := _SCRIPT.match(part)) and _TEST_FILE.search(script[1]))
        for part in _parts(command)
    )


def _has_failed(run: LogStep) -> bool:
    """A pipe, such as one into `tail`, hides the exit code, so then the runner's summary is read."""
    is_hidden = run.status == "unknown" or bool(re.search(r"[|;\n]", run.text))
    return run.status == "failed" or (is_hidden and bool(_FAILURES.search(run.output)))
