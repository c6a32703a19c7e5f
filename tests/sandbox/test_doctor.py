"""Finding a sandbox, and saying what is wrong with a machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli, command

import reviewkit as rk
from reviewkit.pins import find_program
from reviewkit.sandbox.scratch import scratch_folder, sweep


@pytest.mark.parametrize("python", ["/nonexistent/python", "/bin/true", "/bin/cat"])
def test_a_wrong_python_is_one_finding_among_the_rest(python, monkeypatch):
    monkeypatch.setenv("REVIEWKIT_PYTHON", python)
    findings = {each.part: each for each in rk.doctor()}
    assert [part for part, each in findings.items() if not each.works] == ["python", "grading"]
    assert "REVIEWKIT_PYTHON" in findings["python"].detail
    assert "bubblewrap" in cli("doctor", code=1).stdout


def test_without_linux_it_says_what_still_works(monkeypatch):
    doctor = rk.doctor
    monkeypatch.setattr(sys, "platform", "darwin")
    *others, grading = doctor()
    assert [each.part for each in others] == ["python", "node", "git"]
    assert not grading.works
    assert "all manual" in grading.detail


def test_an_old_system_bubblewrap_does_not_hide_one_that_works(tmp_path):
    bwrap = find_program("bwrap")
    old = "#!/bin/sh\necho 'bwrap: Unknown option --disable-userns' >&2\nexit 1"
    rk.write_tree(tmp_path, {"old/bwrap": old, "new/bwrap": f'#!/bin/sh\nexec {tmp_path}/real "$@"'})
    (tmp_path / "real").write_bytes(bwrap.read_bytes())
    (tmp_path / "real").chmod(0o755)
    argv = command("doctor")
    if Path("/usr/bin/bwrap").exists():
        argv = [bwrap, "--dev-bind", "/", "/", "--ro-bind", tmp_path / "old/bwrap", "/usr/bin/bwrap", *argv]
    path = os.pathsep.join([str(tmp_path / "old"), str(tmp_path / "new"), os.environ["PATH"]])
    said = subprocess.run(argv, env=os.environ | {"PATH": path}, capture_output=True, text=True).stdout
    assert "will use bubblewrap" in said


def test_only_the_scratch_folders_of_dead_graders_are_swept():
    leave = "import os\nfrom reviewkit.sandbox.scratch import scratch_folder\n"
    leave += "with scratch_folder() as path: print(path, end='', flush=True); os._exit(0)"
    left = subprocess.run([sys.executable, "-c", leave], capture_output=True, text=True, check=True).stdout
    with scratch_folder() as ours:
        namespace, pid, started, rest = ours.name.split("-")
        namesake = ours.with_name(f"{namespace}-{pid}-{int(started) - 1}-{rest}")
        namesake.mkdir()
        sweep()
        assert [Path(each).exists() for each in (ours, namesake, left)] == [True, False, False]
