"""`packet new`: a copy of a packet, and what its four forms have in common."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reviewkit.errors import InputError
from reviewkit.files import StrPath, Tree, decode, partial_beside, to_bytes, write_tree
from reviewkit.packet.manifest import Manifest
from reviewkit.packet.packet import REFERENCE, Packet

_PARTS = "self_check_parts"


def fork_packet(folder: StrPath, source: StrPath | Packet) -> Packet:
    """Copy a packet, answers and all, under the new folder's name."""
    packet = Packet.find(source)
    files = packet.public_files | {f"sealed/{name}": data for name, data in packet.sealed_files.items()}
    renamed = f"name = {_toml(Path(folder).resolve().name)}"
    manifest = re.sub(r"(?m)^name\s*=.*$", lambda _: renamed, decode(files["packet.toml"]), count=1)
    return create_packet(Path(folder), files | {"packet.toml": manifest.encode()})


def scaffold(
    folder: StrPath, manifest: Mapping[str, Any], prompt: Sequence[str], files: Mapping[str, str | bytes]
) -> Packet:
    """Make a packet from its manifest's keys, its prompt's paragraphs and its other files."""
    name = Path(folder).resolve().name
    own = {
        "packet.toml": _manifest_text({"format": Manifest.NEWEST_FORMAT, "name": name, **manifest}),
        "prompt.md": "\n\n".join([f"# {name}", *prompt]) + "\n",
    }
    return create_packet(Path(folder), {path: to_bytes(text) for path, text in {**own, **files}.items()})


def grading_note(self_check: str) -> dict[str, str]:
    """The hand-out's GRADING.md. It is kept apart from the prompt, which the author will write anew."""
    sections = [
        "# How your work is graded",
        "## Self-check",
        self_check,
        "## What we install and run",
        "@INSTALLED@",
    ]
    return {"workspace/GRADING.md": "\n\n".join(sections) + "\n"}


def template(name: str, **values: str | None) -> str:
    """A file of templates/, with each string `"@NAME@"` replaced by a value."""
    text = (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8")
    literals = {key.upper(): "None" if value is None else _toml(value) for key, value in values.items()}
    return re.sub(r'"@([A-Z]+)@"', lambda match: literals[match[1]], text)


def self_check_files(name: str, script: str) -> dict[str, str | bytes]:
    """A self-check, with copies of the grader's modules that it imports, so that the two cannot differ."""
    graders = Path(__file__).parents[1] / "graders"
    script = re.sub(r"(?m)^from reviewkit\.graders\.(?:scripts\.)?", f"from {_PARTS}.", script)
    parts = re.findall(rf"{_PARTS}[./](\w+)(\.cjs)?", script)
    sources = (next(graders.rglob(stem + (suffix or ".py"))) for stem, suffix in parts)
    copies = {f"workspace/{_PARTS}/{source.name}": source.read_bytes() for source in sources}
    return {f"workspace/{name}": script, **copies}


def create_packet(folder: Path, files: Tree) -> Packet:
    """Write a packet's files to a new folder, whole or not at all."""
    folder = folder.resolve()
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} already exists.", "Choose a new folder.")
    with partial_beside(folder) as partial:
        write_tree(partial, files)
        if Manifest.parse(Manifest.read(partial / "packet.toml"), "The new packet.toml").runs_code:
            (partial / "sealed/solutions" / REFERENCE).mkdir(parents=True, exist_ok=True)
        partial.replace(folder)
    return Packet(folder)


def _manifest_text(manifest: Mapping[str, Any]) -> str:
    """Laid out for a person to edit, with a [[check]] table for each check. Empty values are left out."""

    def pairs(table: Mapping[str, Any]) -> str:
        return "".join(
            f"{key} = {_toml(value)}\n" for key, value in table.items() if value not in (None, "", [])
        )

    top = dict(manifest)
    tables = [f"[{name}]\n{pairs(top.pop(name))}" for name in ("runtime", "entry") if name in top]
    tables += [f"[[check]]\n{pairs(check)}" for check in top.pop("check")]
    return "\n".join([pairs(top), *tables])


def _toml(value: object) -> str:
    """One value on one line. A string is then also a literal of Python and of JavaScript."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
