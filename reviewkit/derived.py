"""Keeping what is slow to derive from a candidate's files: their tokens, and the pages of their documents.

Each part is named by the hash of all that it was made from, so none is ever stale, and any may be lost.
"""

import contextlib
import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

from reviewkit.files import Tree, to_bytes, write_atomic
from reviewkit.version import __version__


class _Parts:
    """A zip file with a folder for each part."""

    def __init__(self, stored: zipfile.ZipFile | None) -> None:
        self.used: dict[str, Tree] = {}
        self.has_grown = False
        self._stored, self._names = stored, dict[str, list[str]]()
        for key, _, name in (path.partition("/") for path in (stored.namelist() if stored else ())):
            self._names.setdefault(key, []).append(name)

    def get(self, key: str, make: Callable[[], Tree]) -> Tree:
        if not (part := self.used.get(key) or self._read(key)):
            part = make()
            self.has_grown |= bool(part)
        self.used[key] = part
        return part

    def _read(self, key: str) -> Tree:
        with contextlib.suppress(zipfile.BadZipFile, zlib.error, EOFError, OSError):
            if self._stored:
                return {name: self._stored.read(f"{key}/{name}") for name in self._names.get(key, ())}
        return {}

    def packed(self) -> bytes:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for key, part in self.used.items():
                for name, data in part.items():
                    archive.writestr(zipfile.ZipInfo(f"{key}/{name}"), data, zipfile.ZIP_DEFLATED, 1)
        return packed.getvalue()


_in_use: ContextVar[_Parts | None] = ContextVar("parts", default=None)


@contextlib.contextmanager
def reusing(path: Path, saves: bool = False) -> Iterator[None]:
    """In this block, `derived` looks in that file first. With `saves`, the file then has what was used."""
    if _in_use.get():
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            parts = _Parts(stack.enter_context(zipfile.ZipFile(path)))
        except (zipfile.BadZipFile, OSError):
            parts = _Parts(None)
        stack.callback(_in_use.reset, _in_use.set(parts))
        yield
    if saves and parts.has_grown:
        write_atomic(path, parts.packed())


def derived(inputs: Sequence[str | bytes], make: Callable[[], Tree]) -> Tree:
    """What `make` gives for these inputs. If that is nothing, it is asked again the next time."""
    if (parts := _in_use.get()) is None:
        return make()
    digests = b"".join(hashlib.sha256(to_bytes(each)).digest() for each in (__version__, *inputs))
    return parts.get(hashlib.sha256(digests).hexdigest(), make)
