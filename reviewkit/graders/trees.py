"""Comparing trees of files, over the union of their paths."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from reviewkit.files import Tree, is_litter

# Matching lines takes quadratic time, and a candidate chooses the files.
_MOST_LINES, _MOST_BYTES = 5000, 1 << 20


@dataclass(frozen=True)
class Comparison:
    """How far some trees agree. A path that one of them lacks differs."""

    paths: int
    differing: list[str]

    @property
    def score(self) -> float:
        """The share of paths equal in every tree, never rounded up. Empty trees score 0."""
        equal = self.paths - len(self.differing)
        return equal * 1000 // self.paths / 1000 if self.paths else 0.0


def compare_trees(*trees: Tree) -> Comparison:
    """Compare paths and bytes, leaving out litter such as `.git` and `__pycache__`."""
    paths = sorted({path for tree in trees for path in without_litter(tree)})
    return Comparison(len(paths), [path for path in paths if len({tree.get(path) for tree in trees}) > 1])


def without_litter(tree: Tree) -> Tree:
    """A tree less `.git`, `__pycache__` and whatever else intake would drop from a submission."""
    return {path: data for path, data in tree.items() if not any(map(is_litter, path.split("/")))}


def diff_trees(before: Tree, after: Tree) -> str:
    """A unified diff of every file that was added, changed or removed. Equal trees give nothing."""
    paths = compare_trees(before, after).differing
    lines = (line for path in paths for line in _diff_file(path, before.get(path), after.get(path)))
    return "".join(lines)


def patch_size(before: Tree, after: Tree) -> str:
    """The size of a change in words, such as "2 files, +10 -3 lines"."""
    paths = compare_trees(before, after).differing
    # A file's first two lines are its header.
    bodies = (list(_diff_file(path, before.get(path), after.get(path)))[2:] for path in paths)
    signs = [line[0] for body in bodies for line in body]
    return f"{len(paths)} file{'' if len(paths) == 1 else 's'}, +{signs.count('+')} -{signs.count('-')} lines"


def _diff_file(path: str, before: bytes | None, after: bytes | None) -> Iterator[str]:
    name = path if path.isprintable() else ascii(path)
    yield "--- /dev/null\n" if before is None else f"--- a/{name}\n"
    yield "+++ /dev/null\n" if after is None else f"+++ b/{name}\n"
    old, new = _lines(before or b""), _lines(after or b"")
    if old is None or new is None or max(len(old), len(new)) > _MOST_LINES:
        yield f"Binary or long file: {len(before or b'')} bytes before, {len(after or b'')} after\n"
        return
    for line in list(difflib.unified_diff(old, new))[2:]:
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines(data: bytes) -> list[str] | None:
    """Lines that end at LF alone and keep their endings, so that a change to CRLF shows."""
    if b"\0" in data or len(data) > _MOST_BYTES:
        return None
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode("utf-8", "backslashreplace"))
