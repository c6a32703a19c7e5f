"""Cohorts of packets with a setup, a build, tools, dependencies, a metric, kinds, or no code at all."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import CHECKS, MANIFEST, RIGHT, SOLUTIONS, cli, ids, new_cohort, new_packet, rows, write

import reviewkit as rk

WHO = ("--by", "Lead", "--reason", "A new compiler")


def format_2(manifest=MANIFEST, runtime="", entry=""):
    manifest = manifest.replace("[runtime]\n", f"[runtime]\n{runtime}\n")
    return "format = 2\n" + manifest.replace("[entry]\n", f"[entry]\n{entry}\n")


def without_sealed(cohort, to):
    return shutil.copytree(cohort, to, ignore=shutil.ignore_patterns("sealed"))


def prepared_cohort(tmp_path, content):
    checks = CHECKS + f"\n\ndef setup(folder):\n    (folder / 'table.txt').write_text({content})\n"
    packet = new_packet(tmp_path / "packet", checks=checks)
    return new_cohort(
        tmp_path, {"one": {"solution.py": "open('table.txt')\n" + RIGHT}}, packet=packet, grade=True
    )


def test_what_setup_makes_reaches_the_try_box_and_a_copy_or_the_copy_says_so(tmp_path):
    cohort = prepared_cohort(tmp_path, "'a table'")
    candidate, copy = ids(cohort)["one"], without_sealed(cohort, tmp_path / "copy")
    assert ['"A"' in rk.try_input(each, candidate, '["a"]') for each in (cohort, copy)] == [True, True]
    assert "run again" in repr(rk.Grading(copy, candidate).run_public())

    shutil.rmtree(copy / "prepared")  # As in a cohort from before they were stored.
    shown = repr(rk.Grading(copy, candidate).run_public())
    assert ("stored outcomes" in shown, "1 of 1" in shown) == (True, True)
    with pytest.raises(rk.ReviewkitError, match="cannot run the code"):
        rk.try_input(copy, candidate, '["a"]')


def test_a_prepared_file_with_a_hidden_value_stays_sealed(tmp_path):
    cohort = prepared_cohort(tmp_path, repr('a hidden <row> & "its" quotes, é\nand a line'))
    assert "table.txt" not in "".join(path.read_text() for path in cohort.glob("prepared/*"))
    with pytest.raises(rk.ReviewkitError, match="only sealed/ may hold"):
        rk.try_input(without_sealed(cohort, tmp_path / "copy"), ids(cohort)["one"], '["a"]')


def test_a_build_is_kept_for_regrades_made_again_if_damaged_and_forgotten(tmp_path):
    manifest = format_2(entry='build = ["sh", "build.sh"]')
    build = {"build.sh": "echo 'shout = str.upper' > made.py; od -An -N8 -tx8 /dev/urandom > once"}
    packet = new_packet(tmp_path / "packet", manifest, **{"workspace/build.sh": "true"})
    solutions = {
        "builds": build | {"solution.py": "from made import shout"},
        "breaks": {"solution.py": RIGHT, "build.sh": "echo 'line 3: no such type' >&2; exit 1"},
    }
    cohort = new_cohort(tmp_path, solutions, packet=packet, grade=True)
    who = ids(cohort)
    assert {name: row["score"] for name, row in rows(cohort).items()} == {"builds": 7, "breaks": None}
    assert "line 3: no such type" in (cohort / f"reports/{who['breaks']}.html").read_text()

    work = cohort / f"builds/{who['builds']}/work"
    first = (work / "once").read_text()
    rk.grade(cohort, who["builds"])
    assert (work / "once").read_text() == first
    (work / "made.py").write_text("shout = str")
    rk.grade(cohort, who["builds"])
    assert ((work / "once").read_text() != first, rows(cohort)["builds"]["score"]) == (True, 7)
    rk.forget(cohort, who["builds"], yes=True)
    assert not work.parent.exists()


def test_a_tool_is_pinned_and_another_version_grades_nobody_until_it_is_adopted(tmp_path, monkeypatch):
    def install(version):
        folder = write(tmp_path / version / "bin", {"sparkle": f"#!/bin/sh\necho 'sparkle {version}'\n"})
        monkeypatch.setenv("PATH", f"{folder}:{path}")

    path = os.environ["PATH"]
    packet = new_packet(tmp_path / "packet", format_2(runtime='tools = ["sparkle"]'))
    assert "'sparkle' was not found" in cli("init", tmp_path / "spring", "--packet", packet, code=1).stderr
    install("1.2.3")
    cohort = new_cohort(tmp_path, {"one": SOLUTIONS["right"]}, packet=packet)
    install("2.0.0")
    assert "sparkle is pinned to 1.2.3, and this machine has 2.0.0" in cli("grade", cohort, code=1).stderr
    assert rows(cohort)["one"]["verdict"] == "ungraded"
    cli("adopt", cohort, packet, *WHO, "--yes")
    assert rk.Cohort(cohort).result(ids(cohort)["one"]).pins.tools == {"sparkle": "2.0.0"}


def publish_wheel(folder, name):
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "shout = str.upper")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_dependencies_are_fetched_once_named_in_the_result_and_retried_if_they_fail(tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}.items():
        monkeypatch.setenv(name, value)
    publish_wheel(wheels, "loud")

    def using(package, comment=""):
        return {"solution.py": f"from {package} import shout{comment}", "requirements.txt": package}

    packet = new_packet(tmp_path / "packet", format_2(runtime='dependencies = "submission"'))
    solutions = {"one": using("loud"), "two": using("loud", " # too"), "late": using("louder")}
    cohort = new_cohort(tmp_path, solutions, packet=packet)
    who, opened = ids(cohort), rk.Cohort(cohort)
    assert "louder" in cli("grade", cohort, code=1).stderr
    assert {name: row["score"] for name, row in rows(cohort).items()} == {"one": 7, "two": 7, "late": None}
    assert "louder" in rows(cohort)["late"]["why"]
    (stored,) = (path.name for path in cohort.glob("dependencies/*/"))
    assert {opened.result(who[name]).pins.dependencies for name in ("one", "two")} == {stored}

    publish_wheel(wheels, "louder")
    assert rk.grade(cohort).graded == [who["late"]]
    shutil.rmtree(wheels)
    assert rk.grade(cohort, [who["one"], who["late"]]).problems == []
    assert '"A"' in rk.try_input(without_sealed(cohort, tmp_path / "copy"), who["one"], '["a"]')

    rk.forget(cohort, who["late"], yes=True)
    assert [path.name for path in cohort.glob("dependencies/*/")] == [stored]
    (cohort / f"dependencies/{stored}/loud.py").write_text("")
    assert [stored in each for each in rk.verify(cohort).problems] == [True]


MEASURED = '''
from reviewkit import Case


def examples(submission, case):
    """The examples are right."""
    submission.expect(case)


def length(submission, case):
    """Little is lost."""
    submission.measure(len(submission.call(case)) / len(case.args[0]))


def draw(rng):
    yield Case(check="examples", args=["a"], expect="A", public=True, kind="a letter")
    yield Case(check="examples", args=["b"], expect="B", kind="a letter")
    yield Case(check="examples", args=["abc"], expect="ABC", kind="a word")
    for size in (2, 4, 8):
        yield Case(check="length", args=["x" * size])
'''


def test_a_result_has_kinds_and_a_metrics_value_and_init_says_that_the_rows_are_fixed(tmp_path):
    manifest = format_2(MANIFEST.partition("[[check]]")[0]) + '[[check]]\nid = "examples"\npoints = 1\n'
    manifest += '[[check]]\nid = "length"\npoints = 12\nmetric = { zero = 0, full = 1 }\n'
    cohort, packet = tmp_path / "spring", new_packet(tmp_path / "packet", manifest, MEASURED)
    assert "do not depend on the secret" in cli("init", cohort, "--packet", packet).stderr
    (added,) = rk.add(
        cohort, write(tmp_path / "one", {"solution.py": "shout = lambda t: t[:2].upper()"})
    ).added
    assert "length = 0.5833" in cli("grade", cohort).stdout
    by_rows, by_metric = rk.Cohort(cohort).result(added.id).checks
    assert [(each.kind, each.passed, each.total) for each in by_rows.kinds] == [
        ("a letter", 2, 2),
        ("a word", 0, 1),
    ]
    assert by_metric.interval[0] < by_metric.value < by_metric.interval[1]
    assert rows(cohort)["one"]["score"] == 7


def test_init_records_the_mark_rule_and_is_silent_about_rows_that_vary(tmp_path):
    done = cli(
        "init", tmp_path / "spring", "--packet", new_packet(tmp_path / "packet"), "--mark-rule", "median"
    )
    assert (rk.Cohort(tmp_path / "spring").settings.mark_rule, done.stderr) == ("median", "")


ESSAY = """
format = 2
name = "essay"
pass_mark = 2
entry.any_of = ["*.pdf", "*.md"]
check = [{ id = "clear", points = 3, manual = true, claim = "It is clear." }]
"""

ELSEWHERE = """
import sys
import ipykernel, jupyter_client, papermill, psutil  # These choose their ways by the real system.
sys.platform = "darwin"
from reviewkit.cli import run
for words in ("init spring --packet packet", "add spring one idle", "grade spring", "verify spring"):
    assert run(words.split()) == 0, words
"""


def test_work_that_only_people_judge_needs_no_runtime_no_sandbox_and_no_linux(tmp_path):
    write(tmp_path / "packet", {"packet.toml": ESSAY, "prompt.md": "Write a design.\n"})
    write(tmp_path, {"one/docs/design.md": "# A design\n", "idle/prompt.md": "Write a design.\n"})
    env = os.environ | {"REVIEWKIT_PYTHON": "/nonexistent", "REVIEWKIT_NODE": "/nonexistent"}
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    cohort = tmp_path / "spring"
    candidate = ids(cohort)["one"]
    assert "no *.pdf or *.md of the candidate's own" in rows(cohort)["idle"]["why"]
    assert rows(cohort)["one"]["verdict"] == "needs-review"
    rk.mark(cohort, candidate, "clear", 2, by="Reviewer A")
    assert rows(cohort)["one"]["verdict"] == "advance"
    assert rk.Cohort(cohort).result(candidate).pins.isolation == ""
    assert "nothing is run" in repr(rk.Grading(cohort, candidate).run_hidden())

    stricter = write(tmp_path / "packet", {"packet.toml": ESSAY.replace("mark = 2", "mark = 3")})
    assert "advance (2)  below-bar (2)" in cli("adopt", cohort, stricter, *WHO).stdout
