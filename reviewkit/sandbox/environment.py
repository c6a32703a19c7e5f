"""What a command finds around its working folder: interpreters, tools, packages and variables."""

import contextlib
import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from reviewkit.pins import Runtime
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import Limits
from reviewkit.sandbox.mounts import script
from reviewkit.sandbox.shell import SH_SCRIPT, plain_sh
from reviewkit.sandbox.tools import Tool

_NAMES = {"python": ("python", "python3"), "node": ("node",)}
_VENV_FIRST = (
    "import sys, site; getattr(sys, 'orig_argv', [])[1:3] == ['-m', 'venv'] "
    "and sys.path.insert(0, site.getsitepackages()[0])\n"
)
_NO_INSTALL = """case "$1" in install|i|ci)
    echo "Packages are installed beforehand, so npm does nothing." >&2; exit;;
esac
"""
# For a script of package.json that calls another through Yarn or pnpm.
_THROUGH_NPM = """#!/bin/sh
[ "$1" = run ] && shift
case "$1" in ""|install|i) exit;; esac
name=$1; shift
node -e 'process.exit(+!require("./package.json").scripts?.[process.argv[1]])' -- "$name" || exec "$name" "$@"
exec npm run --silent "$name" -- "$@"
"""


def furnish(
    folder: Folder, runtime: Runtime, tools: Collection[Tool], packages: Sequence[Path], limits: Limits
) -> None:
    """Fill a new folder's read-only `tools`. Of two folders of packages, the earlier one wins."""
    programs = {name: path for tool in tools for name, path in tool.programs.items()}
    programs |= {name: each.executable for each in runtime.interpreters for name in _NAMES[each.language]}
    options = {name: words for tool in tools for name, words in tool.options.items()}
    modules = [each / "node_modules" for each in packages if (each / "node_modules").is_dir()]
    for name, path in programs.items():
        if name in options:
            words = options[name].format(heap_mb=limits.memory_mb * 3 // 4)
            folder.add_tool(f"bin/{name}", f'#!/bin/sh\nexec {shlex.quote(str(path))} {words} "$@"\n')
        elif name == "npm" and modules:
            folder.add_tool("bin/npm", f'#!/bin/sh\n{_NO_INSTALL}exec {shlex.quote(str(path))} "$@"\n')
            for other in {"yarn", "pnpm"} - programs.keys():
                folder.add_tool(f"bin/{other}", _THROUGH_NPM)
        else:
            (folder.root / "tools/bin" / name).symlink_to(path)
    if python := runtime.interpreter("python"):
        # These make `tools` a virtual environment. It holds whatever PYTHONPATH is set to, and keeps Python
        # from finding installed packages, which Landlock would let it see and not read.
        folder.add_tool(
            "pyvenv.cfg", f"home = {python.executable.parent}\ninclude-system-site-packages = false\n"
        )
        lines = "".join(f"import site; site.addsitedir({str(each)!a})\n" for each in packages)
        site = f"lib/python{python.major}/site-packages"
        folder.add_tool(f"{site}/packages.pth", lines + _VENV_FIRST)
        folder.add_tool(f"{site}/pip.py", script("stand_in.py"))
        folder.add_tool("bin/pip", f'#!/bin/sh\nexec {folder.inside}/tools/bin/python -m pip "$@"\n')
        links = {f"bin/{path.name}": str(path) for each in packages[::-1] for path in each.glob("bin/*")}
        links |= {f"{site}/venv.py": "pip.py", "bin/pip3": "pip", "bin/activate": os.devnull}
        for name, target in links.items():
            with contextlib.suppress(FileExistsError):
                (folder.root / "tools" / name).symlink_to(target)
    if plain_sh():
        folder.add_tool("bin/sh", SH_SCRIPT)
    if (
        len(modules) == 1
    ):  # bubblewrap mounts it there, since TypeScript names only what lies above a project.
        (folder.root / "node_modules").symlink_to(modules[0])
        (folder.root / "tools/node_modules").symlink_to("../node_modules")
    elif modules:
        _merge(modules, folder.root / "tools/node_modules")
        (folder.root / "node_modules").symlink_to("tools/node_modules")


def _merge(sources: Sequence[Path], target: Path) -> None:
    """Link to each source's modules. Node follows the link, so a module still finds its own dependencies."""
    if len(sources) == 1:
        target.symlink_to(sources[0])
        return
    target.mkdir()
    for name in {child.name for source in sources for child in source.iterdir()}:
        having = [source / name for source in sources if os.path.lexists(source / name)]
        _merge(having if name.startswith("@") else having[:1], target / name)


def variables(
    folder: Folder, runtime: Runtime, tools: Iterable[Tool], packages: Sequence[Path]
) -> dict[str, str]:
    scripts = [each / name for each in packages for name in ("bin", "node_modules/.bin")]
    path = [
        f"{folder.inside}/tools/bin",
        *[f"{folder.inside}/node_modules/.bin"] * (folder.root / "node_modules").exists(),
        *(str(each) for each in scripts if each.is_dir()),
        "/usr/bin",
        "/bin",
    ]
    return {
        "PATH": ":".join(path),
        "HOME": f"{folder.inside}/tmp",
        "TMPDIR": f"{folder.inside}/tmp",
        "LANG": "C.UTF-8",
        **({"PYTHONDONTWRITEBYTECODE": "1", "PIP_NO_INDEX": "1"} if runtime.interpreter("python") else {}),
        **{name: value for tool in tools for name, value in tool.env.items()},
    }
