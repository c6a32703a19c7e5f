"""Running scripts as they ran for their authors, whose machines differ from this one."""

import codecs
import posixpath
import re
from collections.abc import Mapping, Sequence

from reviewkit.files import to_bytes
from reviewkit.sandbox.folder import Folder

_SHELL = re.compile(rb"#!.*\b(?:ba|da|k|z)?sh\b")
_BASH = re.compile(rb"#!.*\bbash\b")


def mend_scripts(folder: Folder, files: Mapping[str, str | bytes]) -> None:
    """Undo what Windows and archives do to the scripts among `files`, in a folder that was just made."""
    for name, content in files.items():
        data = to_bytes(content).removeprefix(codecs.BOM_UTF8)
        if name.endswith((".sh", ".bash")) or _SHELL.match(data):
            data = data.replace(b"\r\n", b"\n")
        elif data.startswith(b"#!"):
            data = re.sub(rb"\A(.*)\r\n", rb"\1\n", data)
        else:
            continue
        path = folder.root / "work" / name
        if path.is_file():  # Another file's folder may have taken its place.
            path.write_bytes(data)
            path.chmod(0o755)


def with_its_shell(argv: Sequence[str], folder: Folder, cwd: str) -> Sequence[str]:
    """`sh FILE` runs bash if the file asks for it. On macOS and Fedora that is what `sh` is."""
    if len(argv) < 2 or argv[0] != "sh":
        return argv
    script = folder.read(posixpath.normpath(posixpath.join(cwd, argv[1])))
    return ["bash", *argv[1:]] if _BASH.match(script or b"") else argv
