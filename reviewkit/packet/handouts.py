"""Writing what candidates are sent."""

import zipfile
from io import BytesIO
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import Tree, read_tree, write_atomic, write_tree


def write_handout(files: Tree, out: Path) -> None:
    """Write a hand-out as a folder or a zip. Nothing that is already there and different is overwritten."""
    as_zip = out.suffix.lower() == ".zip"
    archive = BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, data in sorted(files.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            zipped.writestr(member, data, zipfile.ZIP_DEFLATED)
    if as_zip:
        taken = out.exists() and not (out.is_file() and out.read_bytes() == archive.getvalue())
    else:
        taken = out.is_file() or not read_tree(out).items() <= files.items()
    if taken:
        raise InputError(
            f"{out} already exists, and holds something else.", "Choose a new name, or remove it."
        )
    if as_zip:
        write_atomic(out, archive.getvalue())
    else:
        write_tree(out, files)
