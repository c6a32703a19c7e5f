"""`packet new --command`: a program in any language, judged by what it prints."""

import re
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from reviewkit.authoring.forms.rows import (
    RUNTIMES,
    SELF_CHECK_CASES,
    examples_and_rubric,
    is_shown,
    manifest_for,
    read_rows,
    self_check_rows,
    streams,
)
from reviewkit.authoring.scaffold import grading_note, scaffold, self_check_files, template
from reviewkit.errors import InputError
from reviewkit.files import StrPath, stays_inside
from reviewkit.packet.packet import Packet

_PROGRAM_STUBS = {
    ".sh": "#!/bin/sh\n# Start your program here.\necho 'not written yet' >&2\nexit 1\n",
    ".py": 'raise SystemExit("not written yet")\n',
    ".js": 'throw new Error("not written yet");\n',
}
_IN_EVERY_SANDBOX = {"sh", "bash", "python", "python3", "node"}


def new_command_packet(
    folder: StrPath,
    command: str,
    cases: StrPath,
    sample: int | None = None,
    *,
    build: str = "",
    tools: Sequence[str] = (),
) -> Packet:
    """Make a packet that runs a command on rows of `stdin` and `stdout`. Each check is worth a point."""
    argv, build_argv = _argv(command), _argv(build) if build else []
    rows = read_rows(cases, sample, r'{"stdin": "1 2\n", "stdout": "3\n"}')
    if any(row.args is not None or not isinstance(row.expect, str) for row in rows):
        raise InputError(f"{cases} has a row without stdout.", "For rows of args and expect, use --entry.")
    if idle := {key for row in rows for key in row.data} - {"stdin"}:
        raise InputError(f"{cases} has a row with {min(idle)!r}, which a program is not given.", "Remove it.")
    programs = [each[0] for each in (build_argv, argv) if each and "/" not in each[0]]
    tools = list(dict.fromkeys([*(name for name in programs if name not in _IN_EVERY_SANDBOX), *tools]))
    runtime = RUNTIMES.get(argv[0].removesuffix("3"), {"language": "any"}) | {"tools": tools}
    # What a build makes is not sent, so the entry file is one that the build names, or else a start script.
    file = _file_named(argv)
    if build_argv and not file.endswith(".sh"):
        file = _file_named(build_argv)
    stub = _PROGRAM_STUBS.get(PurePosixPath(file).suffix)
    self_check = template("command_self_check.py", build=shlex.join(build_argv), command=shlex.join(argv))
    shown = [
        "Input:\n{}\nOutput:\n{}".format(
            *(textwrap.indent(text.rstrip("\n"), "  ") for text in streams(row).values())
        )
        for row in rows
        if is_shown(row)
    ]
    return scaffold(
        folder,
        manifest_for(
            rows, sample, "prints_expected", runtime, {"file": file, "command": argv, "build": build_argv}
        ),
        [
            f"Write a program that `{command}` starts, and send back this folder. It reads its standard "
            "input, prints its answer, and exits with 0. Spaces at the end of a line, and empty lines at the "
            "end, do not count.",
            *([f"Before that, we run `{build}` once."] if build else []),
            *examples_and_rubric(rows, shown),
        ],
        {
            **grading_note("`python self_check.py` tries your program on the public cases."),
            **self_check_files("self_check.py", self_check),
            **({f"workspace/{file}": stub} if stub else {}),
            SELF_CHECK_CASES: self_check_rows(rows),
            "sealed/checks.py": template("command_checks.py"),
            "sealed/cases.jsonl": Path(cases).read_bytes(),
        },
    )


def _argv(command: str) -> list[str]:
    """A command's words. One that needs a shell, for a pipe or a variable, is given to one."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"The command {command!r} cannot be read: {error}.", "Correct its quotes.") from None
    if not words:
        raise InputError("The command is empty.", 'Write it like "sh run.sh".')
    unquoted = re.sub(r"'[^']*'|\"[^\"$`]*\"", "", command)
    return ["sh", "-c", command] if re.search(r"[|&;<>$`*\n]|^\s*\w+=", unquoted) else words


def _file_named(argv: Sequence[str]) -> str:
    """The submitted file that a command starts from, if it plainly names one."""
    for before, word in zip(["", *argv], argv, strict=False):
        is_path = re.fullmatch(r"\./[\w./-]+|\w[\w./-]*\.[A-Za-z]{1,5}", word) and stays_inside(word)
        if is_path and before not in ("-o", "-m") and not word.endswith("..."):
            return PurePosixPath(word).as_posix()
    return ""
