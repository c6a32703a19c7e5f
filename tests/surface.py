"""What a program written against reviewkit can rely on. Run it on a release to record that release."""

import inspect
import json
import typing

import typer.main

import reviewkit as rk
from reviewkit.cli import app


def parameters(function):
    """Each parameter as `name`, with `*` before one given by keyword only and `=` after an optional one."""
    if fields := getattr(
        function, "model_fields", None
    ):  # Its signature is not known until it is first used.
        return [f"*{field.alias or name}{'=' * (not field.is_required())}" for name, field in fields.items()]
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    unpacked = [each.annotation for each in found if typing.get_origin(each.annotation) is typing.Unpack]
    return [
        f"{'*' * (each.kind is each.KEYWORD_ONLY)}{each.name}{'=' * is_optional(each)}"
        for each in found
        if not each.name.startswith("_") and each.annotation not in unpacked
    ] + [f"*{name}=" for each in unpacked for name in typing.get_args(each)[0].__annotations__]


def is_optional(parameter):
    return parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR")


def callables():
    found = {}
    for name in set(rk.__all__) - {"__version__"}:
        thing = getattr(rk, name)
        found[name] = parameters(thing)
        owners = [each for each in getattr(thing, "__mro__", ()) if each.__module__.startswith("reviewkit")]
        for member in {key for owner in owners for key in (*vars(owner), *inspect.get_annotations(owner))}:
            if not member.startswith(("_", "model_")):
                method = getattr(thing, member, None)
                found[f"{name}.{member}"] = parameters(method) if inspect.isroutine(method) else []
    return found


def commands(command=None, prefix="reviewkit"):
    command = command or typer.main.get_command(app)
    found = {
        prefix: [
            f"{'*' + each.opts[0] if each.opts[0].startswith('-') else each.name}{'=' * (not each.required)}"
            for each in command.params
        ]
    }
    for name, below in getattr(command, "commands", {}).items():
        found |= commands(below, f"{prefix} {name}")
    return found


if __name__ == "__main__":
    rows = sorted((callables() | commands()).items())
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(words)}" for name, words in rows) + "\n}")
