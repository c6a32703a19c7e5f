"""pip, unable to follow a package's own links or to run its code: guarded_pip.py ARGUMENTS...

pip has no options for what follows, so its classes are wrapped. If one moves, nothing is installed.
It works in a folder that holds asked.json, and leaves there:

- seen.json, the files that the registry has of each package, and whether each is of use here;
- source/ and source.json, if it stopped at a source package, which must be built in the sandbox first;
- ../may-be-private, if a package was on offer anywhere but on PyPI.
"""

import json
import platform
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

_PUBLIC = "https://files.pythonhosted.org/"
_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}


def refuse_programs(event: str, arguments: tuple[Any, ...]) -> None:
    # keyring is how a machine may hold the password of its own registry.
    if event in _STARTS_A_PROGRAM and not str(arguments[0]).endswith("/keyring"):
        raise PermissionError("reviewkit lets pip start no program")


def wrap(owner: type, name: str, new: Any) -> None:
    """Replace a method with a function that is also given the original."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *given, **named: new(original, *given, **named))


def is_ours(link: Any) -> bool:
    return bool(link.is_file) and Path(link.file_path).parent == Path.cwd() / "wheels"


def guard(preferred: dict[str, list[str]], seen: dict[str, dict[str, bool]]) -> None:
    from pip._internal.cli import cmdoptions
    from pip._internal.distributions.sdist import SourceDistribution
    from pip._internal.index.package_finder import CandidateEvaluator, LinkEvaluator, LinkType
    from pip._internal.req.req_install import InstallRequirement

    def refuse_links(original: Any, self: Any, *arguments: Any, **options: Any) -> None:
        original(self, *arguments, **options)
        if self.req and self.req.url:
            sys.exit(f"Not from the registry: {self.req.name}")

    def hand_over(original: Any, self: Any, *arguments: Any, **options: Any) -> None:
        shutil.copytree(self.req.unpacked_source_directory, "source", symlinks=True)
        Path("source.json").write_text(json.dumps(self.req.link.filename))
        sys.exit("A source package must be built.")

    def rank(original: Any, self: Any, candidate: Any) -> Any:
        ranges = enumerate(preferred.get(canonicalize_name(candidate.name), ()))
        fitting = (at for at, each in ranges if SpecifierSet(each).contains(str(candidate.version), True))
        place = next(fitting, None)
        return place is not None, -(place or 0), is_ours(candidate.link), original(self, candidate)

    def note(original: Any, self: Any, link: Any) -> Any:
        verdict = original(self, link)
        name = canonicalize_name(self.project_name)
        if verdict[0] == LinkType.candidate and not (is_ours(link) or link.url.startswith(_PUBLIC)):
            Path("../may-be-private").touch()
        if re.match(rf"{name}-\d", canonicalize_name(link.filename)):  # A folder may hold anything.
            files = seen.setdefault(name, {})
            files[link.filename] = verdict[0] == LinkType.candidate and not link.is_yanked
        return verdict

    wrap(InstallRequirement, "__init__", refuse_links)
    wrap(SourceDistribution, "prepare_distribution_metadata", hand_over)
    wrap(CandidateEvaluator, "_sort_key", rank)
    wrap(LinkEvaluator, "evaluate_link", note)
    # It allows `--python-version` with wheels only, since it would build with the Python that runs it.
    cmdoptions.check_dist_restriction = lambda options, check_target=False: None
    sys.addaudithook(refuse_programs)


def main() -> int:
    from pip._internal.cli.main import main as pip

    asked = json.loads(Path("asked.json").read_bytes())
    # `--python-version` chooses wheels, but markers would still be judged by the Python that runs pip.
    platform.python_version = lambda: asked["python"]
    platform.python_version_tuple = lambda: tuple(asked["python"].split("."))
    seen: dict[str, dict[str, bool]] = {}
    guard(asked["preferred"], seen)
    try:
        return pip(sys.argv[1:])
    finally:
        Path("seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    sys.exit(main())
