"""The commit log of a folder or an archive that has a `.git` in it."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from reviewkit.files import write_tree
from reviewkit.intake.commits import Commit
from reviewkit.intake.members import IntakeLimits, Member, clean_path, is_left_out
from reviewkit.intake.repositories import open_local

# No settings, hooks or pointers to other repositories.
_HISTORY = re.compile(r"HEAD|packed-refs|shallow|(?:refs|reftable)/.+|objects/(?:[0-9a-f]{2}|pack)/[\w.-]+")


class HistoryFinder:
    """Notes where a `.git` is while a listing is read for its files."""

    def __init__(self, limits: IntakeLimits) -> None:
        self._limits = limits
        self._work: list[str] = []
        self._repositories: dict[str, dict[str, Member]] = {}

    def watch(self, listing: Iterable[Member]) -> Iterator[Member]:
        for member in listing:
            path = clean_path(member.name)
            root, is_git, inner = f"/{path}/".partition("/.git/")
            if not any(map(is_left_out, root.split("/"))):
                if is_git:
                    history = self._repositories.setdefault(f"{root}/", {})
                    if member.kind == "file" and _HISTORY.fullmatch(inner[:-1]):
                        history[inner[:-1]] = member
                elif member.kind != "folder":
                    self._work.append(root)
            yield member

    def log(self, folder: Path | None) -> tuple[Commit, ...]:
        """`folder` is the source, unless that is an archive. Empty if the history cannot be read."""
        root = min(self._repositories, key=len, default=None)
        # A repository around a small part of the files is a library that was copied in.
        if root is None or sum(name.startswith(root) for name in self._work) * 2 < len(self._work):
            return ()
        try:
            if folder:
                return self._read(folder / root[1:])
            with tempfile.TemporaryDirectory() as temporary:
                self._extract(self._repositories[root], Path(temporary))
                return self._read(Path(temporary))
        except Exception:  # An archive's decoders raise almost any type, and the work itself has been read.
            return ()

    def _read(self, repository: Path) -> tuple[Commit, ...]:
        with open_local(repository, None, self._limits) as revision:
            return revision.log()

    def _extract(self, members: dict[str, Member], into: Path) -> None:
        room = self._limits.size * 4
        for name in ("objects", "refs"):
            (into / name).mkdir()
        for name, member in members.items():
            if member.size > room or (room := room - len(data := member.read(room + 1))) < 0:
                raise self._limits.exceeded("megabytes")
            write_tree(into, {name: data})
