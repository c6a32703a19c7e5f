"""Reading one commit from a bundle, a local repository or a URL.

A candidate's `.git` is their code, so git never runs in it. Its objects are brought into a fresh bare
repository, and blobs are read from there with no checkout: no hook, filter or setting of theirs applies.
"""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import read_start, walk
from reviewkit.intake.commits import LOG_FORMAT, MOST_COMMITS, Commit, parse_log
from reviewkit.intake.git import LONGEST_OUTPUT, PROTOCOLS, Git, fresh_repository
from reviewkit.intake.members import IntakeLimits, Member, decode_name
from reviewkit.intake.reftable import read_reftable

Refs = dict[str, str]
"""Object ids by full ref name."""

_ID = "(?:[0-9a-f]{64}|[0-9a-f]{40})"
"""By SHA-256 or SHA-1."""
_OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(?:pack|idx)")
_CORRUPT = ("the repository is corrupt or incomplete.", "Ask for a zip or a bundle.")


@dataclass(frozen=True)
class Revision:
    """One commit, in a repository of our own."""

    git: Git
    commit: str
    """In hex, so that no text from outside reaches git as a revision or an option."""
    path: str = ""
    """The folder or file in it that a link pointed at."""
    url: str | None = None
    """Where its earlier commits are, if they have not been fetched."""

    @contextlib.contextmanager
    def members(self, entry: Collection[str]) -> Iterator[Iterator[Member]]:
        listing = self.git.run("ls-tree", "-r", "-l", "-z", f"{self.commit}^{{commit}}")
        if listing is None:
            raise InputError(
                f"the commit {self.commit} is missing or corrupt.", "Check it, or ask for a zip."
            )
        with self.git.start("cat-file", "--batch") as process:
            members = _list_blobs(listing, process)
            yield _below(list(members), self.path, entry) if self.path else members

    def log(self) -> tuple[Commit, ...]:
        """Empty if the history is too large, too slow or damaged: the work can be graded without it."""
        try:
            if self.url:
                self.git.run("fetch", "--no-tags", f"--depth={MOST_COMMITS}", "--", self.url, self.commit)
            output = self.git.run(
                "log", "-z", f"-{MOST_COMMITS}", f"--format={LOG_FORMAT}", self.commit, "--"
            )
        except InputError:
            return ()
        return parse_log(output or b"")


def _below(members: list[Member], path: str, entry: Collection[str]) -> Iterator[Member]:
    """The folder that a link pointed at or into, or the nearest one around it that holds the entry file."""
    names = {member.name for member in members}
    if not any(f"{name}/".startswith(f"{path}/") for name in names):
        raise InputError(f"that commit has no folder or file {path!r}.", "Check the link.")
    parts = path.split("/")[: -1 if path in names else None]
    folders = ["".join(f"{part}/" for part in parts[:depth]) for depth in range(len(parts), -1, -1)]
    root = next((each for each in folders if any(each + name in names for name in entry)), folders[0])
    return (member for member in members if member.name.startswith(root))


def _list_blobs(listing: bytes, cat_file: "subprocess.Popen[bytes]") -> Iterator[Member]:
    corrupt = InputError(*_CORRUPT)

    def read(blob: bytes, size: int, most: int) -> bytes:
        assert cat_file.stdin and cat_file.stdout
        if size > most:
            raise corrupt
        os.write(cat_file.stdin.fileno(), blob + b"\n")
        header = cat_file.stdout.readline()
        if header != b"%s blob %d\n" % (blob, size) or len(data := cat_file.stdout.read(size + 1)) <= size:
            raise corrupt
        return data[:-1]

    for line in listing.split(b"\0")[:-1]:
        details, _, name = line.partition(b"\t")
        mode, kind, blob, size = details.split()
        if kind != b"blob":
            continue  # A submodule, which is never fetched.
        if not size.isdigit():
            raise corrupt
        reader = functools.partial(read, blob, int(size))
        yield Member(decode_name(name), "link" if mode == b"120000" else "file", reader, int(size))


def _parse_refs(text: bytes) -> Refs:
    pairs = re.findall(rf"(?m)^({_ID})[ \t](\S+)".encode(), text)
    return {decode_name(name): target.decode() for target, name in pairs}


def _match_hash(repository: Git, refs: Refs) -> None:
    """Have an empty repository name its objects as these refs do."""
    if any(len(each) == 64 for each in refs.values()):
        repository.run("config", "core.repositoryFormatVersion", "1")
        repository.run("config", "extensions.objectFormat", "sha256")


def _choose(refs: Refs, revision: str | None) -> tuple[str, str]:
    """A commit in hex, and the path after it in a revision such as `main/folder`."""
    if not revision:
        return _default(refs), ""
    first, _, rest = revision.partition("/")
    # A full id comes first, or a branch named after it could stand in for it.
    if re.fullmatch(_ID, first.lower()):
        return first.lower(), rest
    parts = revision.split("/")
    for length in range(len(parts), 0, -1):  # A branch's name may hold slashes too.
        for prefix in ("", "refs/tags/", "refs/heads/", "refs/remotes/", "refs/remotes/origin/"):
            if commit := refs.get(prefix + "/".join(parts[:length])):
                return commit, "/".join(parts[length:])
    if re.fullmatch(r"[0-9a-fA-F]{4,64}", first):
        return first.lower(), rest
    raise InputError(
        f"it has no branch, tag or commit {revision!r}.",
        "Check the spelling, or give the repository's address alone for its default branch.",
    )


def _default(refs: Refs) -> str:
    if "HEAD" in refs:
        return refs["HEAD"]
    branches = {name: refs[name] for name in refs if name.startswith("refs/heads/")} or refs
    if not branches:
        raise InputError("the repository is empty.", "Ask for the work to be committed and sent again.")
    if len(set(branches.values())) > 1:
        names = ", ".join(repr(name.removeprefix("refs/heads/")) for name in sorted(branches)[:10])
        raise InputError(f"it has no HEAD and several branches: {names}.", "Add #BRANCH to its location.")
    return next(iter(branches.values()))


@contextlib.contextmanager
def open_bundle(path: Path, commit: str | None, limits: IntakeLimits) -> Iterator[Revision]:
    if path.stat().st_size > limits.scanned_size:
        raise limits.exceeded("megabytes")
    with fresh_repository(limits) as repository:
        refs = _parse_refs(repository.run("bundle", "list-heads", str(path.absolute())) or b"")
        _match_hash(repository, refs)
        if repository.run("bundle", "unbundle", str(path.absolute())) is None:
            raise InputError(
                "the bundle is corrupt, or lacks its earlier commits.",
                "Ask for one made with `git bundle create FILE --all`.",
            )
        yield Revision(repository, *_choose(refs, commit))


@contextlib.contextmanager
def open_url(url: str, commit: str | None, limits: IntakeLimits) -> Iterator[Revision]:
    scheme, separator, _ = url.partition("://")
    if url.startswith("-") or (separator and scheme not in PROTOCOLS):
        raise InputError("this kind of URL is not supported.", "Use an https, http, ssh, git or file URL.")
    unreachable = InputError(
        "no git repository answered there; it may be private, moved or offline.",
        "Check the URL and your access, or clone it yourself and add the folder.",
    )
    with fresh_repository(limits) as repository:
        if (listing := repository.run("ls-remote", "--", url)) is None:
            raise unreachable
        refs = _parse_refs(listing)
        _match_hash(repository, refs)
        chosen, path = _choose(refs, commit)
        # One commit is quickest, but a short id or a plain web server needs the whole history.
        if repository.run("fetch", "--no-tags", "--depth=1", "--", url, chosen) is not None:
            yield Revision(repository, chosen, path, url)
        elif repository.run("fetch", "--", url, "+refs/*:refs/fetched/*") is not None:
            yield Revision(repository, chosen, path)
        else:
            raise unreachable


def is_bare(path: Path) -> bool:
    return (path / "HEAD").is_file() and (path / "objects").is_dir() and (path / "refs").is_dir()


@contextlib.contextmanager
def open_local(path: Path, commit: str | None, limits: IntakeLimits) -> Iterator[Revision]:
    theirs = path if is_bare(path) else path / ".git"
    if not os.path.lexists(theirs):
        raise InputError("a commit was given, but it is not a git repository.", "Leave the commit out.")
    inner = [theirs / name for name in ("HEAD", "objects", "refs", "packed-refs", "reftable")]
    if not is_bare(theirs) or any(each.is_symlink() for each in inner) or (path / ".git").is_symlink():
        raise InputError("its .git is incomplete, or points somewhere else.", "Ask for a bundle or a zip.")
    refs = _read_refs(theirs, limits)
    chosen = _choose(refs, commit)
    with fresh_repository(limits) as repository:
        _match_hash(repository, refs)
        room = limits.scanned_size
        for name, file in _plain_files(theirs / "objects", limits):
            if _OBJECT.fullmatch(name):
                if (room := room - file.stat().st_size) < 0:
                    raise limits.exceeded("megabytes")
                copy = repository.folder / "objects" / name
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
        if (shallow := theirs / "shallow").is_file() and not shallow.is_symlink():
            # Where its history was cut.
            ends = re.findall(rf"{_ID}\n".encode(), read_start(shallow, 1 << 20))
            (repository.folder / "shallow").write_bytes(b"".join(ends))
        yield Revision(repository, *chosen)


def _plain_files(root: Path, limits: IntakeLimits) -> Iterator[tuple[str, Path]]:
    for count, (name, entry) in enumerate(walk(root)):
        if count >= limits.scanned_files:
            raise limits.exceeded("files")
        if entry.is_file(follow_symlinks=False):
            yield name, Path(entry)


def _read_refs(theirs: Path, limits: IntakeLimits) -> Refs:
    packed = theirs / "packed-refs"
    refs = _parse_refs(read_start(packed, LONGEST_OUTPUT)) if packed.is_file() else {}
    loose = {f"refs/{name}": file for name, file in _plain_files(theirs / "refs", limits)}
    values = {name: read_start(file, 1024) for name, file in (loose | {"HEAD": theirs / "HEAD"}).items()}
    values |= _read_tables(theirs / "reftable", limits)
    texts = {name: decode_name(value).strip() for name, value in values.items()}
    refs |= {name: text for name, text in texts.items() if re.fullmatch(_ID, text)}
    targets = {name: text.removeprefix("ref: ") for name, text in texts.items() if text.startswith("ref: ")}
    return refs | {name: refs[target] for name, target in targets.items() if target in refs}


def _read_tables(folder: Path, limits: IntakeLimits) -> dict[str, bytes]:
    """A later table overrides an earlier one."""
    if not folder.is_dir():
        return {}
    files = dict(_plain_files(folder, limits))
    try:
        names = dict.fromkeys(read_start(files["tables.list"], 1 << 20).decode().split())
        if sum(files[name].stat().st_size for name in names) > LONGEST_OUTPUT:
            raise limits.exceeded("megabytes")
        records = (record for name in names for record in read_reftable(files[name].read_bytes()))
        values = {decode_name(name): value for name, value in islice(records, limits.scanned_files)}
        if next(records, None):
            raise limits.exceeded("files")
    except (ValueError, LookupError):
        raise InputError(*_CORRUPT) from None
    return values
