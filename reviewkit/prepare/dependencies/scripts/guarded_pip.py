"""pip, unable to follow a package's own links or to start a program: guarded_pip.py VERSION ARGUMENTS...

`--only-binary` is not enough. A wheel may require `name @ URL`, which pip would fetch and build.
pip has no option against that, so its class is wrapped here. If that class moves, nothing is installed.
"""

import platform
import sys
from typing import Any

_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    # keyring is how a machine may hold the password of its own registry.
    if event in _STARTS_A_PROGRAM and not str(arguments[0]).endswith("/keyring"):
        raise PermissionError("reviewkit lets pip start no program")


def refuse_links() -> None:
    from pip._internal.req.req_install import InstallRequirement

    original = InstallRequirement.__init__

    def checked(self: Any, *arguments: Any, **options: Any) -> None:
        original(self, *arguments, **options)
        if self.req and self.req.url:
            sys.exit(f"Not from the registry: {self.req.name}")

    InstallRequirement.__init__ = checked  # type: ignore[method-assign]


def main() -> int:
    version, *arguments = sys.argv[1:]
    from pip._internal.cli.main import main as pip

    # `--python-version` chooses wheels, but markers would still be judged by the Python that runs pip.
    platform.python_version = lambda: version
    platform.python_version_tuple = lambda: tuple(version.split("."))  # type: ignore[assignment,return-value]
    refuse_links()
    sys.addaudithook(refuse_programs)
    return pip(arguments)


if __name__ == "__main__":
    sys.exit(main())
