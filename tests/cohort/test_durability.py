"""Kills, full disks and company."""

import os
import shutil
import signal
import subprocess
import sys
import time
from random import Random

import pytest
from helpers import RIGHT, SOLUTIONS, cli, command, ids, new_cohort, processes_with, rows, wait_until, write

import reviewkit as rk

MANY = SOLUTIONS | {f"more-{n}": {"solution.py": RIGHT + "#" * n} for n in range(1, 20)}


def start(*words, **options):
    return subprocess.Popen(
        command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("c-*.json")}


def test_grade_killed_at_many_moments_ends_as_an_undisturbed_run_does(tmp_path):
    cohort, chance = new_cohort(tmp_path, MANY), Random(5)
    undisturbed = shutil.copytree(cohort, tmp_path / "undisturbed")
    rk.grade(undisturbed)
    (scratch := tmp_path / "scratch").mkdir()
    env = {"TMPDIR": str(scratch)}
    for round_ in range(12):
        finished = stamps(cohort / "results")
        with start("grade", cohort, env=os.environ | env, start_new_session=True) as grading:
            if round_ > 1:
                wait_until(
                    lambda: grading.poll() is not None or any((cohort / "sealed").glob(".partial-*/*"))
                )
            time.sleep(chance.uniform(0, 0.3))
            # Ctrl-C reaches the whole group, and a kill reaches only the first process.
            if grading.poll() is None:
                os.killpg(grading.pid, signal.SIGINT) if round_ % 4 == 3 else grading.kill()
            grading.wait(60)
        wait_until(lambda: not processes_with(str(cohort)))
        assert len(rows(cohort)) == len(MANY)
        assert finished.items() <= stamps(cohort / "results").items()
    cli("grade", cohort, env=env)
    assert rk.read_tree(cohort / "results") == rk.read_tree(undisturbed / "results")
    assert rk.verify(cohort).problems == []
    assert [*cohort.rglob(".partial-*"), *scratch.glob("*/*"), *processes_with(str(scratch))] == []


DIE_AT_RENAME = """
import os, sys
from reviewkit.cli import main
left = int(sys.argv.pop(1))
def count(event, args):
    global left
    if event == "os.rename" and "pycache" not in str(args[0]) and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(count)
main()
"""


def killed_at(rename, *words):
    """Run a command, and end it without any clean-up just before its nth rename."""
    argv = [sys.executable, "-c", DIE_AT_RENAME, str(rename), *map(str, words)]
    return subprocess.run(argv, capture_output=True).returncode == 9


@pytest.mark.parametrize("rename", range(3))
def test_add_killed_at_each_step_is_finished_by_running_it_again(graded, tmp_path, rename):
    source = write(tmp_path / "late", SOLUTIONS["right"])
    assert killed_at(rename, "add", graded, source)
    assert rows(graded).keys() == SOLUTIONS.keys()
    rk.add(graded, source)
    assert rows(graded).keys() - SOLUTIONS.keys() == {"late"}
    assert rk.verify(graded).problems == []
    assert list(graded.rglob(".partial-*")) == []


def test_a_killed_mark_is_all_or_nothing(graded):
    assert killed_at(0, "mark", graded, ids(graded)["right"], "style", 3, "--by", "Reviewer A")
    assert rows(graded)["right"]["reviews"] == []
    assert rk.verify(graded).problems == []


def test_an_adoption_killed_midway_is_finished_by_the_next_command(graded, tmp_path):
    corrected = rk.fork_packet(tmp_path / "corrected", rk.Cohort(graded).packet)
    for rename in range(100):
        copy = shutil.copytree(graded, tmp_path / str(rename))
        assert killed_at(
            rename + 3, "adopt", copy, corrected.path, "--by", "Lead", "--reason", "Renamed", "--yes"
        )
        if (copy / "sealed/next").exists() and not (copy / "sealed/next/packet").exists():
            break
    assert rk.grade(copy).problems == []
    assert rk.Cohort(copy).settings.packet == "corrected"
    assert rows(copy)["right"]["score"] == 7


def test_a_full_disk_loses_nothing(tmp_path):
    cohort = new_cohort(tmp_path)
    # A file size limit fails writes as a full disk does, and needs no file system of its own.
    done = subprocess.run(
        ["prlimit", "--fsize=9000:unlimited", *command("grade", cohort)], capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Free some space" in done.stderr
    assert {row["verdict"] for row in rows(cohort).values()} == {"ungraded"}
    cli("grade", cohort)
    assert rows(cohort)["right"]["score"] == 7


def test_two_graders_and_several_reviewers_at_once(tmp_path):
    cohort = new_cohort(tmp_path)
    candidate = ids(cohort)["right"]
    running = [start("grade", cohort), start("grade", cohort)]
    running += [start("mark", cohort, candidate, "style", 3, "--by", f"Reviewer {name}") for name in "ABCD"]
    said = [process.communicate(timeout=200)[1] for process in running]
    assert [process.returncode for process in running] == [0] * 6
    assert sum("5/5" in each for each in said) == 1
    assert (rows(cohort)["right"]["score"], len(rows(cohort)["right"]["reviews"])) == (10, 4)
