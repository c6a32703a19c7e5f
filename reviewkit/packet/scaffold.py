"""`packet new`: a copy of a packet, or a packet for one function."""

import json
import keyword
import re
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import StrPath, Tree, decode, partial_path, remove, stays_inside, to_bytes, write_tree
from reviewkit.graders.cases import Case, read_cases
from reviewkit.packet.manifest import Manifest
from reviewkit.packet.packet import Packet

_LANGUAGES = {".py": ("python", "3.11"), ".js": ("node", "20"), ".mjs": ("node", "20")}
_STUBS = {
    ".py": "def {function}(*args):\n    raise NotImplementedError\n",
    ".js": 'function {function}(...args) {{\n  throw new Error("not written yet");\n}}\n\n'
    "module.exports = {{ {function} }};\n",
    ".mjs": 'export function {function}(...args) {{\n  throw new Error("not written yet");\n}}\n',
}
_CHECKS = '''"""The checks. Each is called once for each of its cases, and passes unless a case fails."""

from pathlib import Path
from random import Random

from reviewkit import Case, Submission, read_cases


def draw(rng: Random) -> list[Case]:
    """Every cohort gets these cases. Use `rng` to add some that differ from one cohort to the next."""
    return read_cases(Path(__file__).with_name("cases.jsonl"))


def returns_expected(submission: Submission, case: Case) -> None:
    """The function returns the expected value for every case."""
    submission.expect(case)
'''


def fork_packet(folder: StrPath, source: StrPath | Packet) -> Packet:
    """Copy a packet, answers and all, under the new folder's name."""
    packet = Packet.find(source)
    files = packet.public_files | {f"sealed/{name}": data for name, data in packet.sealed_files.items()}
    renamed = f"name = {_quote(Path(folder).resolve().name)}"
    manifest = re.sub(r"(?m)^name\s*=.*$", lambda _: renamed, decode(files["packet.toml"]), count=1)
    return create_packet(Path(folder), files | {"packet.toml": manifest.encode()})


def new_packet(folder: StrPath, entry: str, cases: StrPath) -> Packet:
    """Make a packet that calls `FILE:FUNCTION` on a JSON Lines file of cases. Each check is worth a point."""
    file, _, function = entry.rpartition(":")
    suffix = Path(file).suffix
    if suffix not in _LANGUAGES or not stays_inside(file) or not function.replace("$", "_").isidentifier():
        raise InputError(
            f"The entry {entry!r} is not FILE:FUNCTION with a relative FILE that ends in .py, .js or .mjs.",
            "Write it like solution.py:solve.",
        )
    if suffix == ".py" and not (function.isidentifier() and not keyword.iskeyword(function)):
        raise InputError(f"No Python function can be named {function!r}.", "Choose another name.")
    file = Path(file).as_posix()
    rows = read_cases(cases)
    if not rows:
        raise InputError(f"{cases} has no cases.", 'Add lines like {"args": [1, 2], "expect": 3}.')
    name, checks = Path(folder).resolve().name, list(dict.fromkeys(row.check for row in rows))
    files = {
        "packet.toml": _manifest(name, file, function, checks),
        "prompt.md": _prompt(name, file, function, checks, [row for row in rows if row.public]),
        f"workspace/{file}": _STUBS[suffix].format(function=function),
        "sealed/checks.py": _CHECKS,
    }
    tree = {path: to_bytes(text) for path, text in files.items()}
    return create_packet(Path(folder), tree | {"sealed/cases.jsonl": Path(cases).read_bytes()})


def create_packet(folder: Path, files: Tree) -> Packet:
    """Write a packet's files to a new folder, whole or not at all."""
    folder = folder.resolve()
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} already exists.", "Choose a new folder.")
    partial = partial_path(folder)
    try:
        write_tree(partial, files)
        (partial / "sealed/solutions/reference").mkdir(parents=True, exist_ok=True)
        Manifest.load(partial / "packet.toml")
        partial.replace(folder)
    finally:
        remove(partial)
    return Packet(folder)


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _manifest(name: str, file: str, function: str, checks: list[str]) -> str:
    language, oldest = _LANGUAGES[Path(file).suffix]
    sections = [
        f"format = 1\nname = {_quote(name)}\npass_mark = {len(checks)}",
        f'[runtime]\nlanguage = "{language}"\nmin = "{oldest}"',
        f"[entry]\nfile = {_quote(file)}\nfunction = {_quote(function)}",
        *(f'[[check]]\nid = {_quote(check)}\npoints = 1\nfunction = "returns_expected"' for check in checks),
    ]
    return "\n\n".join(sections) + "\n"


def _prompt(name: str, file: str, function: str, checks: list[str], public: list[Case]) -> str:
    def call(case: Case) -> str:
        arguments = ", ".join(json.dumps(each, ensure_ascii=False) for each in case.args or ())
        return f"    {function}({arguments})  ->  {json.dumps(case.expect, ensure_ascii=False)}"

    sections = [
        f"# {name}",
        f"Write the function `{function}` in `{file}`, and send back this folder. "
        "Its arguments and its result are JSON values.",
        *(["## Examples", "\n".join(map(call, public))] if public else []),
        "## Rubric",
        "Each check is worth one point, and passes only if all of its cases do. Some cases are hidden.",
        "\n".join(f"- `{check}`" for check in checks),
    ]
    return "\n\n".join(sections) + "\n"
