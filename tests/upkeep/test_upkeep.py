"""verify, explain, void, adopt and forget."""

import json
import re
import shutil

import pytest
from helpers import (
    CHECKS,
    MANIFEST,
    RIGHT,
    SOLUTIONS,
    cli,
    ids,
    markers,
    new_cohort,
    new_packet,
    published,
    rows,
    write,
)

import reviewkit as rk

WHO = ("--by", "Lead", "--reason", "The prompt never said so")


def edit(path, old, new):
    path.chmod(0o644)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


TAMPERING = {
    "edited result": lambda at, who: edit(at / f"results/{who}.json", '"fail"', '"pass"'),
    "cut result": lambda at, who: (at / f"results/{who}.json").write_text("{"),
    "missing result": lambda at, who: (at / f"results/{who}.json").unlink(),
    "another's result": lambda at, who: shutil.copy(
        at / f"results/{ids(at)['right']}.json", at / f"results/{who}.json"
    ),
    "edited submission": lambda at, who: edit(next(at.glob(f"submissions/{who}/*/solution.py")), "TODO", ""),
    "extra file": lambda at, who: (next(at.glob(f"submissions/{who}/*/")) / "extra.py").touch(),
    "missing submission": lambda at, who: shutil.rmtree(at / "submissions" / who),
    "foreign submission": lambda at, who: (at / f"sealed/names/{who}.json").unlink(),
    "edited record": lambda at, who: edit(
        at / f"submissions/{who}/candidate.json", '"notes": []', '"notes": ["x"]'
    ),
    "damaged name": lambda at, who: (at / f"sealed/names/{who}.json").write_text("{"),
    "damaged evidence": lambda at, who: (at / f"sealed/evidence/{who}.json").write_text("{"),
    "damaged review": lambda at, who: (at / f"reviews/{who}-cut.json").write_text("{"),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_verify_names_the_candidate_whose_files_are_wrong(graded, kind):
    who = ids(graded)
    assert rk.verify(graded).problems == []
    TAMPERING[kind](graded, who["ascii-only"])
    said = " ".join(rk.verify(graded).problems)
    assert [name for name in who if who[name] in said] == ["ascii-only"]
    assert rows(graded)["right"]["score"] == 7


@pytest.mark.parametrize("kind", ["edited result", "cut result", "another's result"])
def test_a_bad_result_is_ungraded_until_the_next_grade(graded, kind):
    candidate = ids(graded)["ascii-only"]
    TAMPERING[kind](graded, candidate)
    assert rows(graded)["ascii-only"]["verdict"] == "ungraded"
    assert rk.grade(graded).graded == [candidate]
    assert rows(graded)["ascii-only"]["score"] == 3


def test_a_damaged_record_costs_one_grade_until_the_source_is_added_again(graded, tmp_path):
    candidate = ids(graded)["right"]
    (graded / f"submissions/{candidate}/candidate.json").write_text("")
    assert [candidate in problem for problem in rk.grade(graded).problems] == [True]
    assert (rows(graded)["right"]["verdict"], rows(graded)["short-fails"]["score"]) == ("ungraded", 5)
    assert rk.add(graded, write(tmp_path / "right", {"solution.py": RIGHT})).added[0].change == "restored"
    assert rows(graded)["right"]["score"] == 7
    assert rk.verify(graded).problems == []


def test_a_damaged_name_stops_only_that_grade_until_the_source_is_added_again(graded, tmp_path):
    who = ids(graded)
    TAMPERING["damaged name"](graded, who["right"])
    cli("mark", graded, who["short-fails"], "style", 2, "--by", "Reviewer A", "--note", "Tidy")
    run = rk.grade(graded, force=True)
    assert [who["right"] in problem for problem in run.problems] == [True]
    assert set(who.values()) - set(run.graded) == {who["right"]}
    rk.add(graded, write(tmp_path / "right", {"solution.py": RIGHT}))
    assert (ids(graded), rk.verify(graded).problems) == (who, [])


def test_adding_again_restores_an_edited_submission(graded, tmp_path):
    edit(next(graded.glob(f"submissions/{ids(graded)['right']}/*/solution.py")), "upper", "lower")
    assert rk.add(graded, write(tmp_path / "right", {"solution.py": RIGHT})).added[0].change == "restored"
    cli("verify", graded)


@pytest.mark.parametrize(
    "pattern", ["cohort.toml", "results/*", "submissions/*/candidate.json", "reviews/*", "sealed/names/*"]
)
def test_a_newer_format_is_refused(graded, pattern):
    rk.note(graded, ids(graded)["right"], "A note", by="Reviewer A")
    path = min(graded.glob(pattern))
    edit(
        path, *(("format = 1", "format = 99") if path.suffix == ".toml" else ('"format": 1', '"format": 99'))
    )
    with pytest.raises(rk.InputError, match="Upgrade reviewkit"):
        rk.export(graded, names=True)


def test_explain_shows_hidden_failures_harmlessly_and_is_logged(graded, tmp_path):
    (added,) = rk.add(
        graded, write(tmp_path / "rude", {"solution.py": "def shout(text):\n    raise Exception('\\x1b[2J')"})
    ).added
    rk.grade(graded)
    said = cli("explain", graded, added.id).stdout
    assert all(each in said and each.upper() in said for each in markers(graded))
    assert "\\x1b[2J" in said
    assert "\x1b" not in said
    assert json.loads((graded / "sealed/access.log").read_text())["candidate"] == added.id
    assert not rk.find_markers(repr(rk.explain(graded, added.id)))


def test_voiding_a_case_is_previewed_then_regrades_and_keeps_marks(graded):
    candidate = ids(graded)["ascii-only"]
    rk.mark(graded, candidate, "style", 2, by="Reviewer A")
    rk.decide(graded, candidate, "decline", by="Panel", reason="Below the bar")
    first, second = [failure.case for failure in rk.explain(graded, candidate)]
    assert rk.void(graded, first, by="Lead", reason="Unfair", yes=True).changes == []

    before = rk.read_tree(graded)
    preview = cli("void", graded, second, *WHO).stdout
    assert f"{candidate}  below-bar (5)  advance (9)  decline" in preview
    assert rk.read_tree(graded) == before

    cli("void", graded, second, *WHO, "--yes")
    row = rows(graded)["ascii-only"]
    assert (row["score"], row["decision_outdated"]) == (9, True)
    assert len(list((graded / "history" / candidate).iterdir())) == 2
    assert "The prompt never said so" in (graded / "reports/index.html").read_text()
    assert rk.verify(graded).problems == []
    assert "last case" in cli("void", graded, "p-1", *WHO, code=2).stderr


def test_a_cohort_that_a_notebook_holds_gives_current_answers(graded):
    held, candidate = rk.Cohort(graded), ids(graded)["ascii-only"]
    first, second = [failure.case for failure in rk.explain(held, candidate)]
    assert rk.standing(held, candidate).verdict == "below-bar"
    for case in (first, second):
        rk.void(graded, case, by="Lead", reason="Unfair", yes=True)
    assert (rk.standing(held, candidate).verdict, held.settings.voided) == ("advance", {first, second})


def test_adopting_a_corrected_packet_regrades_and_keeps_marks(graded, tmp_path):
    candidate = ids(graded)["right"]
    rk.mark(graded, candidate, "style", 3, by="Reviewer A")
    stale_copy = (graded / f"results/{candidate}.json").read_bytes()
    checks = CHECKS + '    yield Case(check="keeps-digits", args=[""], expect="")\n'
    corrected = new_packet(tmp_path / "corrected", MANIFEST.replace("pass_mark = 7", "pass_mark = 5"), checks)
    amended = rk.adopt(graded, corrected, by="Lead", reason="Too strict", yes=True)
    assert {(each.before.verdict, each.after.verdict) for each in amended.changes} == {
        ("needs-review", "advance"),
        ("below-bar", "needs-review"),
    }
    assert (rows(graded)["right"]["score"], rows(graded)["right"]["checks"][2]["total"]) == (10, 3)
    assert rk.verify(graded).problems == []
    (graded / f"results/{candidate}.json").write_bytes(stale_copy)
    assert "the packet and the cases changed" in rows(graded)["right"]["why"]


GREETING = '    yield Case(check="examples", args=["hi"], expect="HI", public=True, label="a greeting")\n'
OTHER = '    yield Case(check="examples", args=["yo"], expect="YO", public=True)\n'


@pytest.mark.parametrize(
    ("voided", "adopted", "score"),
    [("p-1", GREETING, 5), ("p-2", GREETING + OTHER, 7), ("p-2", OTHER + OTHER + GREETING, 7)],
    ids=["removed", "moved up", "moved down"],
)
def test_a_void_follows_its_case_when_a_corrected_packet_renumbers_them(tmp_path, voided, adopted, score):
    packet = new_packet(tmp_path / "packet", checks=CHECKS.replace(GREETING, OTHER + GREETING))
    cohort = new_cohort(tmp_path, {"one": SOLUTIONS["short-fails"]}, packet=packet)
    assert rk.void(cohort, voided, by="Lead", reason="Unfair", yes=True).changes == []  # Not graded before.
    corrected = new_packet(tmp_path / "corrected", checks=CHECKS.replace(GREETING, adopted))
    assert rk.adopt(cohort, corrected, by="Lead", reason="Tidier", yes=True).changes == []
    assert rows(cohort)["one"]["score"] == score


def test_a_void_outlasts_a_renamed_check_and_cannot_empty_one(graded, tmp_path):
    for failure in rk.explain(graded, ids(graded)["ascii-only"]):
        rk.void(graded, failure.case, by="Lead", reason="Unfair", yes=True)
    manifest, checks = (re.sub("upper[-_]case", "capitals", text) for text in (MANIFEST, CHECKS))
    emptied = new_packet(tmp_path / "emptied", manifest, checks.replace("line'):", "line')[1:]:"))
    assert "Every case of capitals" in cli("adopt", graded, emptied, *WHO, "--yes", code=2).stderr
    cli("adopt", graded, new_packet(tmp_path / "renamed", manifest, checks), *WHO, "--yes")
    assert rows(graded)["ascii-only"]["score"] == 7


def test_a_check_with_a_voided_case_is_not_compared(graded, graded_original):
    rk.void(graded, rk.explain(graded, ids(graded)["ascii-only"])[0].case, by="Lead", reason="No", yes=True)
    rk.report(graded, compare=[graded_original])
    assert (
        len(re.findall("A case of it was voided in [^<]*spring", (graded / "reports/index.html").read_text()))
        == 1
    )


def test_a_mark_on_other_points_does_not_reveal_anothers(graded, tmp_path):
    candidate = ids(graded)["right"]
    rk.mark(graded, candidate, "style", 3, by="Reviewer A")
    rk.recommend(graded, candidate, "advance", by="Reviewer A")
    corrected = new_packet(tmp_path / "corrected", MANIFEST.replace("points = 3", "points = 5"))
    rk.adopt(graded, corrected, by="Lead", reason="Style matters more", yes=True)
    rk.mark(graded, candidate, "style", 5, by="Reviewer B")
    rk.note(graded, candidate, "Private", by="Reviewer B")
    assert {each.author for each in rk.standing(graded, candidate, "Reviewer A").events} == {"Reviewer A"}


def test_a_correction_that_fails_its_reference_changes_nothing(graded, tmp_path):
    before = rk.read_tree(graded)
    wrong = new_packet(tmp_path / "wrong", checks=CHECKS.replace('expect="HI"', 'expect="HO"'))
    cli("adopt", graded, wrong, *WHO, "--yes", code=2)
    assert rk.read_tree(graded) == before


def test_forget_removes_every_trace_and_merged_reviews_bring_nothing_back(tmp_path):
    cohort = new_cohort(tmp_path)
    person = {"name": "Gone Testperson", "email": "gone@example.org"}
    for attempt in ("one", "two"):
        source = rk.Source(
            str(write(tmp_path / attempt, {"solution.py": f"shout = str  # their-own-{attempt}"})), **person
        )
        candidate = rk.add(cohort, [source]).added[0].id
        rk.grade(cohort)
    rk.mark(cohort, candidate, "style", 1, by="Reviewer A", note="about-them")
    rk.note(cohort, ids(cohort)["right"], f"Better than {candidate}, Gone Testperson", by="Reviewer A")
    rk.explain(cohort, candidate)
    (cohort / "notebooks/.ipynb_checkpoints").mkdir()
    shutil.copy(
        cohort / f"notebooks/{candidate}.ipynb",
        cohort / f"notebooks/.ipynb_checkpoints/{candidate}-checkpoint.ipynb",
    )
    write(cohort / "scratch", {f"{candidate}-reviewer-a.ipynb": "their-own"})
    elsewhere = shutil.copytree(cohort / "reviews", tmp_path / "elsewhere")
    digest, before = rows(cohort)[person["name"]]["digest"], rk.read_tree(cohort)

    assert f"results/{candidate}.json" in cli("forget", cohort, candidate).stdout
    assert rk.read_tree(cohort) == before
    assert "already sent" in cli("forget", cohort, candidate, "--yes").stdout

    def traces():
        files = [path for path in cohort.rglob("*") if path.is_file()]
        everything = "".join(
            f"{path.relative_to(cohort)}{path.read_text(errors='replace')}" for path in files
        )
        return [
            each
            for each in (candidate, digest, "their-own", "about-them", *person.values())
            if each in everything
        ]

    assert traces() == []
    assert rk.verify(cohort).problems == []
    assert rows(cohort)["right"]["reviews"][0]["text"] == "Better than [forgotten], [name]"

    shutil.copy(next(elsewhere.glob(f"{candidate}*")), cohort / "reviews")
    rk.grade(cohort)
    assert candidate not in rk.export(cohort).decode() + (cohort / "reports/index.html").read_text()
    assert "was forgotten" in rk.verify(cohort).problems[0]
    rk.forget(cohort, candidate, yes=True)
    assert traces() == []
    assert rk.add(cohort, [source]).added[0].id != candidate


@pytest.mark.parametrize("name", ["Gone Testperson", "試験太郎"])
def test_a_forgotten_name_stays_masked_in_others_files_after_a_regrade(tmp_path, name):
    thanks = {"solution.py": f"# thanks to {name}\n{RIGHT}", f"from {name}.txt": "x"}
    cohort = new_cohort(tmp_path, {name: {"solution.py": RIGHT}, "other": thanks})
    who = ids(cohort)
    assert rk.note(cohort, who["other"], f"Like {name}", by="Reviewer A").text == "Like [name]"
    outcome = rk.forget(cohort, who[name], yes=True)
    assert [each.startswith(f"submissions/{who['other']}") for each in outcome.mentions] == [True]
    rk.grade(cohort, force=True)
    assert "thanks to [name]" in (cohort / f"reports/{who['other']}.html").read_text()
    kept = published(cohort) | {
        path: data.decode(errors="replace") for path, data in rk.read_tree(cohort / "sealed").items()
    }
    assert [path for path, text in kept.items() if name in text] == []
    assert "only their id could be searched for" in cli("forget", cohort, who[name], "--yes").stdout


def test_forget_keeps_the_cells_of_a_leads_own_analysis(graded):
    candidate, path = ids(graded)["right"], graded / "analysis/mine.ipynb"
    output = {"output_type": "stream", "name": "stdout", "text": candidate}
    cell = {"cell_type": "code", "source": "my_own_work()", "outputs": [output]}
    path.write_text(json.dumps({"cells": [cell]}))
    assert rk.forget(graded, candidate, yes=True).problems == []
    assert "my_own_work()" in path.read_text() and candidate not in path.read_text()


def test_a_receipt_from_another_copy_is_reported_until_the_deletion_is_finished(graded, tmp_path):
    candidate = ids(graded)["right"]
    copy = shutil.copytree(graded, tmp_path / "copy", ignore=shutil.ignore_patterns("sealed"))
    rk.forget(copy, candidate, yes=True)
    shutil.copytree(copy / "reviews", graded / "reviews", dirs_exist_ok=True)
    assert f"{candidate} was forgotten" in cli("grade", graded, code=1).stderr
    assert len(rk.verify(graded).problems) == 1
    cli("forget", graded, candidate, "--yes")
    assert rk.verify(graded).problems == []
