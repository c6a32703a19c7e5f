"""Applying a log's edits to the hand-out, as text, and finding which submitted lines they give."""

import posixpath
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reviewkit.extras.logs.steps import FileChange, Hunk, LogStep
from reviewkit.files import Tree, to_bytes
from reviewkit.notebooks import typed_text

_LONGEST_FILE = 20_000_000
_MOST_SEARCHED = 1_000_000_000
"""Characters that one replay searches. Later hunks count without a place, so time stays in proportion."""
_DEEPEST = 32


def same_lines(
    old: Sequence[str], new: Sequence[str], among_old: Iterable[int], among_new: Iterable[int]
) -> dict[int, int]:
    """For lines of `new`, an equal line of `old`: each once, and by choice with the same neighbours."""
    before, after = (["", *map(str.strip, lines), ""] for lines in (old, new))
    free, wanted, pairs = list(among_old), list(among_new), {}
    for first, last in ((0, 3), (0, 2), (1, 3), (1, 2)):
        waiting: defaultdict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for index in free:
            waiting[tuple(before[index + first : index + last])].append(index)
        for index in wanted:
            if equal := waiting.get(tuple(after[index + first : index + last])):
                pairs[index] = equal.popleft()
        free = sorted(index for equal in waiting.values() for index in equal)
        if not (free and (wanted := [index for index in wanted if index not in pairs])):
            break
    return pairs


@dataclass
class _ReplayedFile:
    text: str = ""
    steps: list[int] = field(default_factory=lambda: [0])
    """For each line, the step that wrote it, or 0."""
    unplaced: list[tuple[str, int]] = field(default_factory=list)
    """What hunks wrote that fit nowhere here, since a command or the person had changed the file."""

    def put(self, start: int, end: int, new: str, step: int) -> None:
        """Replace some characters. A line that comes through as it was keeps its step."""
        text = self.text
        left, right = text.rfind("\n", 0, start) + 1, text.find("\n", end) % (len(text) + 1)
        first, old = text.count("\n", 0, left), text[left:right].split("\n")
        lines = (text[left:start] + new + text[end:right]).split("\n")
        kept = same_lines(old, lines, range(len(old)), range(len(lines)))
        steps = [self.steps[first + kept[index]] if index in kept else step for index in range(len(lines))]
        self.steps[first : first + len(old)] = steps
        self.text = text[:start] + new + text[end:]

    def rewrite(self, text: str, step: int) -> None:
        if text != self.text:
            lines, self.steps = self.lines()
            self.text, self.unplaced = "\n".join(lines), []
            self.put(0, len(self.text), text, step)

    def leave_unplaced(self, hunk: Hunk, step: int) -> None:
        written = Counter(hunk.new.split("\n")) - Counter(hunk.old.split("\n"))
        self.unplaced += [(line, step) for line in written.elements()]

    def lines(self) -> tuple[list[str], list[int]]:
        return self.text.split("\n") + [line for line, _ in self.unplaced], self.steps + [
            step for _, step in self.unplaced
        ]


class Places:
    """From a path on the candidate's machine to a file's name, by the folder that most edits agree on."""

    def __init__(self, steps: Sequence[LogStep], names: Collection[str]) -> None:
        self._names = names
        paths = {
            _tidy(path)
            for step in steps
            for each in step.changes
            for path in (each.path, each.moved_to)
            if path
        }
        folders = {_tidy(step.folder).rstrip("/") + "/" for step in steps if step.folder}
        self._votes = Counter(root for path in paths for root, name in _splits(path) if name in names)
        self._folders = folders
        self.root = min(
            self._votes.keys() | folders,
            key=lambda root: (-self._votes[root], root not in folders, len(root), root),
            default="",
        )

    def name(self, path: str) -> str:
        """A path outside the work stays as it is."""
        path = _tidy(path)
        known = [(root, name) for root, name in _splits(path) if name in self._names]
        # The work may have been moved, or a subagent may have had a copy of its own.
        elsewhere = (name for root, name in known if root == self.root or root in self._folders)
        return next(elsewhere, path.removeprefix(self.root))


def _tidy(path: str) -> str:
    path = posixpath.normpath(path.replace("\\", "/"))
    return path[0].upper() + path[1:] if path[1:2] == ":" else path


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to read a path as a folder and a name below it, the longest name first."""
    parts = path.rsplit("/", _DEEPEST)
    for place in range(len(parts)):
        name = "/".join(parts[place:])
        yield path[: len(path) - len(name)], name


def as_handed_out(name: str, handout: Tree) -> str | None:
    """The hand-out's name for a file, which may have been sent inside a folder."""
    return next((rest for _, rest in _splits(name) if rest in handout), None)


class EditedHandout:
    """The hand-out after some steps."""

    def __init__(self, steps: Iterable[LogStep], handout: Tree, places: Places) -> None:
        self._handout, self._room = handout, _MOST_SEARCHED
        self._files: dict[str, _ReplayedFile] = {}
        for step in (each for each in steps if each.status == "ok"):
            for change in step.changes:
                name = places.name(change.path)
                self._apply(name, change, step.number)
                if change.moved_to:
                    moved, self._files[name] = self._files[name], _ReplayedFile()
                    self._files[places.name(change.moved_to)] = moved

    def _original(self, name: str) -> str:
        given = as_handed_out(name, self._handout)
        return typed_text(name, self._handout[given]) if given else ""

    def _apply(self, name: str, change: FileChange, step: int) -> None:
        if name not in self._files:
            self._files[name] = _ReplayedFile()
            self._files[name].rewrite(self._original(name), 0)
        file = self._files[name]
        if change.removes:
            file.rewrite("", step)
        elif change.text is not None:
            is_notebook = name.endswith(".ipynb")
            file.rewrite(typed_text(name, to_bytes(change.text)) if is_notebook else change.text, step)
        elif change.found is not None:
            file.rewrite(change.found, 0)
        position = 0
        for hunk in change.hunks:
            self._room -= len(file.text) * (50 if hunk.everywhere else 1)  # That compares every line.
            if self._room < 0 or len(file.text) > _LONGEST_FILE:
                file.leave_unplaced(hunk, step)
            elif change.by_lines:
                position = _patch(file, hunk, position, step)
            else:
                _replace(file, hunk, step)

    def account_for(self, work: Tree) -> dict[str, dict[int, int]]:
        """For each file, its own non-blank lines by number, each with the step that wrote it, or 0."""
        renamed = _Renamed({name: file for name, file in self._files.items() if name not in work})
        accounts = {}
        for name, data in work.items():
            if data == self._handout.get(name):
                continue
            sent = typed_text(name, data).split("\n")
            given = self._original(name).split("\n")
            filled = [index for index, line in enumerate(sent) if line.strip()]
            handed_out = same_lines(given, sent, range(len(given)), filled)
            own = [index for index in filled if index not in handed_out]
            file = self._files.get(name) or renamed.take(sent[index] for index in own)
            lines, steps = file.lines()
            pairs = same_lines(lines, sent, (index for index, step in enumerate(steps) if step), own)
            accounts[name] = {index + 1: steps[pairs[index]] if index in pairs else 0 for index in own}
        return {name: account for name, account in accounts.items() if account}


class _Renamed:
    """Files that the log wrote and that were not sent under that name. A command may have moved them."""

    def __init__(self, files: Mapping[str, _ReplayedFile]) -> None:
        self._files = dict(files)
        self._holder = {line.strip(): name for name, file in files.items() for line in file.lines()[0]}

    def take(self, own: Iterable[str]) -> _ReplayedFile:
        """The one that has most of these lines, if there is one."""
        lines = set(map(str.strip, own))
        votes = Counter(name for line in lines if (name := self._holder.get(line)) in self._files)
        for name, _ in votes.most_common(1):
            if name and 2 * len(lines.intersection(map(str.strip, self._files[name].lines()[0]))) > len(
                lines
            ):
                return self._files.pop(name)
        return _ReplayedFile()


def _replace(file: _ReplayedFile, hunk: Hunk, step: int) -> None:
    start = file.text.find(hunk.old)
    if start < 0 or (file.text and not hunk.old):
        file.leave_unplaced(hunk, step)
    elif not (hunk.everywhere and hunk.old):
        file.put(start, start + len(hunk.old), hunk.new, step)
    elif file.text.count(hunk.old) * len(hunk.new) <= _LONGEST_FILE:
        end = file.text.rfind(hunk.old) + len(hunk.old)
        file.put(start, end, file.text[start:end].replace(hunk.old, hunk.new), step)


def _patch(file: _ReplayedFile, hunk: Hunk, position: int, step: int) -> int:
    """Apply a hunk of whole lines at or after `position`, and give where it ends."""
    if file.text and not file.text.endswith("\n"):
        file.put(len(file.text), len(file.text), "\n", 0)
    start = f"\n{file.text}".find(f"\n{hunk.old}", position) if hunk.old else len(file.text)
    if start < 0:
        file.leave_unplaced(hunk, step)
        return position
    file.put(start, start + len(hunk.old), hunk.new, step)
    return start + len(hunk.new) if hunk.old else position
