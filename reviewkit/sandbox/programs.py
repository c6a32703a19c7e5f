"""The programs that sandboxes are made with."""

import functools
from pathlib import Path

from reviewkit.errors import SandboxError
from reviewkit.pins import find_programs


@functools.cache
def script(name: str) -> str:
    """The source of a program that runs outside this package, where nothing of it can be imported."""
    return (Path(__file__).parent / "scripts" / name).read_text(encoding="utf-8")


def system_program(name: str, package: str) -> str:
    """The distribution's build where there is one: it gets security fixes and AppArmor profiles first."""
    system = Path("/usr/bin", name)
    found = system if system.exists() else next(find_programs(name), None)
    if found is None:
        raise SandboxError(f"{name} is not installed.", f"Run: sudo apt install {package}")
    return str(found)
