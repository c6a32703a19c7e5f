"""Reading one commit from a bundle, a local repository or a URL.

A candidate's `.git` is their code, so git never runs in it. Its objects are brought into a fresh bare
repository, and blobs are read from there with no checkout: no hook, filter or setting of theirs applies.
"""

import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import walk
from reviewkit.intake.archives import read_start
from reviewkit.intake.members import IntakeLimits, Member, decode_name
from reviewkit.pins import find_program

TIMEOUT_SECONDS = 120

Refs = dict[str, str]
"""Object ids by full ref name."""

_PROTOCOLS = ("https", "http", "ssh", "git")
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=30",
)
_OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/[\w-]+\.(?:pack|idx)")
_LONGEST_OUTPUT = 64 * 2**20


class _Repository:
    """An empty bare repository in `folder`, and the only place where git is run."""

    def __init__(self, folder: Path, limits: IntakeLimits) -> None:
        program = find_program("git")
        if not program:
            raise InputError("git is not installed.", "Install git, or add a zip or a folder.")
        self.folder = folder
        self.limits = limits
        self.deadline = time.monotonic() + TIMEOUT_SECONDS
        self.refusal: InputError | None = None
        self.command = [str(program), *(word for setting in _SETTINGS for word in ("-c", setting))]
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GIT_", "SSH_ASKPASS")) or name == "GIT_SSL_CAINFO"
        }
        self.environment = inherited | {
            "GIT_DIR": str(folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": ":".join(_PROTOCOLS),
            "GIT_ALLOC_LIMIT": str(limits.scanned_size + _LONGEST_OUTPUT),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_SSH_COMMAND": "ssh -o BatchMode=yes -o ConnectTimeout=30",
        }
        if self.run("init", "--bare", "--template=") is None:
            raise InputError("git cannot make a temporary repository.", "Check git and the free disk space.")

    @contextlib.contextmanager
    def start(self, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
        """Run git, and stop it if it takes too long or fills the disk."""
        finished = threading.Event()
        process = subprocess.Popen(
            [*self.command, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # It can quote credentials, and whatever a server says.
            start_new_session=True,
        )

        def watch() -> None:
            while not finished.wait(0.2) and not self.refusal:
                self.refusal = self._overrun()
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

        watcher = threading.Thread(target=watch, daemon=True)
        with process:
            watcher.start()
            try:
                yield process
            finally:
                finished.set()
                watcher.join()
                if self.refusal:
                    raise self.refusal

    def _overrun(self) -> InputError | None:
        if time.monotonic() > self.deadline:
            return InputError(f"git took over {TIMEOUT_SECONDS} seconds.", "Try again, or ask for a zip.")
        with contextlib.suppress(FileNotFoundError):  # git renames files as it works.
            if sum(entry.stat().st_size for _, entry in walk(self.folder)) > self.limits.scanned_size:
                return self.limits.exceeded("megabytes")
        return None

    def run(self, *arguments: str) -> bytes | None:
        """What git printed, or None if it failed."""
        with self.start(*arguments) as process:
            assert process.stdout
            output = process.stdout.read(_LONGEST_OUTPUT)
            if len(output) == _LONGEST_OUTPUT:
                raise self.limits.exceeded("files")
            return None if process.wait() else output

    @contextlib.contextmanager
    def members(self, commit: str) -> Iterator[Iterator[Member]]:
        """The files of a commit, given in hex."""
        listing = self.run("ls-tree", "-r", "-l", "-z", f"{commit}^{{commit}}")
        if listing is None:
            raise InputError(f"the commit {commit} is missing or corrupt.", "Check it, or ask for a zip.")
        with self.start("cat-file", "--batch") as process:
            yield _list_blobs(listing, process)


def _list_blobs(listing: bytes, cat_file: "subprocess.Popen[bytes]") -> Iterator[Member]:
    corrupt = InputError("the repository is corrupt or incomplete.", "Ask for a zip or a bundle.")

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


@contextlib.contextmanager
def _fresh_repository(limits: IntakeLimits) -> Iterator[_Repository]:
    if not Path("/proc/self").exists():
        raise InputError("reading git history needs Linux.", "Add a zip or a checked-out folder.")
    from reviewkit.sandbox.scratch import scratch_folder

    with scratch_folder() as folder:
        yield _Repository(folder, limits)


def _parse_refs(text: bytes) -> Refs:
    pairs = re.findall(rb"(?m)^([0-9a-f]{40})[ \t](\S+)", text)
    return {decode_name(name): target.decode() for target, name in pairs}


def _choose(refs: Refs, commit: str | None) -> str:
    """The commit to read, in hex, so that no text from outside reaches git as a revision or an option."""
    if commit:
        # A full id comes first, or a branch named after it could stand in for it.
        if re.fullmatch(r"[0-9a-fA-F]{40}", commit):
            return commit.lower()
        for prefix in ("", "refs/tags/", "refs/heads/", "refs/remotes/", "refs/remotes/origin/"):
            if prefix + commit in refs:
                return refs[prefix + commit]
        if re.fullmatch(r"[0-9a-fA-F]{4,40}", commit):
            return commit.lower()
        raise InputError(f"it has no branch, tag or commit {commit!r}.", "Check the spelling.")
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
def open_bundle(path: Path, commit: str | None, limits: IntakeLimits) -> Iterator[Iterator[Member]]:
    if path.stat().st_size > limits.scanned_size:
        raise limits.exceeded("megabytes")
    with _fresh_repository(limits) as repository:
        refs = repository.run("bundle", "unbundle", str(path.absolute()))
        if refs is None:
            raise InputError(
                "the bundle is corrupt, or lacks its earlier commits.",
                "Ask for one made with `git bundle create FILE --all`.",
            )
        with repository.members(_choose(_parse_refs(refs), commit)) as members:
            yield members


@contextlib.contextmanager
def open_url(url: str, commit: str | None, limits: IntakeLimits) -> Iterator[Iterator[Member]]:
    scheme, separator, _ = url.partition("://")
    if url.startswith("-") or (separator and scheme not in _PROTOCOLS):
        raise InputError("this kind of URL is not supported.", "Use an https, http, ssh, git or file URL.")
    unreachable = InputError(
        "no git repository answered there; it may be private, moved or offline.",
        "Check the URL and your access, or clone it yourself and add the folder.",
    )
    with _fresh_repository(limits) as repository:
        refs = repository.run("ls-remote", "--", url)
        if refs is None:
            raise unreachable
        chosen = _choose(_parse_refs(refs), commit)
        # One commit is quickest, but a short id or a plain web server needs the whole history.
        if (
            repository.run("fetch", "--no-tags", "--depth=1", "--", url, chosen) is None
            and repository.run("fetch", "--", url, "+refs/*:refs/fetched/*") is None
        ):
            raise unreachable
        with repository.members(chosen) as members:
            yield members


def is_bare(path: Path) -> bool:
    return (path / "HEAD").is_file() and (path / "objects").is_dir() and (path / "refs").is_dir()


@contextlib.contextmanager
def open_local(path: Path, commit: str | None, limits: IntakeLimits) -> Iterator[Iterator[Member]]:
    theirs = path if is_bare(path) else path / ".git"
    if not os.path.lexists(theirs):
        raise InputError("a commit was given, but it is not a git repository.", "Leave the commit out.")
    inner = [theirs / name for name in ("HEAD", "objects", "refs", "packed-refs")]
    if not is_bare(theirs) or any(each.is_symlink() for each in inner) or (path / ".git").is_symlink():
        raise InputError("its .git is incomplete, or points somewhere else.", "Ask for a bundle or a zip.")
    chosen = _choose(_read_refs(theirs, limits), commit)
    with _fresh_repository(limits) as repository:
        room = limits.scanned_size
        for name, file in _plain_files(theirs / "objects", limits):
            if _OBJECT.fullmatch(name):
                if (room := room - file.stat().st_size) < 0:
                    raise limits.exceeded("megabytes")
                copy = repository.folder / "objects" / name
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
        with repository.members(chosen) as members:
            yield members


def _plain_files(root: Path, limits: IntakeLimits) -> Iterator[tuple[str, Path]]:
    for count, (name, entry) in enumerate(walk(root)):
        if count >= limits.scanned_files:
            raise limits.exceeded("files")
        if entry.is_file(follow_symlinks=False):
            yield name, Path(entry)


def _read_refs(theirs: Path, limits: IntakeLimits) -> Refs:
    packed = theirs / "packed-refs"
    refs = _parse_refs(read_start(packed, _LONGEST_OUTPUT)) if packed.is_file() else {}
    loose = {f"refs/{name}": file for name, file in _plain_files(theirs / "refs", limits)}
    for name, file in (loose | {"HEAD": theirs / "HEAD"}).items():
        value = decode_name(read_start(file, 1024)).strip()
        if re.fullmatch(r"[0-9a-f]{40}", value):
            refs[name] = value
        elif target := refs.get(value.removeprefix("ref: ")):
            refs[name] = target
    return refs
