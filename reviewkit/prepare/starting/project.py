"""A submission's files, as the rules for starting it see them."""

import functools
import json
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from reviewkit.files import Tree, decode

MANIFESTS = (
    r"requirements[\w.-]*\.txt|pyproject\.toml|setup\.py|setup\.cfg|Pipfile"
    r"|package\.json|go\.mod|Cargo\.toml"
)

_BESIDE_THE_WORK = re.compile(
    r"(?:^|/)(?:\.[^/]+|(?:__)?tests?(?:__)?|e2e|examples?|docs?|migrations|alembic|vendor|benchmarks?)/",
    re.I,
)


@dataclass(frozen=True)
class Project:
    files: Tree
    handout: Tree
    programs: Collection[str]
    """The interpreters and tools that the packet gives every run."""
    builds_images: bool

    @functools.cached_property
    def _names(self) -> list[str]:
        return [name for name in self.files if not _BESIDE_THE_WORK.search(name)]

    def named(self, pattern: str) -> Iterator[str]:
        """The files whose own name matches, but for those among tests, examples and the like."""
        return (name for name in self._names if re.fullmatch(pattern, posixpath.basename(name)))

    def text(self, name: str) -> str:
        return decode(self.files.get(name, b""))

    def is_untouched(self, name: str) -> bool:
        return name in self.handout and self.text(name).split() == decode(self.handout[name]).split()

    def has(self, folder: str, path: str) -> bool:
        """Whether a file or a folder is there."""
        place = posixpath.normpath(posixpath.join(folder, path))
        return place in self.files or place == "." or any(name.startswith(f"{place}/") for name in self.files)

    def home_of(self, name: str) -> str | None:
        """The nearest folder above a file that declares a project."""
        homes = {posixpath.dirname(each) for each in self.named(MANIFESTS)}
        return next((folder for folder in folders_above(name) if folder in homes), None)

    def scripts(self, folder: str) -> dict[str, str]:
        """Those of a folder's package.json."""
        try:
            scripts: dict[str, Any] = json.loads(self.text(posixpath.join(folder, "package.json")))["scripts"]
            return {name: line for name, line in scripts.items() if isinstance(line, str)}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return {}

    def npm_build(self, folder: str) -> str:
        scripts = self.scripts(folder)
        if "build" in scripts:
            return "" if starts_a_container(scripts["build"]) else "npm run build"
        # Some leave the compiler to their Dockerfile.
        started = re.fullmatch(r"node (\S+)", scripts.get("start", ""))
        is_uncompiled = started and not self.has(folder, started[1]) and self.has(folder, "tsconfig.json")
        return "npx tsc" if is_uncompiled else ""


def folders_above(name: str) -> list[str]:
    """From the nearest to the root, which is the empty string."""
    return [str(folder) if folder.parts else "" for folder in PurePosixPath(name).parents]


def starts_a_container(script: str) -> bool:
    """Such a script can never work in a sandbox, and only points to the Dockerfile."""
    command = r"(?:docker|podman)(?:-compose +| +(?=build|run|compose))"
    return bool(re.search(rf"(?:^|[;&|(]) *(?:sudo +|exec +)?{command}", script, re.MULTILINE))
