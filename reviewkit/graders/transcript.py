"""What a run did, as typed steps, in enough detail to show it and to play it again."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from pydantic import Field

from reviewkit.graders.findings import Evidence
from reviewkit.records import Model

MOST_REQUESTS = 200
"""Kept of one service or one endpoint, in one case."""
JSON = "application/json"

Parts = list[tuple[str, str]]
"""Labels with their texts, for a reader. A part that was not there is empty."""

_LONGEST = 100_000
_MOST_FILES = 50
_MOST_IN_A_SETTING = 40
_SENT_ANYWAY = {"host", "accept-encoding", "connection", "content-length", "transfer-encoding", "user-agent"}
_IN_EVERY_REPLY = _SENT_ANYWAY | {"content-type", "date", "keep-alive", "server"}


class TranscriptStep(Model):
    kind: ClassVar[str]
    said: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the work's own words."""
    whole: bool = True
    """False if something was too long or was not text, so that playing this again may differ."""

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """A step from raw values: bytes become text, and what is long is cut."""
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

    def stored(self, without: Iterable[str] = ()) -> dict[str, Any]:
        return {"kind": self.kind, **self.model_dump(exclude=set(without), exclude_defaults=True)}

    @property
    def given(self) -> str:
        """What the grader ran or sent, if this step is its doing."""
        return ""

    @property
    def parts(self) -> Parts:
        raise NotImplementedError

    @property
    def shows_a_start(self) -> bool | None:
        """Whether this shows a service running. None if it says nothing of that."""
        return None


class CallStep(TranscriptStep):
    """A reviewer's call of the function. Grading keeps none, since a row is its own record."""

    kind = "call"
    input: str = ""
    files: dict[str, str | None] = Field(default_factory=dict)

    @property
    def parts(self) -> Parts:
        return [*_file_parts(self.files), ("Input", self.input)]


class ProgramStep(TranscriptStep):
    said = ("stdout", "stderr", "written", "exit_code")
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
    """The addresses that it could reach. Each request to one follows as a step of its own."""
    closed_endpoints: list[str] = Field(default_factory=list)
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    written: dict[str, str] = Field(default_factory=dict)

    @property
    def line(self) -> str:
        """As it would be typed."""
        line = command_line(self.argv)
        line = line if self.cwd == "." or not self.argv else f"cd {shlex.quote(self.cwd)} && {line}"
        return f"{variables_text(self.env)} {line}".strip()

    @property
    def with_inputs(self) -> str:
        files = self.files.items()
        extras = [f"with {name} removed" if text is None else f"with {name}: {text}" for name, text in files]
        return "\n".join([self.line, *extras, *([f"with the input: {self.stdin}"] if self.stdin else [])])

    @property
    def parts(self) -> Parts:
        return [
            *_file_parts(self.files),
            ("Started" if isinstance(self, ServiceStep) else "Ran", self.line),
            ("Its input", self.stdin),
            ("It printed", self.stdout),
            ("On stderr", self.stderr),
            *((f"It wrote {name}", text or "(an empty file)") for name, text in self.written.items()),
            ("Exit status", str(self.exit_code or "")),
        ]


class CommandStep(ProgramStep):
    kind = "command"

    @property
    def given(self) -> str:
        return self.with_inputs


class ServiceStep(ProgramStep):
    """The start of a service. Its `stdout` is its log."""

    kind = "service"

    @property
    def shows_a_start(self) -> bool:
        return False  # Only an answer does.


class HttpStep(TranscriptStep):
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

    @property
    def line(self) -> str:
        return f"{self.method} {self.url}{self.path} {self.body}".strip()

    @property
    def answer(self) -> str:
        return "No reply came." if self.status is None else f"{self.status} {self.reply}".strip()


class RequestStep(HttpStep):
    """The grader's request to the work."""

    kind = "request"
    said = ("status", "reply", "reply_headers")

    @property
    def given(self) -> str:
        implied = {("accept", "*/*"), *([("content-type", JSON)] if self.body.startswith(("{", "[")) else [])}
        headers = ((name.lower(), text) for name, text in self.headers.items())
        own = (each for each in headers if each[0] not in _SENT_ANYWAY and each not in implied)
        return "\n".join([self.line, *(f"  {name}: {text}" for name, text in own)])

    @property
    def parts(self) -> Parts:
        return [
            ("Sent", self.given),
            ("It answered", self.answer),
            ("With", _headers_text(self.reply_headers)),
        ]

    @property
    def shows_a_start(self) -> bool:
        return (self.status or 500) < 500


class EndpointStep(HttpStep):
    """The work's request to a server that the grader plays."""

    kind = "endpoint"
    said = ("headers",)

    @property
    def parts(self) -> Parts:
        return [("It asked", self.line), ("It was told", self.answer)]


class ModelStep(TranscriptStep):
    """A conversation with a model."""

    kind = "model"
    said = ("turns",)
    url: str = ""
    """A scripted model's address. The cohort's has none of its own."""
    turns: list[tuple[str, str]] = Field(default_factory=list)
    """Who spoke, and what they said."""
    recording: str = ""
    """Names the stored replies with which it can be played again."""

    @property
    def parts(self) -> Parts:
        return [(speaker.capitalize(), text) for speaker, text in self.turns]


S = TypeVar("S", bound=TranscriptStep)
_KINDS = {
    each.kind: each for each in (CallStep, CommandStep, ServiceStep, RequestStep, EndpointStep, ModelStep)
}


class Transcript(list[TranscriptStep]):
    @classmethod
    def read(cls, stored: Iterable[Mapping[str, Any]]) -> Self:
        return cls(
            _KINDS[each["kind"]](**{key: each[key] for key in each if key != "kind"}) for each in stored
        )

    def stored(self) -> list[dict[str, Any]]:
        return [step.stored() for step in self]

    def only(self, kind: type[S]) -> list[S]:
        return [step for step in self if isinstance(step, kind)]

    @property
    def given(self) -> str:
        return "\n".join(step.given for step in self if step.given)

    @property
    def addresses(self) -> list[str]:
        """Of the endpoints, open or closed."""
        programs = self.only(ProgramStep)
        return [*dict.fromkeys(url for step in programs for url in (*step.endpoints, *step.closed_endpoints))]

    @property
    def to_read(self) -> list[TranscriptStep]:
        """A conversation with a model takes the place of the requests that carried it."""
        models = {step.url for step in self.only(ModelStep)}
        return [step for step in self if not (isinstance(step, EndpointStep) and step.url in models)]

    def evidence(self, name: str) -> Iterator[Evidence]:
        """The requests that a case made of a service, the service's log, and what was said with a model."""
        rows = [
            [f"{step.method} {step.path}", step.body, str(step.status or "no reply"), step.reply]
            for step in self.only(RequestStep)
        ]
        if rows:
            yield Evidence(title=f"Requests: {name}", table=[["Request", "Body", "Status", "Reply"], *rows])
        for service in self.only(ServiceStep):
            if service.stdout:
                yield Evidence(title=f"The service's log: {name}", text=service.stdout, kind="code")
        if turns := [list(turn) for step in self.only(ModelStep) for turn in step.turns]:
            yield Evidence(title=f"Conversation: {name}", table=[["From", "Message"], *turns])


def service_setting(cases: Iterable[Transcript]) -> list[dict[str, Any]]:
    """What it takes to start a service as the first of these cases did, and that case's requests.

    Its endpoints' replies are those of every case that started it in the same way.
    """
    made, replies = [_as_given(each) for each in cases if each.only(ServiceStep)], ("endpoint", "model")
    starts = [[step for step in each if step["kind"] == "service"] for each in made]
    later = (step for each, start in zip(made, starts, strict=True) if start == starts[0] for step in each)
    heard = {json.dumps(step): step for step in later if step["kind"] in replies}
    own = [step for each in made[:1] for step in each if step["kind"] not in replies]
    return [*own[:_MOST_IN_A_SETTING], *[*heard.values()][:_MOST_IN_A_SETTING]]


def _as_given(steps: Transcript) -> list[dict[str, Any]]:
    """Without what the work said, and with fixed ports, so that equal work gives equal bytes."""
    text = json.dumps([step.stored(without=step.said) for step in steps])
    for number, url in enumerate(steps.addresses, start=1):
        text = text.replace(url, f"http://127.0.0.1:{number:05}")
    return list(json.loads(text))


def variables_text(env: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(text)}" for name, text in env.items())


def command_line(argv: Sequence[str]) -> str:
    is_line = len(argv) == 3 and list(argv[:2]) == ["sh", "-c"]
    return argv[2] if is_line else shlex.join(argv) or "(the start command)"


def _headers_text(headers: Mapping[str, str]) -> str:
    """The headers of a reply that tell something, such as where a redirect leads."""
    return "\n".join(f"{name}: {text}" for name, text in headers.items() if name not in _IN_EVERY_REPLY)


def _file_parts(files: Mapping[str, str | None]) -> Parts:
    return [
        ("Removed", name) if text is None else (f"Given {name}", text or "(an empty file)")
        for name, text in files.items()
    ]
