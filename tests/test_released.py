"""What earlier releases made, and the programs written against them, still work."""

import json
import re
import shutil
from pathlib import Path

import pytest
import surface
from helpers import RIGHT, ids, rows, statuses, write

import reviewkit as rk

FROZEN = Path(__file__).parent / "frozen"


def test_released_names_arguments_and_flags_are_kept():
    now = surface.callables() | surface.commands()

    def accepts(new, old):
        """Whether every call that was valid still is: nothing is gone, moved or newly required."""
        old_order, new_order = (
            [each.rstrip("=") for each in words if each[0] != "*"] for words in (old, new)
        )
        required = {each.strip("*") for each in new if not each.endswith("=")}
        return (
            new_order[: len(old_order)] == old_order
            and {each.strip("*=") for each in old} <= {each.strip("*=") for each in new}
            and required <= {each.strip("*") for each in old}
        )

    released = json.loads((FROZEN / "surface.json").read_text())
    broken = {
        name: now.get(name) for name, old in released.items() if not (name in now and accepts(now[name], old))
    }
    assert broken == {}


def is_public_example(value):
    return isinstance(value, dict) and value.get("origin") == "public"


def holds(found, expected):
    """Later releases may add keys, and list failed public cases among the examples."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        found, expected = (
            [each for each in side if not is_public_example(each)] for side in (found, expected)
        )
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@pytest.fixture(params=sorted(path.stem for path in FROZEN.glob("format-*.zip")))
def frozen(request, tmp_path):
    """A released cohort, and its export."""
    shutil.unpack_archive(FROZEN / f"{request.param}.zip", tmp_path)
    (tmp_path / "spring/sealed").chmod(0o700)  # A zip does not keep it.
    return tmp_path / "spring", json.loads((FROZEN / f"{request.param}.json").read_text())


def test_a_released_cohort_opens_whole(frozen):
    cohort, exported = frozen
    assert rk.verify(cohort).problems == []
    assert holds(rows(cohort), exported)
    assert rk.report(cohort, force=True).problems == []
    assert "What changed since attempt 1" in (cohort / f"reports/{ids(cohort)['right']}.html").read_text()
    failures = rk.explain(cohort, ids(cohort)["ascii-only"])
    assert (
        len(failures) == sum(each["total"] - each["passed"] for each in exported["ascii-only"]["checks"]) > 0
    )
    tried = rk.try_solution(rk.Cohort(cohort).packet, {"solution.py": b"shout = str.upper"})
    assert tried.having("fail") == set()


def pin_this_python(cohort):
    settings, major = cohort / "cohort.toml", rk.find_runtime("python").major
    settings.write_text(
        re.sub(r"(?m)^runtime_major = .*", f'runtime_major = "{major}"', settings.read_text())
    )


def test_a_released_cohort_regrades_to_the_same_outcomes_and_takes_more(frozen, tmp_path):
    cohort, exported = frozen
    pin_this_python(cohort)
    rk.add(cohort, write(tmp_path / "latecomer", {"solution.py": RIGHT}))
    assert rk.grade(cohort, force=True).problems == []

    def outcomes(table):
        return {
            name: (row["verdict"], row["score"], statuses(row), row["decision_outdated"])
            for name, row in table.items()
        }

    regraded = outcomes(rows(cohort))
    assert regraded.pop("latecomer")[:2] == ("advance", 7)
    assert regraded == outcomes(exported)
    assert rk.verify(cohort).problems == []


def test_a_released_cohort_with_starts_replies_and_an_image_regrades_with_no_endpoint(tmp_path):
    shutil.unpack_archive(FROZEN / "as-sent-3.zip", tmp_path)
    cohort, exported = tmp_path / "spring", json.loads((FROZEN / "as-sent-3.json").read_text())
    (cohort / "sealed").chmod(0o700)
    assert rk.verify(cohort).problems == []
    assert holds(rows(cohort), exported)
    pin_this_python(cohort)
    assert rk.grade(cohort, force=True).problems == []
    assert {name: row["score"] for name, row in rows(cohort).items()} == {
        "evident": 1,
        "chosen": 1,
        "image": None,
    }


@pytest.mark.parametrize(
    "name",
    [
        "tool-call-checker",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("patch-replay", "sealed-oracle", "swap-safe-runner")
        ),
    ],
)
def test_a_released_packet_still_tells_right_from_wrong(name, tmp_path):
    shutil.unpack_archive(FROZEN / "packets-1.zip", tmp_path)
    packet = rk.Packet(tmp_path / name)
    wrong, major = packet.solution_names()[1], packet.runtime().major
    for solution in ("reference", wrong):
        tried = rk.try_solution(packet, packet.solution(solution, major))
        assert tried.having("fail") | tried.having("error") == set(
            packet.manifest.known_bad.get(solution, ())
        )
