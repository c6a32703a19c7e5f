"""Stored replies, which all candidates share, and tapes, which say what one submission asked for one case."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from reviewkit.files import PARTIAL, partial_path, remove
from reviewkit.pins import digest_json
from reviewkit.records import Model, Record, Usage

R = TypeVar("R", bound=Record)

_SHARED = "shared"


class StoredReply(Record):
    status: int
    content_type: str
    body: str
    usage: Usage

    @property
    def digest(self) -> str:
        return digest_json([self.status, self.content_type, self.body, self.usage.model_dump()])


class TapedCall(Model):
    route: str
    request: str
    name: str
    """Of its reply: the request's hash, and how often the run had sent it before."""
    digest: str
    """Of its reply."""
    may_stand_in: bool
    """Whether it may answer a request that is nearly the same. Not if a call beside it may be missing."""


class Tape(Record):
    calls: list[TapedCall] = []  # noqa: RUF012 (pydantic copies defaults)


class Shelf:
    """One folder of replies and tapes. Unless it `keeps` them, new ones last only as long as it does."""

    def __init__(self, folder: Path | None, keeps: bool = False) -> None:
        self._folder, self._keeps = folder, keeps
        self._unsaved: dict[tuple[str, str], Record] = {}

    def reply(self, name: str) -> StoredReply | None:
        return self._load(StoredReply, _SHARED, name)

    def tape(self, owner: str, name: str) -> Tape:
        return self._load(Tape, owner, name) or Tape()

    def save_tape(self, owner: str, name: str, tape: Tape) -> None:
        if self._folder and self._keeps:
            tape.save(self._folder / owner / f"{name}.json")
        else:
            self._unsaved[owner, name] = tape

    def obtain(self, name: str, ask: Callable[[], StoredReply]) -> StoredReply:
        """The reply of that name. Of the workers that want it at once, one asks, and all get the same."""
        if not (self._folder and self._keeps):
            self._unsaved.setdefault((_SHARED, name), self.reply(name) or ask())
        else:
            path = self._folder / _SHARED / f"{name}.json"
            with _turn_at(path):
                if not path.exists():
                    ask().save(partial := partial_path(path))
                    with contextlib.suppress(FileExistsError):
                        os.link(partial, path)  # Unlike a rename, it replaces nothing.
                    partial.unlink()
        if (reply := self.reply(name)) is None:
            raise LookupError(name)
        return reply

    def _load(self, kind: type[R], folder: str, name: str) -> R | None:
        if isinstance(unsaved := self._unsaved.get((folder, name)), kind):
            return unsaved
        return kind.load_if_whole(self._folder / folder / f"{name}.json") if self._folder else None


@contextlib.contextmanager
def _turn_at(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(PARTIAL + path.stem)
    with FileLock(lock):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def reply_for(call: TapedCall, shelves: Sequence[Shelf]) -> StoredReply | None:
    """The very reply that a call got."""
    stored = (shelf.reply(call.name) for shelf in shelves)
    return next((each for each in stored if each and each.digest == call.digest), None)


def owners_of_damaged(folders: Sequence[Path]) -> set[str]:
    """Those with a tape that cannot be read, or whose replies are not as it says."""
    shelves = [Shelf(folder) for folder in folders]
    return {
        owner
        for owner, tape in _tapes(folders)
        if tape is None or not all(reply_for(call, shelves) for call in tape.calls)
    }


def prune_replies(folders: Sequence[Path]) -> None:
    """Remove the replies that no tape names, since a reply may repeat what a forgotten person sent."""
    wanted = {call.name for _, tape in _tapes(folders) if tape for call in tape.calls}
    for path in (path for folder in folders for path in folder.glob(f"{_SHARED}/*")):
        if path.stem not in wanted:
            remove(path)


def _tapes(folders: Sequence[Path]) -> Iterator[tuple[str, Tape | None]]:
    for path in (path for folder in folders for path in folder.glob("*/[!.]*.json")):
        if path.parent.name != _SHARED:
            yield path.parent.name, Tape.load_if_whole(path)
