"""A stored command or request, as terms and texts for a reader."""

import shlex
from collections.abc import Mapping
from typing import Any

_LEADS = {"command": "Ran", "service": "Started", "request": "Sent", "endpoint": "It asked"}


def told(exchange: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What was given, what was run or sent, and what came back. A part that was not there is empty."""
    kind, get = exchange["kind"], exchange.get
    given = [
        ("Removed", name) if text is None else (f"Given {name}", text or "(an empty file)")
        for name, text in get("files", {}).items()
    ]
    if kind in ("command", "service"):
        variables = [f"{name}={shlex.quote(value)}" for name, value in get("env", {}).items()]
        place = "" if get("cwd", ".") == "." else f"cd {shlex.quote(get('cwd', '.'))} && "
        return [
            *given,
            (_LEADS[kind], place + " ".join([*variables, shlex.join(get("argv", []))])),
            ("Its input", get("stdin", "")),
            ("It printed", get("stdout", "")),
            ("On stderr", get("stderr", "")),
            *((f"It wrote {name}", text or "(an empty file)") for name, text in get("written", {}).items()),
            ("Exit status", str(get("exit_code") or "")),
        ]
    reply = "No reply came." if get("status") is None else f"{get('status')}\n{get('reply', '')}"
    return [
        (_LEADS[kind], f"{get('method', '')} {get('url', '')}{get('path', '')}\n{get('body', '')}".strip()),
        ("It answered" if kind == "request" else "It was told", reply.strip()),
    ]
