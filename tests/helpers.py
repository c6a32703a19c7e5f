"""A small, quick packet, and ways to drive reviewkit as its users do."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path

import nbformat

import reviewkit as rk
from reviewkit.cli import run

MANIFEST = """
name = "shout"
pass_mark = 7

[runtime]
language = "python"

[entry]
file = "solution.py"
function = "shout"

[limits]
row_seconds = 3
run_seconds = 6

[[check]]
id = "examples"
points = 2

[[check]]
id = "upper-case"
points = 4

[[check]]
id = "keeps-digits"
points = 1
gate = true

[[check]]
id = "style"
points = 3
manual = true
claim = "The code is easy to read."
scale = { 0 = "Hard to follow", 2 = "Readable", 3 = "A pleasure" }

[[lead]]
pattern = "TODO"
message = "Unfinished work."
"""

CHECKS = '''
from reviewkit import Case, marker


def examples(submission, case):
    """The examples are right."""
    submission.expect(case)


def upper_case(submission, case):
    """Any text comes back in upper case."""
    submission.expect(case, "A text was not upper-cased.")


def keeps_digits(submission, case):
    """Digits are left alone."""
    submission.expect(case)


def draw(rng):
    yield Case(check="examples", args=["hi"], expect="HI", public=True, label="a greeting")
    for text in (marker(rng), f"{marker(rng)} é", 'a hidden <row> & "its" quotes, é\\nand a line'):
        yield Case(check="upper-case", args=[text], expect=text.upper())
    for digits in (str(rng.randrange(1000)), "007"):
        yield Case(check="keeps-digits", args=[digits], expect=digits)
'''

FIXED_HIDDEN_INPUT = 'a hidden <row> & "its" quotes, é\nand a line'
RIGHT = "def shout(text):\n    return text.upper()\n"
SOLUTIONS = {
    "right": {"solution.py": RIGHT},  # advance, 7 and 3 pending
    "ascii-only": {
        "solution.py": "def shout(text):\n    return text.encode().upper().decode()  # TODO\n"
    },  # 3
    "drops-digits": {"solution.py": "def shout(text):\n    return '' if text.isdigit() else text.upper()\n"},
    "short-fails": {
        "solution.py": "def shout(text):\n    return text if text == 'hi' else text.upper()\n"
    },  # 5
    "no-entry": {"src/Solution.py": RIGHT, "README.md": "See src.\n"},
}


def write(folder, files):
    rk.write_tree(Path(folder), files)
    return Path(folder)


def new_packet(folder, manifest=MANIFEST, checks=CHECKS, **files):
    own = {
        "packet.toml": manifest,
        "prompt.md": "Write shout.\n",
        "workspace/solution.py": "def shout(text):\n    raise NotImplementedError\n",
        "sealed/checks.py": checks,
        "sealed/solutions/reference/solution.py": RIGHT,
    }
    return write(folder, own | files)


def new_cohort(root, solutions=SOLUTIONS, *, grade=False, name="spring", packet=None, **options):
    cohort = rk.init(root / name, packet or new_packet(root / "packet"), **options).path
    intake = rk.add(cohort, [write(root / "inbox" / who, files) for who, files in solutions.items()])
    assert intake.refused == []
    if grade:
        assert rk.grade(cohort).problems == []
    return cohort


def command(*words):
    return [sys.executable, "-m", "reviewkit", *map(str, words)]


def cli(*words, code=0, env=None, cwd=None, process=False):
    """Run a command in this process, which is quicker, unless the process or its environment is the point."""
    if process or env or cwd:
        options = {"env": os.environ | (env or {}), "cwd": cwd, "timeout": 300}
        done = subprocess.run(command(*words), capture_output=True, encoding="utf-8", **options)
    else:
        out, err = (
            io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True) for _ in "12"
        )
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            exit_code = run([*map(str, words)])
        streams = (each.buffer.getvalue().decode().replace("\r\n", "\n") for each in (out, err))
        done = subprocess.CompletedProcess(words, exit_code, *streams)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def rows(cohort):
    """The export, by name."""
    return {row["name"]: row for row in json.loads(rk.export(cohort, names=True))}


def ids(cohort):
    return {name: candidate for candidate, name in rk.Cohort(cohort).names().items()}


def statuses(row):
    return {check["id"]: check["status"] for check in row["checks"]}


def markers(cohort):
    found = set(rk.find_markers((Path(cohort) / "sealed/cases.jsonl").read_text()))
    public = set(rk.find_markers((Path(cohort) / "public-cases.jsonl").read_text()))
    assert found - public
    return found - public


def published(cohort):
    """Every generated file outside sealed/, as text."""
    files = rk.read_tree(Path(cohort))
    skipped = ("sealed/", "submissions/", "templates/")
    return {
        name: data.decode("utf-8", "replace") for name, data in files.items() if not name.startswith(skipped)
    }


def add_cell(cohort, source, notebook="grade_candidate", at=None, markdown=False):
    path = Path(cohort) / "templates" / f"{notebook}.ipynb"
    template = nbformat.read(path, as_version=4)
    cell = (nbformat.v4.new_markdown_cell if markdown else nbformat.v4.new_code_cell)(source)
    template.cells.insert(len(template.cells) if at is None else at, cell)
    nbformat.write(template, path)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def processes_with(text):
    """The command lines of living processes that hold `text`."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text.encode() in (line := path.read_bytes()):
                found.append(line)
    return found


def pdf(*pages, rotate=0):
    """Each page is its lines, in a font of fixed width. A line of None is a picture."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b""]
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>>>>>"
    for lines in pages:
        drawn = "\n".join(
            "q 200 0 0 99 9 9 cm BI/W 1/H 1/BPC 8/CS/G/F/AHx ID 40> EI Q"
            if line is None
            else f"BT/F 12 Tf 20 {280 - 20 * place} Td({line})Tj ET"
            for place, line in enumerate(lines)
        )
        packed = zlib.compress(drawn.encode("cp1252"))
        objects.append(b"<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream" % (len(packed), packed))
        page = f"/Parent 2 0 R/MediaBox[0 0 400 300]/Rotate {rotate}/Contents {len(objects)} 0 R"
        objects.append(f"<</Type/Page{page}/Resources{font}>>".encode())
    kids = " ".join(f"{number} 0 R" for number in range(4, len(objects) + 1, 2))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode()
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, start=1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF\n"
