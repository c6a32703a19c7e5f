"""What the panel, an interviewer and a candidate are told."""

import csv
import io
import json
import re
import shutil
from datetime import UTC, datetime

import openpyxl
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
    rows,
    wait_until,
    write,
)

import reviewkit as rk
from reviewkit.cohort.candidates import Baseline
from reviewkit.cohort.reviews.recording import record
from reviewkit.reports.views import CandidateViews

KINDS = """
from reviewkit import Case, marker


def examples(submission, case):
    "The examples are right."
    submission.expect(case)


def upper_case(submission, case):
    "Any text comes back in upper case."
    submission.expect(case, "A text was not upper-cased.")


def keeps_digits(submission, case):
    "Digits are left alone."
    submission.expect(case, "Digits were changed.")


def draw(rng):
    yield Case(check="examples", args=["hi"], expect="HI", public=True, label="a greeting")
    for kind, ending in [("plain letters", "e"), ("a letter with an accent", "é")] * 2:
        text = f"{marker(rng)} {ending}"
        yield Case(check="upper-case", kind=kind, args=[text], expect=text.upper())
    digits = str(rng.randrange(10**9))
    yield Case(check="keeps-digits", kind="only digits", args=[digits], expect=digits)
"""
ACCENTS = "def shout(text):\n    if text.isascii():\n        return text.upper()\n    return text\n"
FAULTY = {
    "right": SOLUTIONS["right"],
    "accents": {"solution.py": ACCENTS},
    "ascii-only": SOLUTIONS["ascii-only"],
    "drops-digits": SOLUTIONS["drops-digits"],
}


def read(markup):
    """A page as one line of the text that it shows."""
    return " ".join(repr(rk.View(markup.rpartition("</style>")[2])).split())


def page(cohort, name):
    assert rk.report(cohort).problems == []
    return read((cohort / "reports" / f"{name}.html").read_text())


def sheet(cohort, title):
    header, *body = openpyxl.load_workbook(io.BytesIO(rk.export(cohort, "xlsx")))[title].values
    return [dict(zip(header, row, strict=True)) for row in body]


def csv_rows(cohort):
    exported = rk.export(cohort, "csv", names=True).decode("utf-8-sig")
    return {row["name"]: row for row in csv.DictReader(io.StringIO(exported, newline=""))}


@pytest.fixture(scope="module")
def explained_original(tmp_path_factory):
    root = tmp_path_factory.mktemp("explained")
    manifest = 'format = 2\nexamples = true\nquestions = ["What would you test next?"]\n' + MANIFEST
    packet = new_packet(root / "packet", manifest.replace("pass_mark = 7", "pass_mark = 6"), KINDS)
    return new_cohort(root, FAULTY, packet=packet, grade=True, mark_rule="median")


@pytest.fixture
def explained(explained_original, tmp_path):
    return shutil.copytree(explained_original, tmp_path / "spring")


def test_a_failed_check_leads_with_its_kind_and_example(explained_original):
    candidate = ids(explained_original)["accents"]
    said = page(explained_original, candidate)
    assert 'a letter with an accent: 0 of 2 passed Input é Expected "É" Got "é"' in said
    assert "plain letters:" not in said
    assert re.search(r"The nearest input that passes Input \w+ e ", said)
    assert "a lead The fault may lie elsewhere" in said
    markup = (explained_original / "reports" / f"{candidate}.html").read_text()
    assert re.findall(r'data-n="(\d)" class="(both|only|twin)"', markup)[-3:] == [
        ("2", "both"),
        ("3", "twin"),
        ("4", "only"),
    ]
    assert not any(marker in markup for marker in markers(explained_original))


def test_examples_and_kinds_reach_the_export_the_loaders_and_the_health(explained_original):
    exported = rows(explained_original)
    assert exported["right"]["examples"] == []
    example = exported["accents"]["examples"][0]
    (text,) = example["args"]
    assert (example["check"], example["expected"], example["got"]) == ("upper-case", text.upper(), text)
    assert [text] in rk.load_examples(explained_original)["args"].tolist()
    kinds = rk.load_kinds(explained_original).groupby("kind")["passed"].sum()
    assert kinds.to_dict() == {"a letter with an accent": 4, "only digits": 3, "plain letters": 8}
    assert set(rk.load_cases(explained_original)["kind"]) == set(kinds.index)
    assert "a letter with an accent upper-case 2 of 4" in read(
        rk.CohortViews(explained_original).health().body
    )


def test_the_cohort_notebook_groups_faults_and_shows_no_reviewers_marks(explained):
    who = ids(explained)

    def outputs():
        rk.report(explained)
        cells = json.loads((explained / "analysis/cohort_report.ipynb").read_text())["cells"]
        return ["".join(each["data"]["text/html"]) for cell in cells for each in cell.get("outputs", ())]

    before = outputs()
    assert ", ".join(sorted([who["accents"], who["ascii-only"]])) in before[-1]
    assert "upper-case: a letter with an accent" in before[-1]
    rk.mark(explained, who["accents"], "style", 3, by="Reviewer A")
    rk.decide(explained, who["accents"], "advance", by="The panel", reason="Clear.")
    assert outputs() == before
    assert rk.load_scores(explained).set_index("id").loc[who["accents"], "score"] == 6
    assert "From the team" not in page(explained, "index")


def test_feedback_has_kinds_and_only_the_comments_and_examples_meant_for_it(explained):
    candidate = ids(explained)["accents"]
    rk.comment(explained, candidate, "solution.py", 4, 4, "Upper-case this too.", by="A", for_candidate=True)
    rk.comment(explained, candidate, "solution.py", None, None, "Tidy work.", by="A", for_candidate=True)
    rk.comment(explained, candidate, "solution.py", 2, 3, "Between ourselves.", by="A")
    taken_back = rk.comment(explained, candidate, "solution.py", 1, 1, "Rash.", by="A", for_candidate=True)
    rk.retract(explained, taken_back, by="A")

    early = cli("feedback", explained, candidate)
    assert "still open on style" in early.stderr
    assert "The score is not final" in early.stdout
    rk.mark(explained, candidate, "style", 2, by="Reviewer A")
    done = cli("feedback", explained, candidate)
    said = read(done.stdout)
    assert done.stderr == ""
    assert all(part in said for part in ("a letter with an accent: 0 of 2", "Readable", "Tidy work."))
    assert "solution.py, line 4 return text Upper-case this too." in said
    assert not re.search("ourselves|Rash|Reviewer A|Input é|not final", said)
    assert "Input é" in read(cli("feedback", explained, candidate, "--examples").stdout)

    report = page(explained, candidate)
    assert re.search(
        r"return text.upper\(\) Between ourselves\. A, [^R]* return text Upper-case this", report
    )
    assert "Rash" not in report


def test_feedback_leads_with_a_failed_gate(explained_original):
    said = read(rk.feedback(explained_original, ids(explained_original)["drops-digits"]))
    assert said.startswith("shout A required check did not pass")
    assert "keeps-digits Digits are left alone." in said
    assert "Pass mark" not in said


def test_the_interview_page_has_failures_an_example_reviews_and_questions(explained, tmp_path):
    candidate = ids(explained)["accents"]
    rk.note(explained, candidate, "Ask about Unicode.", by="Reviewer A")
    rk.open_candidate(explained, candidate).call("straße").save(by="Reviewer A", note="It gives up on ß.")
    cli("interview", explained, candidate, "-o", tmp_path / "interview.html")
    said = read((tmp_path / "interview.html").read_text())
    wanted = [
        "What would you test next?",
        "a letter with an accent: 0 of 2",
        "This fails",
        "Ask about Unicode.",
    ]
    assert [part for part in wanted if part not in said] == []
    for shown in (said, page(explained, candidate)):
        assert re.search("Runs that reviewers saved It gives up on ß.*straße", shown)


def test_every_page_says_that_the_median_rule_was_used(explained):
    candidate = ids(explained)["right"]
    for reviewer, points in [("A", 3), ("B", 3), ("C", 2)]:
        rk.mark(explained, candidate, "style", points, by=reviewer)
    pages = [read(make(explained, candidate)) for make in (rk.feedback, rk.interview)]
    for said in [*pages, page(explained, "index"), page(explained, candidate)]:
        assert "the median of their marks counts" in said
    assert csv_rows(explained)["right"]["mark_rule"] == "median"


def test_the_histogram_does_not_count_a_failed_gate_as_over_the_bar(explained_original):
    views = rk.CohortViews(explained_original)
    assert [(each.label, each.gate_failed) for each in views.summary.bins if each.gate_failed] == [("6", 1)]
    assert "1 ↑ Meets the bar 2 ◔ Needs review 1 ✕ Gate failed" in read(views.distribution().body)


def test_pages_for_the_panel_lead_with_its_decision_and_no_other_page_has_it(graded):
    who = ids(graded)
    assert "Advance" not in page(graded, "index") + page(graded, who["right"])
    rk.decide(graded, who["right"], "decline", by="The chair", reason="Could not explain it.")
    rk.decide(graded, who["ascii-only"], "advance", by="The chair", reason="A slip, in clear work.")

    index = page(graded, "index")
    assert re.search(
        f"decide. Who advances 1 {who['ascii-only']} ✓ Advance A slip, in clear work. The chair, .{{20}} "
        f"Declined 1 {who['right']} ✕ Decline Could not explain it. .* 3 more wait .* 1 ↑ Meets the bar",
        index,
    )
    for said in (page(graded, who["right"]), read(rk.interview(graded, who["right"]))):
        assert re.search("✕ Decline Could not explain it. The chair, .* Meets the bar", said[:250])
        assert "Advance" not in said
    assert not re.search("Decline|explain it|chair", rk.feedback(graded, who["right"]))
    unfinished = CandidateViews(rk.Cohort(graded), rk.standing(graded, who["right"], "Reviewer A"))
    assert "Decline" not in unfinished.sheet().body
    assert rows(graded)["right"]["verdict"] == "advance"


def test_reports_catch_up_in_the_background_but_only_beside_sealed(graded, tmp_path):
    candidate = ids(graded)["right"]
    own = graded / "reports" / f"{candidate}.html"
    cli("share", graded, tmp_path / "copy.zip", "--for", "A")
    shutil.unpack_archive(tmp_path / "copy.zip", tmp_path / "laptop")
    copy = tmp_path / "laptop" / graded.name
    cli("note", copy, candidate, "From my laptop.", "--by", "A")
    for reason in ("A first thought.", "A second thought."):
        cli("decide", graded, candidate, "hold", "--by", "The chair", "--reason", reason)
    wait_until(lambda: "A second thought." in (graded / "reports/index.html").read_text())
    assert "A second thought." in own.read_text()
    cli("merge", graded, copy)
    wait_until(lambda: "From my laptop." in own.read_text())
    assert not (copy / "reports").exists()


def test_an_outdated_or_replaced_ruling_is_flagged_everywhere(graded):
    candidate = ids(graded)["right"]
    rk.mark(graded, candidate, "style", 0, by="A")
    rk.mark(graded, candidate, "style", 3, by="B")
    rk.adjudicate(graded, candidate, "style", 3, by="C", reason="It reads well.")
    rk.decide(graded, candidate, "hold", by="The panel", reason="Unsure.")
    decision = rk.decide(graded, candidate, "advance", by="The chair", reason="Sure.")
    rk.mark(graded, candidate, "style", 2, by="B")

    said = page(graded, candidate)
    assert "Hold ! Replaced Unsure." in said
    assert "Advance ! Outdated: the result has changed since Sure." in said
    assert re.search(r"Adjudicated 3 of 3 on style ! Outdated", said)
    rulings = [row for row in sheet(graded, "Reviews") if row["kind"] != "mark"]
    assert [(row["stale"], row["state"]) for row in rulings] == [
        (True, "outdated"),
        (True, "replaced"),
        (True, "outdated"),
    ]
    row = csv_rows(graded)["right"]
    assert (row["decision_author"], row["decision_reason"]) == ("The chair", "Sure.")
    assert datetime.fromisoformat(row["decision_time"]) == decision.time
    assert "Unsure. (The panel, replaced)" in row["notes"]


def test_a_comparison_is_dated_and_tells_namesakes_apart(graded, tmp_path):
    earlier = shutil.copytree(graded, tmp_path / "last-year" / "spring")
    start = datetime.now(UTC).replace(second=0, microsecond=0)
    rk.report(graded, compare=[earlier])
    said = page(graded, "index")
    assert re.search(r"spring \(this cohort\) .* last-year/spring .* 4 graded", said)
    dates = re.findall(r"As it stood on (.{16}) UTC", said)
    assert [datetime.fromisoformat(f"{each}Z") >= start for each in dates] == [True, True]
    assert "last-year/spring" in repr(rk.compare(graded, earlier))


def test_the_index_shows_who_hit_a_limit_and_who_is_unstable(tmp_path):
    hangs = {
        "solution.py": "import time\ndef shout(text):\n"
        "    time.sleep(60 * (text == 'hi'))\n    return text.upper()\n"
    }
    packet = new_packet(tmp_path / "packet", MANIFEST.replace("row_seconds = 3", "row_seconds = 0.5"), CHECKS)
    cohort = rk.Cohort(
        new_cohort(tmp_path, {"hangs": hangs, "right": {"solution.py": RIGHT}}, packet=packet, grade=True)
    )
    who = ids(cohort.path)
    cohort.save_result(cohort.result(who["right"]).replace(unstable=["upper-case"]))
    (limit,) = cohort.result(who["hangs"]).limits_hit
    said = page(cohort.path, "index")
    assert f"{who['hangs']} {limit}" in said
    assert f"{who['right']} A regrade of the same files changed the outcome of upper-case." in said
    assert "Unstable: a regrade" in page(cohort.path, who["right"])
    exported = rows(cohort.path)
    assert (exported["hangs"]["limits_hit"], exported["right"]["unstable"]) == (limit, True)


def test_the_judges_proposals_have_a_column_of_their_own(graded):
    cohort, trial = rk.Cohort(graded), ids(graded)["right"]
    usage = rk.Usage(calls=3, input_tokens=50, output_tokens=7, uncounted=2)
    baseline = Baseline(subject="small", trial=1, usage=usage)
    cohort.save_candidate(cohort.candidate(trial).replace(baseline=baseline))
    record(cohort, "proposal", trial, "a model", None, check="style", points=2, out_of=3)
    said = read(rk.CohortViews(cohort).baselines().body)
    assert "People small small the model\N{RIGHT SINGLE QUOTATION MARK}s proposals" in said
    assert "median 7, from 7 to 7 median 9, from 9 to 9" in said
    assert "style none decided none decided median 2, from 2 to 2" in said
    assert "50 in, 7 out and 2 calls that could not be counted" in said


METRIC = """
format = 2
name = "guess"
pass_mark = 5
[runtime]
language = "python"
[entry]
file = "value.txt"
[[check]]
id = "f1"
points = 8
metric = { zero = 0.5, full = 0.9 }
"""
MEASURE = """
from reviewkit import Case

def f1(submission, case):
    "The predictions are good."
    value = float(submission.text("value.txt"))
    submission.measure(value, (value - 0.02, value + 0.02))

def draw(rng):
    yield Case(check="f1", data={"part": 1})
"""


def test_a_metric_is_shown_with_its_interval_everywhere(tmp_path):
    files = {"packet.toml": METRIC, "prompt.md": "Guess.", "sealed/checks.py": MEASURE}
    solutions = {"worse": {"value.txt": "0.870"}, "better": {"value.txt": "0.879"}}
    cohort = new_cohort(tmp_path, solutions, packet=write(tmp_path / "packet", files), grade=True)
    said = page(cohort, ids(cohort)["better"])
    assert re.search(r"◑ Partly f1 .* 0.879 \(95% interval 0.859 to 0.899\) 7.58 / 8", said)
    assert re.search(
        r"0.879 \(95% interval 0.859 to 0.899\) .* 0.870 \(95% interval 0.850 to 0.890\)",
        page(cohort, "index"),
    )
    assert [row["checks"][0]["value"] for row in rows(cohort).values()] == [0.879, 0.870]
    assert float(csv_rows(cohort)["worse"]["f1 low"]) == pytest.approx(0.85)
    assert sheet(cohort, "Checks")[0]["value"] == 0.879
    assert rk.load_checks(cohort)["high"].tolist() == pytest.approx([0.899, 0.89])


def test_scores_are_printed_short_and_never_rounded_up_to_the_pass_mark(tmp_path):
    files = {"packet.toml": METRIC, "prompt.md": "Guess.", "sealed/checks.py": MEASURE}
    solutions = {"long": {"value.txt": "0.81893955"}, "just-short": {"value.txt": "0.7499"}}
    cohort = new_cohort(tmp_path, solutions, packet=write(tmp_path / "packet", files), grade=True)
    assert [row["score"] for row in rows(cohort).values()] == [6.378791, 4.998]
    printed = [cli("status", cohort).stdout, repr(rk.standings(cohort))]
    for said in (*printed, page(cohort, "index"), rk.export(cohort, "csv").decode()):
        assert re.search(r"(?s)\b6.38\b.*\b4.99\b", said)
        assert "6.378" not in said


def test_the_export_has_a_failed_public_row_and_the_recommendations(graded):
    candidate = ids(graded)["short-fails"]
    (example,) = rows(graded)["short-fails"]["examples"]
    assert [example[key] for key in ("origin", "args", "expected", "got")] == ["public", ["hi"], "HI", "hi"]
    assert ["hi"] in rk.load_examples(graded)["args"].tolist()
    for reviewer, choice in [("A", "advance"), ("B", "decline"), ("A", "hold")]:
        rk.recommend(graded, candidate, choice, by=reviewer)
    assert csv_rows(graded)["short-fails"]["recommendations"] == "hold (A); decline (B)"


def test_nothing_claims_that_work_which_only_people_judge_was_run(tmp_path):
    cli("packet", "new", tmp_path / "packet", "--manual")
    solutions = {"essay": {"design.md": "# A design\n\nQueues *everywhere*.\n"}}
    cohort = new_cohort(tmp_path, solutions, packet=tmp_path / "packet", grade=True)
    candidate = ids(cohort)["essay"]
    pages = [page(cohort, "index"), page(cohort, candidate), read(rk.feedback(cohort, candidate))]
    for said in [*pages, read(rk.interview(cohort, candidate))]:
        assert not re.findall(r"(?i)\b(?:ran|runs?|runtime|sandbox|isolation|cases)\b", said)
    assert "A design Queues everywhere." in pages[1]


@pytest.mark.browser
def test_pages_print_whole_follow_the_theme_and_are_labelled_on_a_phone(explained, browser):
    rk.decide(explained, ids(explained)["right"], "hold", by="The panel", reason="Later.")
    rk.report(explained)
    shown = browser.new_page(viewport={"width": 375, "height": 700}, color_scheme="dark")
    shown.goto((explained / "reports/index.html").as_uri())
    first = " ".join(shown.locator("section:not(#decisions) tbody tr").first.inner_text().split())
    assert re.search("Rubric ↑ Meets the bar .*Decision ◔ Hold", first)
    assert shown.get_by_role("link").first.bounding_box()["y"] < 400
    shown.goto((explained / "reports" / f"{ids(explained)['accents']}.html").as_uri())
    shown.evaluate("document.querySelectorAll('details').forEach(each => each.open = false)")
    folded = shown.locator("#source .code").first
    background = "getComputedStyle(document.body).backgroundColor"
    assert (shown.evaluate(background), folded.evaluate("each => each.checkVisibility()")) == (
        "rgb(20, 23, 28)",
        False,
    )
    shown.emulate_media(media="print")
    assert (shown.evaluate(background), folded.evaluate("each => each.checkVisibility()")) == (
        "rgb(255, 255, 255)",
        True,
    )


ANY_START = """
format = 3
name = "echo"
pass_mark = 1
runtime = { language = "python" }
entry = { start = "any" }
check = [{ id = "echoes", points = 1 }]
"""
ECHOES = """
from reviewkit import Case, require

def echoes(submission, case):
    "It repeats its input."
    run = submission.run(stdin=case.data["text"])
    require(run.stdout.strip() == case.data["text"], "It said something else.", got=run.stdout)

def draw(rng):
    yield Case(check="echoes", data={"text": "hello"}, public=True)
"""


def test_pages_say_how_work_starts_and_who_settled_one_that_did_not(tmp_path):
    files = {"packet.toml": ANY_START, "prompt.md": "Echo.", "sealed/checks.py": ECHOES}
    solutions = {
        "plain": {"main.py": "print(input())\n"},
        "guided": {"run.sh": "exit 3\n", "echo.py": "print(input())\n"},
        "broken": {"main.py": "raise SystemExit('out of ' + 'ideas')\n"},
    }
    cohort = new_cohort(tmp_path, solutions, packet=write(tmp_path / "packet", files), grade=True)
    who = ids(cohort)
    assert "It starts with python main.py, from main.py." in page(cohort, who["plain"])
    assert page(cohort, "index").count("reviewkit cannot tell whose fault") == 2
    assert re.search(
        "Ungraded .*cannot tell whose fault.* out of ideas .*Waiting", page(cohort, who["broken"])
    )

    rk.choose(cohort, who["guided"], start="python echo.py", by="Lead A", reason="The README says so.")
    rk.choose(cohort, who["broken"], count_failure=True, by="Lead B", reason="It gives up.")
    rk.grade(cohort)
    assert re.search("Start chosen by Lead A .* Failure counted by Lead B", page(cohort, "index"))
    for name, wanted in [
        ("guided", "It starts with python echo.py.* Lead A, .{20}: The README says so."),
        ("broken", "not proved to be the candidate.s, as Lead B chose on .{20}: It gives up."),
    ]:
        assert re.search(wanted, page(cohort, who[name]))
        assert re.search(wanted, read(rk.interview(cohort, who[name])))
        assert not re.search("Lead [AB]|README|gives up", rk.feedback(cohort, who[name]))
    assert "out of ideas" in rk.feedback(cohort, who["broken"])
