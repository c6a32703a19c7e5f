"""Running scripts as they ran for their authors, whose machines differ from this one."""

import functools
import os
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from reviewkit.files import remove, to_bytes
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.sources import (
    MAKEFILES,
    is_shell_script,
    rewrite_script,
    scripts_in,
    set_times_and_modes,
)

# On macOS and Fedora `sh` is bash. On macOS and Debian its `echo` reads backslashes.
_SH = ["bash", "-O", "xpg_echo"]
SH_SCRIPT = f'#!/bin/bash\nexec /bin/{" ".join(_SH)} "$@"\n'
_BASH = re.compile(rb"#!.*\bbash\b")

_PROGRAM = rb"(python|pip)[\d.]*|node|npm|npx|bash|zsh|env|javac?|go|cargo|make|cc|gcc|g\+\+|clang|ruby|perl"
_ON_A_MAC = (
    rb"(?:/usr/local|/opt|/Users|/Library|/System|/home|~|\$HOME|\$\{HOME\})(?:/[\w.@+-]+)*/(?:bin|shims)/"
)
# The system's Python and Node are not the pinned ones, and have no packages.
_ELSEWHERE = re.compile(
    rb"(?<![\w/.})$\"'-])([\"']?)(?:%s|/usr/bin/(?=python|pip|node)|(?=python3\.\d))(%s)(?![\w/.+-])"
    % (_ON_A_MAC, _PROGRAM)
)
_FIRST_LINE = re.compile(rb"#![ \t]*(\S*/)?(?:env +(?:-S +)?)?(%s|sh)(?![\w/.+-])(.*)" % _PROGRAM)
_VIRTUAL_ENVIRONMENT = re.compile(
    rb"(?<![\w.-])(\.?venv(?![\w.-])|[\w.-]*env[\w.-]*(?=/bin/(?:activate|python)))"
)
_OTHER_SPELLINGS = {
    rb"(env[\w.-]*/bin/(?:python|pip)3)\.\d+": rb"\1",
    rb"(\bsed(?: +-\w+)* +-i) +(?:''|\"\")(?= )": rb"\1",  # Only the sed of macOS takes this argument.
}
_RECIPES = (*MAKEFILES, "Procfile")


@functools.cache
def plain_sh() -> Path | None:
    """The program behind `/bin/sh`, if that knows no bash syntax and bash is there to stand in."""
    program = Path("/bin/sh").resolve()
    return program if program.name == "dash" and Path("/bin/bash").exists() else None


def mend_scripts(folder: Folder, files: Mapping[str, str | bytes]) -> None:
    """Make `files` work here as they did on their author's machine, in a folder that was just made."""
    work, commands = folder.root / "work", {}
    for name, script in scripts_in(files):
        if not folder.image:
            script = _with_our_interpreter(script, has_own_sh=folder.inside != str(folder.root))
            if is_shell_script(name, script):
                first, end, rest = script.partition(b"\n") if script.startswith(b"#!") else (b"", b"", script)
                script = commands[name] = first + end + _with_our_programs(rest)
        rewrite_script(work / name, script)
    for name in (name for name in files if posixpath.basename(name) in _RECIPES and not folder.image):
        commands[name] = _with_our_programs(to_bytes(files[name]))
        folder.write({name: commands[name]})
    set_times_and_modes(work, files)
    for name, text in commands.items():
        _link_environments(folder, {"", posixpath.dirname(name)}, text)


def command_here(argv: Sequence[str], folder: Folder, cwd: str) -> list[str]:
    """A command line, with this sandbox's programs for those of its author's machine."""
    program, *rest = map(str, argv)
    is_line = program in ("sh", "bash") and rest[:1] == ["-c"] and len(rest) > 1
    _link_environments(folder, [cwd], os.fsencode(rest[1] if is_line else program))
    if is_line:
        rest[1] = os.fsdecode(_with_our_programs(os.fsencode(rest[1])))
    if program not in ("sh", "/bin/sh") or not plain_sh():
        return [os.fsdecode(_with_our_programs(os.fsencode(program))), *rest]
    script = folder.read(posixpath.normpath(posixpath.join(cwd, rest[0]))) if rest and not is_line else None
    return ["bash", *rest] if _BASH.match(script or b"") else [*_SH, *rest]


def _with_our_programs(text: bytes) -> bytes:
    for theirs, ours in _OTHER_SPELLINGS.items():
        text = re.sub(theirs, ours, text)
    return _ELSEWHERE.sub(lambda found: found[1] + (found[3] + b"3" if found[3] else found[2]), text)


def _with_our_interpreter(script: bytes, has_own_sh: bool) -> bytes:
    if not (line := _FIRST_LINE.match(script)):
        return script
    place, program, family, options = line[1] or b"", line[2], line[3], line[4]
    ours = family + b"3" if family and b"." in program else b"bash" if program == b"zsh" else program
    is_by_path = b"env " in script[: line.start(2)]
    is_systems = place in (b"/bin/", b"/usr/bin/") and not family and program != b"node"
    is_here = (is_by_path and place == b"/usr/bin/") or (is_systems and (program != b"sh" or has_own_sh))
    if program == b"env" or (is_here and ours == program):
        return script
    return b"#!/usr/bin/env " + (b"-S " if options.strip() else b"") + ours + script[line.end(2) :]


def _link_environments(folder: Folder, places: Iterable[str], commands: bytes) -> None:
    """Where commands expect a virtual environment, put the sandbox's own."""
    names = {os.fsdecode(each) for each in _VIRTUAL_ENVIRONMENT.findall(commands)}
    for name in names if names and (folder.root / "tools/pyvenv.cfg").exists() else ():
        for path in filter(None, (folder.reach(posixpath.join(place, name)) for place in places)):
            is_other = path.exists() and not (path / "pyvenv.cfg").exists() and not (path / "bin").exists()
            if path.parent.is_dir() and not path.is_symlink() and not is_other:
                remove(path)
                path.symlink_to(os.path.relpath(folder.root / "tools", path.parent))
