"""A stored command or request, as terms and texts for a reader."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from reviewkit.graders.exchanges import Exchange
from reviewkit.grading.example import Sample

JSON = "application/json"
_SENT_ANYWAY = {"host", "accept-encoding", "connection", "content-length", "transfer-encoding", "user-agent"}
_IN_EVERY_REPLY = _SENT_ANYWAY | {"content-type", "date", "keep-alive", "server"}


def variables_text(env: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(text)}" for name, text in env.items())


def command_line(argv: Sequence[str], cwd: str = ".") -> str:
    if not argv:
        return "(the start command)"
    line = argv[2] if len(argv) == 3 and list(argv[:2]) == ["sh", "-c"] else shlex.join(argv)
    return line if cwd == "." else f"cd {shlex.quote(cwd)} && {line}"


def describe(made: Exchange) -> str:
    """A command or a request, with all that it was given."""
    if made.kind == "request":
        implied = {("accept", "*/*")} | (
            {("content-type", JSON)} if made.body.startswith(("{", "[")) else set()
        )
        headers = ((name.lower(), text) for name, text in made.headers.items())
        own = [
            f"  {name}: {text}"
            for name, text in headers
            if name not in _SENT_ANYWAY and (name, text) not in implied
        ]
        return "\n".join([f"{made.method} {made.path} {made.body}".strip(), *own])
    extras = [
        f"with {name} removed" if text is None else f"with {name}: {text}"
        for name, text in made.files.items()
    ]
    extras += [f"with the input: {made.stdin}"] if made.stdin else []
    return "\n".join([f"{variables_text(made.env)} {command_line(made.argv, made.cwd)}".strip(), *extras])


def headers_text(headers: Mapping[str, str]) -> str:
    """The headers of a reply that tell something, such as where a redirect leads."""
    return "\n".join(f"{name}: {text}" for name, text in headers.items() if name not in _IN_EVERY_REPLY)


def given(sample: Sample) -> str:
    """An example's input: the commands and requests that it made, if it made any."""
    made = (Exchange(**each) for each in sample.exchanges)
    return "\n".join(describe(each) for each in made if each.kind in ("command", "request")) or sample.input


def steps_to_read(exchanges: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """A conversation with a model takes the place of the requests that carried it."""
    models = {each.get("url") for each in exchanges if each["kind"] == "model"}
    return [each for each in exchanges if each["kind"] != "endpoint" or each.get("url") not in models]


def labelled_parts(exchange: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What was given, what was run or sent, and what came back. A part that was not there is empty."""
    made = Exchange(**exchange)
    if made.kind == "model":
        return [(speaker.capitalize(), text) for speaker, text in made.turns]
    if made.kind in ("command", "service"):
        files = [
            ("Removed", name) if text is None else (f"Given {name}", text or "(an empty file)")
            for name, text in made.files.items()
        ]
        return [
            *files,
            ("Ran" if made.kind == "command" else "Started", describe(made.replace(files={}, stdin=""))),
            ("Its input", made.stdin),
            ("It printed", made.stdout),
            ("On stderr", made.stderr),
            *((f"It wrote {name}", text or "(an empty file)") for name, text in made.written.items()),
            ("Exit status", str(made.exit_code or "")),
        ]
    reply = "No reply came." if made.status is None else f"{made.status} {made.reply}".strip()
    if made.kind == "request":
        return [("Sent", describe(made)), ("It answered", reply), ("With", headers_text(made.reply_headers))]
    return [
        ("It asked", f"{made.method} {made.url}{made.path} {made.body}".strip()),
        ("It was told", reply),
    ]
