"""Comparing trees of files, over the union of their paths."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from reviewkit.files import Tree, is_litter

# difflib can take cubic time, and a candidate chooses the files, so a diff's size is limited.
_MOST_LINES, _MOST_BYTES, _MOST_WORK = 5000, 1 << 20, 60_000_000


@dataclass(frozen=True)
class TreeComparison:
    """How far some trees agree. A path that one of them lacks differs."""

    paths: int
    differing: list[str]

    @property
    def score(self) -> float:
        """The share of paths equal in every tree, never rounded up. Empty trees score 0."""
        equal = self.paths - len(self.differing)
        return equal * 1000 // self.paths / 1000 if self.paths else 0.0


def compare_trees(*trees: Tree, ignore: Sequence[str] = (), folders: Sequence[str] = ()) -> TreeComparison:
    """Compare paths and bytes, less litter such as `.git` and `__pycache__`, and what `ignore` matches.

    `folders` says where each tree was built. Files that differ only by naming that folder are equal.
    """

    def differs(path: str) -> bool:
        versions = [tree.get(path) for tree in trees]
        if len(set(versions)) == 1 or not folders:
            return len(set(versions)) > 1
        pairs = zip(versions, folders, strict=True)
        return len({data and with_folder_named(data, folder) for data, folder in pairs}) > 1

    paths = sorted({path for tree in trees for path in without_ignored(without_litter(tree), ignore)})
    return TreeComparison(len(paths), list(filter(differs, paths)))


def with_folder_named(data: bytes, folder: str) -> bytes:
    """A file with one fixed name in place of the folder that it was made in."""
    return data.replace(os.fsencode(folder), b"<the replay's folder>")


def without_ignored(tree: Tree, patterns: Sequence[str]) -> Tree:
    """A tree less the files and folders that match, at any depth: `*.log`, `build` or `docs/*.html`."""

    def is_ignored(path: PurePosixPath) -> bool:
        return any(each.match(pattern) for pattern in patterns for each in (path, *path.parents[:-1]))

    return {path: data for path, data in tree.items() if not (patterns and is_ignored(PurePosixPath(path)))}


def without_litter(tree: Tree) -> Tree:
    """A tree less `.git`, `__pycache__` and whatever else intake would drop from a submission."""
    return {path: data for path, data in tree.items() if not any(map(is_litter, path.split("/")))}


def diff_trees(before: Tree, after: Tree) -> str:
    """A unified diff of every file that was added, changed or removed. Equal trees give nothing."""
    return "".join(line for lines in _diffs(before, after) for line in lines)


def patch_size(before: Tree, after: Tree) -> str:
    """The size of a change in words, such as "2 files, +10 -3 lines"."""
    diffs = list(_diffs(before, after))
    signs = [line[0] for lines in diffs for line in lines[2:]]  # A file's first two lines are its header.
    return f"{len(diffs)} file{'' if len(diffs) == 1 else 's'}, +{signs.count('+')} -{signs.count('-')} lines"


def _diffs(before: Tree, after: Tree) -> Iterator[list[str]]:
    """Each file's lines. All share one budget, so that no submission can stall a report."""
    budget: float = _MOST_WORK
    for path in compare_trees(before, after).differing:
        name = path if path.isprintable() else ascii(path)
        header = [f"--- a/{name}\n" if path in before else "--- /dev/null\n"]
        header += [f"+++ b/{name}\n" if path in after else "+++ /dev/null\n"]
        was, now = before.get(path, b""), after.get(path, b"")
        old, new = _lines(was), _lines(now)
        if old is None or new is None or (work := _work(old, new)) > budget:
            yield [*header, f"Binary or long file: {len(was)} bytes before, {len(now)} after\n"]
            continue
        budget -= work
        body = list(difflib.unified_diff(old, new))[2:]
        yield header + [
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body
        ]


def _work(old: list[str], new: list[str]) -> float:
    """A bound on difflib's steps. It passes over the commonest lines of a long file."""
    if max(len(old), len(new)) > _MOST_LINES:
        return float("inf")
    counts = Counter(new)
    commonest = len(new) // 100 + 1 if len(new) >= 200 else len(new)
    pairs = sum(counts[line] for line in old if counts[line] <= commonest)
    return (pairs + len(old)) * min(len(old), len(new))


def _lines(data: bytes) -> list[str] | None:
    """Lines that end at LF alone and keep their endings, so that a change to CRLF shows."""
    if b"\0" in data or len(data) > _MOST_BYTES:
        return None
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode("utf-8", "backslashreplace"))
