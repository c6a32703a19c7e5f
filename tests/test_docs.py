"""The manual's `sh` blocks run, and its links and names lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import cli, new_cohort, write

import reviewkit as rk
from reviewkit.cli import app

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(page, language="sh"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


def reference(name):
    packet = rk.Packet.find(name)
    return packet.solution("reference", packet.runtime().major)


@pytest.fixture(scope="module")
def spring(tmp_path_factory):
    solutions = {"first": reference("swap-safe-runner")}
    return new_cohort(tmp_path_factory.mktemp("docs"), solutions, packet="swap-safe-runner", grade=True)


SLOW_PAGES = dict.fromkeys(["cohort.md", "agents.md"], pytest.mark.slow)


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=SLOW_PAGES.get(page.name, ())) for page in PAGES if blocks(page)],
)
def test_the_commands_run(page, spring, tmp_path):
    if started := re.search(r"init spring --packet (\S+)", "".join(blocks(page))):
        write(tmp_path / "inbox/first", reference(started[1]))
        write(tmp_path, {"roster.csv": "name,path\nfirst,inbox/first\n"})
    else:
        for name in ("spring", "autumn"):
            shutil.copytree(spring, tmp_path / name)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for block in blocks(page):
        if "ID" not in env and (tmp_path / "spring").exists():
            cohort = rk.Cohort(tmp_path / "spring")
            if cohort.ids():
                env |= {"ID": cohort.ids()[0], "CASE": cohort.settings.checks["scope-fence"].hidden[0]}
        done = subprocess.run(["bash", "-ec", block], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, block + done.stdout + done.stderr


def test_the_example_check_passes_a_right_program_and_fails_a_wrong_one(tmp_path):
    manifest = 'name = "a"\npass_mark = 1\nruntime.language = "python"\nentry.file = "greet.py"\n'
    manifest += 'check = [{ id = "greets", points = 1 }]'
    checks = blocks(PROJECT / "docs/writing-a-packet.md", "python")[0]
    packet = write(tmp_path, {"packet.toml": manifest, "prompt.md": "Greet.", "sealed/checks.py": checks})
    right = b"import os, urllib.request as u; print(u.urlopen(os.environ['URL']).read())"
    assert rk.try_solution(packet, {"greet.py": right}).statuses == {"greets": "pass"}
    assert rk.try_solution(packet, {"greet.py": b"print('world')"}).statuses == {"greets": "fail"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_reference_has_every_command_and_every_public_name():
    page = (PROJECT / "docs/reference.md").read_text()
    commands = re.findall(r"(?m)^  (\w+)  ", cli("--help").stdout)
    assert sorted(commands) == sorted(typer.main.get_command(app).commands)
    assert [each for each in commands if f"`{each} " not in page and f"`{each}`" not in page] == []
    assert [name for name in rk.__all__ if not re.search(rf"`{name}[`(]", page)] == []


@pytest.mark.parametrize("path", sorted(PROJECT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_stored_without_outputs(path):
    cells = json.loads(path.read_text())["cells"]
    assert {"code", "markdown"} == {cell["cell_type"] for cell in cells}
    assert not any(cell.get("outputs") for cell in cells)
