"""Between what people type and what is run: arguments, command lines, and code to edit."""

import contextlib
import json
import shlex
from collections.abc import Sequence
from typing import Any

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError
from reviewkit.graders.exchanges import Exchange
from reviewkit.packet.example import Example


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


def _depth(value: object) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def command_line(argv: Sequence[str], cwd: str = ".") -> str:
    line = argv[2] if len(argv) == 3 and list(argv[:2]) == ["sh", "-c"] else shlex.join(argv)
    return line if cwd == "." else f"cd {shlex.quote(cwd)} && {line}"


def describe(made: Exchange) -> str:
    """A command or a request, with all that it was given."""
    if made.kind == "request":
        return f"{made.method} {made.path} {made.body}".strip()
    settings = [f"{name}={shlex.quote(text)}" for name, text in made.env.items()]
    given = [
        f"with {name} removed" if text is None else f"with {name}: {text}"
        for name, text in made.files.items()
    ]
    given += [f"with the input: {made.stdin}"] if made.stdin else []
    return "\n".join([" ".join([*settings, command_line(made.argv, made.cwd)]), *given])


def editable_call(example: Example | None, cohort: Cohort) -> str:
    """Code that runs an example or, without one, a public row or the packet's command."""
    rows = (case.args for case in cohort.public_cases() if case.args is not None)
    args = example.args if example else next(rows, None)
    made = [Exchange(**each) for each in example.exchanges] if example else []
    made = [each for each in made if each.kind in ("command", "request")]
    options: dict[str, object] = {}
    if args is not None:
        method = "call"
    elif not made:
        method, args = "run", cohort.packet.manifest.entry.command or ["ls"]
    elif (last := made[-1]).kind == "command":
        method, args, options = "run", last.argv, {"files": last.files, "env": last.env, "stdin": last.stdin}
    else:
        method, args, options = "request", [last.method, last.path], {"content": last.body}
        with contextlib.suppress(ValueError, RecursionError):
            options = {"json": json.loads(last.body)}
    words = [*map(repr, args), *(f"{name}={value!r}" for name, value in options.items() if value)]
    return f"run = them.{method}({', '.join(words)})\nrun"
