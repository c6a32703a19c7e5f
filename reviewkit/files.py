"""Reading and writing files so that nothing is half written and no link is followed."""

import codecs
import contextlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from reviewkit.errors import InputError
from reviewkit.tables import unpacked

StrPath = str | os.PathLike[str]
Tree = dict[str, bytes]
"""Files by relative POSIX path."""

PARTIAL = ".partial-"
"""How the name of an unfinished file or folder starts. Readers skip these, and writers sweep them."""

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LITTER = {".git", ".DS_Store", "__MACOSX", "__pycache__", ".ipynb_checkpoints", "Thumbs.db", "desktop.ini"}


def is_litter(name: str) -> bool:
    """Whether tools leave a file or folder of this name behind unasked."""
    return name in _LITTER or name.startswith("._")


def bundled(name: str) -> Path:
    """The `fixtures` or `notebooks` folder: inside a wheel, or beside the package in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "bundled" / name if (package / "bundled").is_dir() else package.parent / name


def partial_path(path: Path) -> Path:
    """An unused name beside `path`, to build under and then rename."""
    return path.with_name(PARTIAL + secrets.token_hex(6))


@contextlib.contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """A `partial_path`. Whatever has not been renamed when the block ends is removed."""
    partial = partial_path(path)
    try:
        yield partial
    finally:
        remove(partial)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with partial_beside(path) as partial:
        with partial.open("xb") as file:
            file.write(to_bytes(content))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def to_bytes(content: str | bytes) -> bytes:
    return content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content


def encodable(text: str) -> str:
    """Text that can be saved as UTF-8: half of a surrogate pair is spelt out."""
    return to_bytes(text).decode()


def decode(data: bytes, errors: str = "replace") -> str:
    """Text as editors save it: UTF-8 or UTF-16, with or without a BOM, and with LF for CRLF."""
    wide = data.startswith(UTF16_MARKS)
    return data.decode("utf-16" if wide else "utf-8-sig", errors).replace("\r\n", "\n")


def guess_encoding(data: bytes) -> str:
    """The encoding of a file from a spreadsheet, which may save in the code page of any language."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True)
    return (guess["encoding"] or "utf-8").lower()


def table_text(data: bytes) -> str:
    """The text of a table's file, gzipped or not."""
    content = unpacked(data)
    return content.decode(guess_encoding(content), "replace")


def as_text(data: bytes) -> str | None:
    """The text of a file, or None for a binary one."""
    text = decode(data)
    return None if "\0" in text[:8192] else text


def printable(text: str) -> str:
    """Text that cannot steer a terminal or reorder a page: control characters are spelt out."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def read_start(path: Path, most: int) -> bytes:
    with path.open("rb") as file:
        return file.read(most)


def read_given(path: StrPath, most: int = -1) -> bytes:
    """The bytes of a file that a person named, or say why not."""
    try:
        return read_start(Path(path), most)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def read_text(path: Path) -> str:
    """Read a file that a person wrote, or say why not."""
    try:
        return decode(read_given(path), "strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}, is not UTF-8.", "Save the file as UTF-8.") from None


def walk(root: Path, skip: Callable[[str], bool] = is_litter) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but folders below `root`, by relative path. Links are listed, never followed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if skip(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    yield prefix + entry.name, entry


def read_tree(root: Path, skip: Callable[[str], bool] = is_litter) -> Tree:
    """The files below `root`, in path order. A link reads as the text of its target's name."""
    tree = {}
    for name, entry in walk(root, skip) if root.is_dir() else ():
        if entry.is_symlink():
            tree[name] = b"link to " + os.fsencode(Path(entry).readlink())
        elif entry.is_file():
            tree[name] = Path(entry).read_bytes()
    return dict(sorted(tree.items()))


def stays_inside(name: str) -> bool:
    """Whether a relative POSIX path names something below the folder that it starts from."""
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and "\0" not in name


def write_tree(root: Path, files: Mapping[str, str | bytes], frozen: bool = False) -> None:
    """Lay files over `root`. What is in the way is replaced, so no link is written through."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not stays_inside(name):
            raise InputError(f"The path {name!r} leaves its folder.", "Use a relative path without '..'.")
        *folders, leaf = PurePosixPath(name).parts
        parent = root
        for folder in folders:
            parent /= folder
            if parent.is_symlink() or not parent.is_dir():
                remove(parent)
                parent.mkdir()
        data = to_bytes(content)
        remove(parent / leaf)
        with (parent / leaf).open("wb") as file:
            file.write(data)
            if frozen:
                file.flush()
                os.fsync(file.fileno())
        if frozen:
            (parent / leaf).chmod(0o444)
        elif data.startswith(b"#!"):
            # Modes do not survive every archive, so they are derived from the bytes.
            (parent / leaf).chmod(0o755)


def remove(path: Path) -> None:
    """Delete a file, link or folder if it exists, whatever its permissions."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        _flatten(path)
        shutil.rmtree(path)


def _flatten(root: Path) -> None:
    """Unlock every folder and lift it to the top, since a path can be too deep to name."""
    root.chmod(0o700)
    pending = [root]
    while pending:
        for child in list(pending.pop().iterdir()):
            if child.is_dir() and not child.is_symlink():
                child.chmod(0o700)
                pending.append(child.rename(root / secrets.token_hex(8)))
