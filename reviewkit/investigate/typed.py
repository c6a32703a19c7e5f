"""Between what people type and what is run: arguments, command lines, and code to edit."""

import contextlib
import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.graders.transcript import (
    JSON,
    CommandStep,
    ProgramStep,
    RequestStep,
    ServiceStep,
    Transcript,
    command_line,
)
from reviewkit.grading.example import Example

_METHODS = "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS"
_REQUEST = re.compile(rf"({_METHODS}) +(/[!-~]*)(?: (.*))?")
_LIKE_A_REQUEST = re.compile(
    rf"(?:{_METHODS})\b|(?i:(?:[a-z]{{2,8}}\s*)?(?:/\w|https?://)|(?:{_METHODS})\s+\S+$)"
)
_HEADER = re.compile(r"([A-Za-z][A-Za-z0-9-]*):(?!//) *([ -~]*)")


def json_arguments(args: Sequence[object]) -> list[Any]:
    """Arguments as they travel to the sandbox. numpy and pandas values become lists and numbers."""

    def plain(value: Any) -> object:
        if not hasattr(value, "tolist"):
            raise TypeError(f"a {type(value).__name__} is not JSON")
        return value.tolist()

    try:
        return list(json.loads(json.dumps(args, allow_nan=False, default=plain)))
    except (TypeError, ValueError, RecursionError) as error:
        next_step = "Give numbers, strings, lists, dicts, True, False or None."
        raise InputError(f"An argument cannot be sent: {error}.", next_step) from None


def parse_arguments(text: str, rows: Sequence[list[Any]]) -> list[Any]:
    """`rows` are arguments that the function is known to take, and say what `text` is likely to mean."""
    counts = {len(row) for row in rows}
    try:
        listed = json.loads(f"[{text}]")
    except (ValueError, RecursionError):
        if counts - {1}:
            raise InputError(
                "The input is not a list of JSON values.", 'Write it like 1, "two", [3].'
            ) from None
        return [text]
    inner = listed[0] if len(listed) == 1 and isinstance(listed[0], list) else None
    if rows and all(len(row) == 1 and isinstance(row[0], str) for row in rows):
        quoted = listed if inner is None else inner
        return quoted if len(quoted) == 1 and isinstance(quoted[0], str) else [text]
    # Brackets go round the arguments, unless they fit the known rows better as the one argument's own.
    if inner is not None and (
        counts != {1} or (len(inner) == 1 and _depth(inner[0]) >= max(_depth(row[0]) for row in rows))
    ):
        return inner
    return list(listed)


def arguments_text(args: list[Any], rows: Sequence[list[Any]]) -> str:
    """The plainest text that `parse_arguments` reads as `args`."""
    listed = json.dumps(args, ensure_ascii=False)
    for text in (*args[:1], listed[1:-1], listed):
        # A text box would change a control character, and hide an empty string.
        fits = isinstance(text, str) and text.strip() and printable(text) == text and "\r" not in text
        with contextlib.suppress(InputError):
            if fits and json.dumps(parse_arguments(text, rows)) == json.dumps(args):
                return str(text)
    return json.dumps(args)


def parse_variables(text: str) -> dict[str, str]:
    """`NAME=value` words, quoted as in a shell."""
    with contextlib.suppress(ValueError):
        return dict(word.split("=", 1) for word in shlex.split(text))
    raise InputError("The variables cannot be read.", "Write them like NAME=value OTHER='two words'.")


def is_requests(text: str) -> bool:
    return bool(_REQUEST.fullmatch(text.strip().partition("\n")[0].strip()))


def is_like_requests(text: str) -> bool:
    """Whether `text` is meant for a service, so that a mistyped first request is not run as a command."""
    return bool(re.match(rf"\s*(?:(?:{_METHODS})\s|(?i:get|post|put|delete) +/)", text))


def parse_requests(text: str) -> list[RequestStep]:
    """A line starts a request, or is a header of the one before, or is more of its body."""
    if not is_requests(text):
        raise InputError("The first line is not a request.", 'Write it like POST /items {"stock": 1}.')
    found: list[tuple[str, str, dict[str, str], list[str]]] = []
    for number, line in enumerate(text.strip().split("\n"), start=1):
        if request := _REQUEST.fullmatch(line.strip()):
            found.append((request[1], request[2], {}, [request[3] or ""]))
        elif header := _HEADER.fullmatch(line.strip()):
            found[-1][2][header[1].lower()] = header[2]
        elif _continues(found[-1][0], "\n".join(found[-1][3]).strip(), line.strip()):
            found[-1][3].append(line)
        else:
            raise InputError(
                f"Line {number} is not a request, a header or more of a body: {line.strip()[:80]!r}.",
                "Start a request with its method in capitals and its path, as in GET /items.",
            )
    requests = []
    for method, path, headers, lines in found:
        body = "\n".join(lines).strip()
        implied = {"content-type": JSON} if body.startswith(("{", "[")) else {}
        requests.append(RequestStep(method=method, path=path, headers=implied | headers, body=body))
    return requests


def _continues(method: str, body: str, line: str) -> bool:
    """Whether a line can be more of this body. A mistyped request must not vanish into the one before."""
    if not line or line.startswith(("{", "[")):
        return True
    if _LIKE_A_REQUEST.match(line) or (not body and method in ("GET", "HEAD", "DELETE", "OPTIONS")):
        return False
    with contextlib.suppress(ValueError, RecursionError):
        return not isinstance(json.loads(body), dict | list)
    return True


def _depth(value: object) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def last_step(recorded: Transcript) -> tuple[ProgramStep | None, str]:
    """The last command or service, and what to type for it: its line, or the service's requests."""
    step = None
    requests: list[str] = []
    for each in recorded:
        if isinstance(each, ProgramStep):
            step, requests = each, []
        elif isinstance(each, RequestStep):
            requests.append(each.given)
    return step, command_line(step.argv) if isinstance(step, CommandStep) else "\n".join(requests)


def has_setting(example: Example) -> bool:
    """Whether there is more to an example than one command with its files, variables and input."""
    return len(example.exchanges) > 1 or any(
        not isinstance(each, CommandStep)
        or each.cwd != "."
        or each.empty
        or each.endpoints
        or each.closed_endpoints
        for each in example.transcript
    )


def editable_call(example: Example | None, number: int, cohort: Cohort, service: Transcript) -> str:
    """Code that runs an example or, without one, a public row or a public case's requests."""
    rows = (case.args for case in cohort.public_cases() if case.args is not None)
    args = example.args if example else next(rows, None)
    step, text = last_step(example.transcript if example else service)
    if args is not None:
        method, words = "call", list(map(repr, args))
    elif step is None:
        method, words = "shell", [repr("ls -l")]
    elif isinstance(step, ServiceStep):
        is_plain = "\\" not in text and '"""' not in text and printable(text) == text
        method, words = "send", [f'"""\n{text}\n"""' if is_plain else repr(text)]
    else:
        given = {"files": step.files, "env": step.env, "stdin": step.stdin}
        method, words = (
            "shell",
            [repr(text), *(f"{name}={value!r}" for name, value in given.items() if value)],
        )
    if example and step and args is None and has_setting(example):
        words.append(f"like={number}")
    return f"run = them.{method}({', '.join(words)})\nrun"
