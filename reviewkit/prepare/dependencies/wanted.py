"""What a submission asks for, in a form that holds no address, option or path of the candidate's."""

import posixpath
import re
from dataclasses import dataclass, field

from reviewkit.files import Tree, stays_inside

FOREIGN = "it comes from a URL, a repository or a path outside the submission, and not from the registry"
MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
"""What reading a file of the wrong shape can raise."""


@dataclass
class Wanted:
    """One ecosystem's share. Installers are given this, and never a file that the candidate wrote."""

    specs: list[str] = field(default_factory=list)
    """Names with ranges of versions, as pip or npm writes them."""
    groups: dict[str, str] = field(default_factory=dict)
    """The section of package.json, for each name that the work can run without."""
    locked: dict[str, list[str]] = field(default_factory=dict)
    """By name, the versions to use wherever they fit, best first."""
    constraints: list[str] = field(default_factory=list)
    """Ranges that hold for a Python package if something needs it."""
    overrides: dict[str, object] = field(default_factory=dict)
    vendored: Tree = field(default_factory=dict)
    """Packages from inside the submission, by file name."""
    must_build: str = ""
    """The hash of the submission, if only building a project in it tells what that needs."""
    folder: str = ""
    """Where a Python project's declarations were read."""
    names: list[str] = field(default_factory=list)
    """The packages that the work needs when it runs, whether or not they can be installed."""
    problems: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.specs or self.must_build or self.problems)

    def refuse(self, package: str, why: str) -> None:
        self.problems.append(cannot_install(package, why))

    def unreadable(self, path: str) -> None:
        self.problems.append(f"The dependencies cannot be installed: {path} is malformed.")


def cannot_install(package: str, why: str) -> str:
    return f"The dependency {shown(package)} cannot be installed: {why}."


def shown(text: str) -> str:
    """Short, and without the password or the query of any URL in it."""
    return re.sub(r"(?<=://)\S*@(?=\S*/)|(?<=\S)\?[^\s#]*", "", text)[:300]


def inside(folder: str, path: str) -> str | None:
    """Where `path` leads from `folder`, with "" for the root, or None if it leaves the submission."""
    if re.match(r"~|[A-Za-z][\w+.-]*:", path):
        return None
    reached = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
    return "" if reached == "." else reached if stays_inside(reached) else None


def find(files: Tree, folder: str, name: str) -> str | None:
    """The path of a file, in any case, since the candidate's disk may not have told cases apart."""
    path = posixpath.join(folder, name)
    return path if path in files else next((each for each in files if each.lower() == path.lower()), None)
