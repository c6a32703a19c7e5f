"""What a case gave a program and what came back, in enough detail to show it and to play it again."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field

from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Evidence
from reviewkit.records import Model

MOST_EXCHANGES = 200
"""Kept of one service or one endpoint, in one case."""

_LONGEST = 100_000
_MOST_FILES = 50
_MOST_IN_A_SETTING = 40
_HEARD = ("endpoint", "model")
_UTILITIES = {
    "cat",
    "chmod",
    "cp",
    "diff",
    "echo",
    "find",
    "git",
    "grep",
    "ln",
    "ls",
    "mkdir",
    "mv",
    "rm",
    "touch",
}


class Exchange(Model):
    """A command, the start of a service, a request to it or to an endpoint, or a talk with a model."""

    kind: Literal["command", "service", "request", "endpoint", "model"]
    whole: bool = True
    """False if something was too long or was not text, so that playing this again may differ."""

    argv: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "."
    stdin: str = ""
    files: dict[str, str | None] = Field(default_factory=dict)
    """Laid over the copy before this run. None removes a path."""
    empty: bool = False
    """Whether the copy started without the submission."""
    same_copy: bool = False
    """Whether this ran in the folder that an earlier command left."""
    endpoints: list[str] = Field(default_factory=list)
    """The addresses that it could reach. Each request to one follows as an exchange of its own."""
    closed_endpoints: list[str] = Field(default_factory=list)
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    written: dict[str, str] = Field(default_factory=dict)

    url: str = ""
    """The address of the endpoint that was asked."""
    method: str = ""
    path: str = ""
    headers: dict[str, str] = Field(default_factory=dict)
    body: str = ""
    status: int | None = None
    """None when no reply came."""
    reply: str = ""
    reply_headers: dict[str, str] = Field(default_factory=dict)
    delay: float = 0

    turns: list[tuple[str, str]] = Field(default_factory=list)
    """Of a talk with a model: who spoke, and what they said."""
    recording: str = ""
    """Names the stored replies with which that talk can be played again."""

    @property
    def shows_a_start(self) -> bool | None:
        """Whether this shows the work running. None if it is not of the work at all."""
        if self.kind == "request":
            return (self.status or 500) < 500
        if self.kind == "command" and not _UTILITIES.intersection(self.argv[:1]):
            return not self.exit_code  # One that was stopped at a limit was running.
        return False if self.kind == "service" else None

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """An exchange from raw values: bytes become text, and what is long is cut."""
        whole = True

        def shown(value: Any) -> Any:
            nonlocal whole
            if isinstance(value, Mapping):
                whole &= len(value) <= _MOST_FILES
                return {shown(name): shown(value[name]) for name in list(value)[:_MOST_FILES]}
            if not isinstance(value, str | bytes):
                return value
            data = value[:_LONGEST]
            text = (data.encode(errors="replace") if isinstance(data, str) else data).decode(errors="replace")
            whole &= value == (text if isinstance(value, str) else text.encode())
            return text

        return cls(**{name: shown(value) for name, value in fields.items()}, whole=whole)


def service_setting(cases: Iterable[Sequence[Exchange]]) -> list[dict[str, Any]]:
    """What it takes to start a service as the first of these cases did, and that case's requests.

    Its endpoints' replies are those of every case that started it in the same way.
    """
    made = [_as_given(each) for each in cases if any(step.kind == "service" for step in each)]
    starts = [[step for step in each if step["kind"] == "service"] for each in made]
    later = (step for each, start in zip(made, starts, strict=True) if start == starts[0] for step in each)
    heard = {json.dumps(step): step for step in later if step["kind"] in _HEARD}
    own = [step for each in made[:1] for step in each if step["kind"] not in _HEARD]
    return [*own[:_MOST_IN_A_SETTING], *[*heard.values()][:_MOST_IN_A_SETTING]]


def _as_given(steps: Sequence[Exchange]) -> list[dict[str, Any]]:
    """Without what the work said, and with fixed ports, so that equal work gives equal bytes."""
    said = {"stdout", "stderr", "written", "exit_code", "turns"}
    left_out = {"request": {"status", "reply", "reply_headers"}, "endpoint": {"headers"}}
    text = json.dumps(
        [each.model_dump(exclude=left_out.get(each.kind, said), exclude_defaults=True) for each in steps]
    )
    urls = dict.fromkeys(url for each in steps for url in (*each.endpoints, *each.closed_endpoints))
    for number, url in enumerate(urls, start=1):
        text = text.replace(url, f"http://127.0.0.1:{number:05}")
    return list(json.loads(text))


def service_evidence(case: Case, exchanges: Sequence[Exchange]) -> Iterator[Evidence]:
    """The requests that a case made of a service, the service's log, and what was said with a model."""
    name = case.label or case.id
    rows = [
        [f"{each.method} {each.path}", each.body, str(each.status or "no reply"), each.reply]
        for each in exchanges
        if each.kind == "request"
    ]
    if rows:
        yield Evidence(title=f"Requests: {name}", table=[["Request", "Body", "Status", "Reply"], *rows])
    for each in exchanges:
        if each.kind == "service" and each.stdout:
            yield Evidence(title=f"The service's log: {name}", text=each.stdout, kind="code")
    if turns := [list(turn) for each in exchanges for turn in each.turns]:
        yield Evidence(title=f"Conversation: {name}", table=[["From", "Message"], *turns])
