"""Wheels that reviewkit makes itself, to tell pip of a package whose code is somewhere else."""

import io
import zipfile
from collections.abc import Mapping

from packaging.utils import canonicalize_name
from packaging.version import Version

OWN = "reviewkit: the submission's own project"
SHARED = "reviewkit: installed for the whole packet"


def make_wheel(
    name: str, version: str, summary: str, headers: str, files: Mapping[str, str]
) -> tuple[str, bytes]:
    """Its file name and its bytes. `{info}` in a name of `files` is the folder of metadata."""
    stem = f"{canonicalize_name(name, validate=True).replace('-', '_')}-{Version(version)}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {summary}\n{headers}"
    contents = {
        **files,
        "{info}/METADATA": metadata,
        "{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "{info}/RECORD": "",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path.format(info=f"{stem}.dist-info")), text)
    return f"{stem}-py3-none-any.whl", packed.getvalue()
