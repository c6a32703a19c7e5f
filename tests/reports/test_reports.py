import cProfile
import csv
import io
import pstats
import re
import shutil
from datetime import timedelta

import openpyxl
import pandas as pd
import pytest
from helpers import CHECKS, MANIFEST, RIGHT, SOLUTIONS, cli, ids, new_cohort, new_packet, write

import reviewkit as rk
from reviewkit.cohort.reviews.standings import assess
from reviewkit.reports.pages import candidate_page
from reviewkit.reports.views import CandidateViews

HOSTILE = "</scRIPt ><b>x"


def test_loaders_give_tidy_frames(graded):
    scores = rk.load_scores(graded).set_index("id")
    who = ids(graded)
    assert scores.loc[who["right"], "score"] == 7
    assert pd.isna(scores.loc[who["no-entry"], "score"])
    points = rk.load_checks(graded).pivot(index="candidate", columns="check", values="points")
    assert points.loc[who["ascii-only"], "upper-case"] == 0
    assert points["style"].isna().all()
    cases = rk.load_cases(graded)
    assert cases.groupby("candidate").size().tolist() == [5] * 4
    assert (~cases[cases["candidate"] == who["ascii-only"]]["passed"]).sum() == 2
    assert list(rk.load_reviews(graded).columns[:3]) == ["cohort", "candidate", "kind"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", '=A1,"é"\nnext'])
def test_text_stays_text_in_a_spreadsheet(graded, tmp_path, text):
    (added,) = rk.add(graded, [rk.Source(str(write(tmp_path / "s", SOLUTIONS["right"])), text)]).added
    rk.note(graded, added.id, text + "\x1b", by="Reviewer A")
    exported = rk.export(graded, "csv", names=True).decode("utf-8-sig")
    (row,) = [row for row in csv.DictReader(io.StringIO(exported, newline="")) if row["id"] == added.id]
    assert row["name"] == f"'{text}"
    assert row["notes"] == f"'{text}\\x1b (Reviewer A)"
    book = openpyxl.load_workbook(io.BytesIO(rk.export(graded, "xlsx", names=True)))
    cells = [cell for sheet in book for cells in sheet.iter_rows() for cell in cells]
    assert text in [cell.value for cell in cells]
    assert "f" not in {cell.data_type for cell in cells}


def test_a_name_cannot_steer_the_terminal(graded, tmp_path):
    rk.add(graded, [rk.Source(str(write(tmp_path / "s", SOLUTIONS["right"])), "[red]\x1b[2Jx")])
    assert "[red]\\x1b[2Jx" in cli("status", graded, "--names").stdout


def test_feedback_has_their_outcomes_and_nothing_of_the_teams(graded):
    who = ids(graded)
    rk.mark(graded, who["short-fails"], "style", 2, by="Reviewer A", note="A private note")
    page = cli("feedback", graded, who["short-fails"]).stdout
    assert all(
        part in page for part in ("The examples are right.", "a greeting", "&#34;HI&#34;", "<b>2</b> / 3")
    )
    assert not re.search(r"(?i)private note|Reviewer A|\brank|\bh-[0-9a-f]{6}|\bc-[0-9a-f]{6}", page)
    assert "ungraded" in cli("feedback", graded, who["no-entry"], code=2).stderr


def test_cohorts_are_compared_only_on_checks_that_mean_the_same(graded, tmp_path):
    checks = CHECKS.replace("A text was not upper-cased.", "Reworded.") + "\n# A comment changes nothing.\n"
    packet = new_packet(tmp_path / "packet", MANIFEST.replace('"style"', '"taste"'), checks)
    autumn = new_cohort(tmp_path, {"right": SOLUTIONS["right"]}, name="autumn", packet=packet, grade=True)
    compared = repr(rk.compare(graded, autumn))
    assert re.search(r"spring +3 of 4 · 75% \(95% interval 30.95%\)\s+autumn +1 of 1", compared)
    assert "upper-case Its definition differs" in compared
    assert "style It is not in autumn" in compared
    assert "autumn has 1 graded: too few" in compared
    cli("report", graded, "--compare", autumn)
    shutil.rmtree(autumn)
    rk.grade(graded, force=True)
    assert "Cohorts compared" in (graded / "reports/index.html").read_text()

    winter = shutil.copytree(graded, tmp_path / "winter")
    for _ in range(2):
        cli("report", graded, "--compare", winter)
    index = (graded / "reports/index.html").read_text()
    assert re.findall("<h3>(autumn|winter)</h3>", index) == ["autumn", "winter"]
    assert "It is not in autumn. It is compared only between spring (this cohort) and winter." in index
    cli("report", graded, "--alone")
    assert "Cohorts compared" not in (graded / "reports/index.html").read_text()


def test_wilson_intervals():
    assert rk.Rate(0, 10).interval == pytest.approx((0, 0.2775), abs=1e-4)
    assert rk.Rate(5, 10).interval == pytest.approx((0.2366, 0.7634), abs=1e-4)


@pytest.mark.parametrize(("level", "alpha"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)])
def test_alpha_matches_krippendorffs_worked_example(level, alpha):
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert rk.krippendorff_alpha([[*map(int, unit)] for unit in units], level) == pytest.approx(
        alpha, abs=1e-3
    )


def test_a_page_looks_at_each_event_a_fixed_number_of_times(graded):
    candidate = ids(graded)["right"]
    event, cohort = rk.mark(graded, candidate, "style", 2, by="A"), rk.Cohort(graded)

    def calls(count):
        events = [event.replace(time=event.time + timedelta(seconds=n)) for n in range(count)]
        standing = assess(cohort, cohort.candidate(candidate), cohort.result(candidate), events)
        with cProfile.Profile() as profile:
            views = CandidateViews(cohort, standing)
            candidate_page(views, views.reader(), [], None, "")
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(400) < 4.2 * calls(100)


def test_loaders_give_current_answers_for_a_held_cohort(graded):
    held, candidate = rk.Cohort(graded), ids(graded)["ascii-only"]
    cases = rk.load_cases(held).query("candidate == @candidate and not passed")
    for case in cases["case"]:
        rk.void(graded, case, by="The lead", reason="Not in the prompt.", yes=True)
    assert rk.load_scores(held).set_index("id").loc[candidate, "verdict"] == "advance"
    assert rk.load_cases(held).groupby("candidate").size().tolist() == [3] * 4


def test_health_warns_of_what_a_packet_gets_wrong(tmp_path):
    solutions = {f"n{n}": {"solution.py": SOLUTIONS["ascii-only"]["solution.py"] + "#" * n} for n in range(5)}
    cohort = new_cohort(tmp_path, solutions | {"right": SOLUTIONS["right"]}, grade=True)
    views = rk.CohortViews(cohort)
    said = repr(views.health())
    assert "Everyone passes examples" in said
    assert re.search(r"Nearly everyone fails h-\w{6}, h-\w{6} of upper-case", said)
    assert "5 of 6 pass every public case and fail a scored hidden one" in said
    assert repr(views.ranking()).count("=2") == 5


@pytest.mark.browser
def test_pages_are_whole_offline_fit_a_phone_and_show_text_as_text(graded, tmp_path, browser):
    files = {
        "solution.py": f"def shout(text):\n    return {HOSTILE!r}  # {'long' * 80}\n",
        "<b>x.txt": HOSTILE,
    }
    (added,) = rk.add(graded, write(tmp_path / "hostile", files)).added
    rk.note(graded, added.id, HOSTILE, by=HOSTILE)
    rk.grade(graded)
    sent = shutil.copytree(graded / "reports", tmp_path / "sent")
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((sent / "index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("link", name=added.id).first.click()
    assert page.inner_text("main").count(HOSTILE) >= 5
    assert page.locator("script, b:text-is('x')").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert [url.rpartition("/")[2] for url in requests] == ["index.html", f"{added.id}.html"]


def test_a_copied_solution_is_a_lead_with_its_passages_and_never_a_score(tmp_path):
    body = "".join(
        f"def step{n}(a, b):\n    return [a * {n} + c for c in range(b) if c % {n + 2}] or {{a: b}}\n"
        for n in range(2)
    )
    body += """
class Box:
    def walk(self, items):
        while items:
            try:
                yield items.pop()
            except (KeyError, ValueError) as error:
                raise RuntimeError(f"no {error}") from None
"""

    solutions = {
        "original": {"solution.py": RIGHT + body},
        "copy": {"solution.py": RIGHT + body.replace("items", "things").replace("step", "part")},
        **{name: SOLUTIONS[name] for name in ("ascii-only", "drops-digits", "short-fails")},
    }
    cohort = new_cohort(tmp_path, solutions, grade=True)
    views, who = rk.CohortViews(cohort), ids(cohort)
    assert [{match.one, match.other} for match in views.matches if match.flagged] == [
        {who["original"], who["copy"]}
    ]
    assert "things" in views.similarity().body
    assert rk.standing(cohort, who["copy"]).score == 7

    rk.forget(cohort, who["copy"], yes=True)
    assert "things" not in "".join(path.read_text() for path in (cohort / "reports").iterdir())
