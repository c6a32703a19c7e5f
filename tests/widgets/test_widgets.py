"""The workbench and the panel, driven through their controls without a browser."""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from helpers import MANIFEST, RIGHT, cli, ids, markers, new_cohort, new_packet, write
from widgets.using import User

import reviewkit as rk
from reviewkit.cohort.reviews.recording import record

A, B = "Reviewer A", "Reviewer B"
NOTE = "A note for the team"
VARIABLES = "NAME=value OTHER='two words'"


def reviewing(cohort, name="right", reviewer=A):
    user = User(rk.Workbench(cohort, reviewer))
    user.choose(ids(cohort)[name])
    return user


def events(cohort, name="right"):
    found = rk.standing(cohort, ids(cohort)[name]).events
    return [(each.kind, each.author, each.points, each.choice, each.text) for each in found]


def resubmit(cohort, folder):
    rk.add(cohort, [write(folder / "right", {"solution.py": RIGHT + "# Again.\n"})])


def test_it_asks_for_a_name(graded):
    user = User(rk.Workbench(graded))
    user.click("Start reviewing")
    assert "The name is empty" in user.text
    user.type("Your name", A)
    user.click("Start reviewing")
    assert "Reviewer A · 0 of 5 reviewed" in user.text


def test_each_reviewer_has_an_order_of_their_own(graded):
    orders = [User(rk.Workbench(graded, f"Reviewer {letter}")).queue for letter in "ABCDEF"]
    assert len(set(map(tuple, orders))) > 1
    assert User(rk.Workbench(graded, " reviewer  a")).queue == orders[0]
    user = User(rk.Workbench(graded, A))
    user.click("← Previous")
    assert f"Your review of {orders[0][-1]}" in user.text


def test_a_review_is_saved_once_and_the_queue_moves_on(graded):
    user, candidate = reviewing(graded), ids(graded)["right"]
    user.choose("2 · Readable")
    user.type("Why (optional)", "Plain.")
    user.type(NOTE, "Short.")
    user.choose("Advance")
    user.screen.press(do="save-and-next", subject=user.state["subject"], drafts=user.drafts)
    user.click("Save and next")  # Again, before the answer to the first has come.
    said = f"Saved. {candidate}: a mark of 2 on style, a note, the recommendation to advance."
    assert said in user.text and user.drafts == {}
    assert events(graded) == [
        ("mark", A, 2, None, "Plain."),
        ("note", A, None, None, "Short."),
        ("recommendation", A, None, "advance", ""),
    ]
    assert "1 of 5 reviewed" in user.text
    assert f"Your review of {user.queue[(user.queue.index(candidate) + 1) % 5]}" in user.text


def test_a_draft_stays_with_its_candidate(graded):
    user = reviewing(graded)
    user.type(NOTE, "Half a thought")
    user.choose(ids(graded)["ascii-only"])
    assert f"Unsaved: {ids(graded)['right']}" in user.text
    user.click("Save")
    assert "nothing new to save" in user.text
    user.choose(ids(graded)["right"])
    user.click("Save")
    assert events(graded) == [("note", A, None, None, "Half a thought")]
    assert events(graded, "ascii-only") == []


def test_a_new_attempt_refuses_the_save_and_keeps_the_draft(graded, tmp_path):
    user = reviewing(graded)
    user.type(NOTE, "About the first.")
    resubmit(graded, tmp_path)
    user.click("Save and next")
    assert "Another attempt" in user.text
    assert (events(graded), user.typed(NOTE)) == ([], "About the first.")


def test_a_saved_mark_shows_as_chosen_and_takes_a_reason_and_a_note_is_taken_back(graded):
    user, candidate = reviewing(graded), ids(graded)["right"]
    user.choose("2 · Readable")
    user.type(NOTE, "Wrong person.")
    user.click("Save")
    assert [each["value"] for each in user.page.select("[name=points][checked]")] == ["2"]
    user.type("Why (optional)", "Plain.")
    user.click("Save")
    user.click("Take back")
    shown = rk.standing(graded, candidate)
    assert [(each.points, each.text) for each in shown.markings["style"].marks] == [(2, "Plain.")]
    assert shown.notes == [] and "Wrong person" not in user.text
    assert user.typed("Why (optional)") == "Plain."


def test_a_reviewer_sees_no_decision_before_they_have_finished(graded):
    rk.decide(graded, ids(graded)["right"], "decline", by=A, reason="The post is filled.")
    user = reviewing(graded)
    for title in user.tabs:
        user.tab(title)
        assert "post is filled" not in user.markup and "✕ Decline" not in user.text
    user.choose("2 · Readable")
    user.choose("Hold")
    user.tab("Score sheet")
    user.click("Save")
    assert "The post is filled." in user.text and "Meets the bar" in user.text


def test_work_that_never_started_is_shown_with_its_log_and_who_settled_it(tmp_path):
    cohort = new_cohort(tmp_path, {"right": {"solution.py": "raise OSError('No disk.')"}}, grade=True)
    user, candidate = reviewing(cohort), ids(cohort)["right"]
    told = ("cannot tell whose fault", "OSError: No disk.", "1 waiting for the lead", "2 · Readable")
    assert [each for each in told if each not in user.text] == []
    cli("choose", cohort, candidate, "--count-failure", "--by", "The lead", "--reason", "It is theirs.")
    user.click("Refresh")
    assert "as The lead chose" in user.text and "waiting for the lead" not in user.text


def test_a_screen_saves_only_what_its_role_may(graded):
    user = reviewing(graded)
    decision = {"id": "a1", "values": {"choice": "advance", "text": "Mine."}}
    user.drafts = {f"{user.state['subject']}/decision/": decision}
    user.click("Save")
    assert events(graded) == [] and "nothing new" in user.text


def test_an_adjudication_that_has_not_seen_another_is_refused_once(graded):
    candidate = ids(graded)["right"]
    for reviewer, points in ((A, 3), (B, 0)):
        rk.mark(graded, candidate, "style", points, by=reviewer)
    user = reviewing(graded)
    user.choose("3 · A pleasure", nth=1)
    user.type("Why this settles it", "Mine.")
    rk.adjudicate(graded, candidate, "style", 2, by=B, reason="Between.")
    user.click("Adjudicate")
    assert "Reviewer B has recorded another adjudication" in user.text
    assert rk.standing(graded, candidate).score == 9
    user.click("Save")
    assert rk.standing(graded, candidate).score == 10


def test_mistakes_are_messages(tmp_path):
    manifest = re.sub(r"scale = .*", "", MANIFEST).replace(
        "pass_mark", 'questions = ["Is it kind?"]\npass_mark'
    )
    packet = new_packet(tmp_path / "packet", manifest)
    cohort = new_cohort(tmp_path, {"right": {"solution.py": RIGHT}}, packet=packet, grade=True)
    user = reviewing(cohort)
    assert "Is it kind?" in user.text
    for typed, message in [("lots", "unreadable"), ("4", "out of range"), ("nan", "out of range")]:
        user.type("Points, from 0 to 3", typed)
        user.click("Save")
        assert message in user.text
    user.type("Points, from 0 to 3", "1.5")
    (cohort / "reviews").rmdir()
    (cohort / "reviews").touch()
    user.click("Save")
    assert "Check the cohort's folder" in user.text
    (cohort / "reviews").unlink()
    user.click("Save")
    assert events(cohort) == [("mark", A, 1.5, None, "")]

    cli("forget", cohort, ids(cohort)["right"], "--yes")
    user.type(NOTE, "Too late.")
    user.click("Save")
    assert "has no candidate" in user.text
    user.click("Refresh")
    assert "Nobody has been added" in user.text


def test_others_marks_appear_after_ones_own_and_can_be_adjudicated(graded):
    rk.mark(graded, ids(graded)["right"], "style", 3, by=B, note="Lovely.")
    user = reviewing(graded)
    for title in ("Reviews", "Score sheet"):
        user.tab(title)
        assert B not in user.text
    user.choose("0 · Hard")
    user.click("Save")
    assert "Reviewer B gave 3: Lovely." in user.text
    user.choose("2 · Readable", nth=1)
    user.click("Adjudicate")
    assert "The reason is empty" in user.text
    user.type("Why this settles it", "We talked.")
    user.click("Adjudicate")
    assert rk.standing(graded, ids(graded)["right"]).score == 9
    assert "disagree" not in user.text


@pytest.mark.parametrize(
    ("points", "words"), [(2, "The model proposes 2."), (None, "The model judge failed")]
)
def test_a_proposal_is_the_models_and_is_not_filled_in(graded, points, words):
    details = {"check": "style", "points": points, "quotes": ("text.upper()",)}
    record(rk.Cohort(graded), "proposal", ids(graded)["right"], "model", None, "A sample.", **details)
    user = reviewing(graded)
    assert words in user.text and "text.upper()" in user.text
    assert not user.page.select("[name=points][checked]")


def test_a_lead_opens_its_line(tmp_path):
    files = {"solution.py": RIGHT, "notes.py": "pass\n" * 80 + "# TODO mail sample@example.org\n"}
    user = reviewing(new_cohort(tmp_path, {"right": files}, grade=True))
    user.tab("Source")
    user.click("notes.py:81")
    assert 'data-n="81"' in user.markup and user.state["reveal"] == ["line", 81]
    assert "example.org" not in user.text
    user.tab("Diff")
    assert "+ return text.upper()" in user.text


def test_everything_shows_without_sealed(graded):
    candidates, hidden = ids(graded), markers(graded)
    shutil.rmtree(graded / "sealed")
    for screen in (rk.Workbench(graded, A), rk.Panel(graded)):
        user = User(screen)
        for title in user.tabs:
            user.tab(title)
            for candidate in (
                candidates.values() if title == "Decide" or isinstance(screen, rk.Workbench) else ()
            ):
                user.choose(candidate)
                assert candidate in user.text
            assert "notice fail" not in user.markup
            assert not any(value in user.markup for value in hidden)


def test_the_try_box_takes_a_bare_string_files_variables_and_a_shell_line(graded):
    user = reviewing(graded)
    user.tab("Try it")
    user.click("Run")
    assert 'Got"HI"' in user.text
    user.type("Your input", '{"a": "b"}')
    user.click("Run")
    assert r'Got"{\"A\": \"B\"}"' in user.text and '"HI"' not in user.text

    user.choose("Command line")
    user.type("Your input", 'cat a.txt - > b.txt && echo "$WORD" | tr a-z A-Z')
    user.type(VARIABLES, "WORD='two words'")
    user.type("What the command reads", "2")
    user.click("Add a file")
    user.type("The file's path", "a.txt")
    user.type("What it holds", "1")
    user.click("Run")
    assert "It printedTWO WORDS" in user.text and "It wrote b.txt12" in user.text
    user.type(VARIABLES, "WORD")
    user.click("Run")
    assert "The variables cannot be read" in user.text and "TWO WORDS" not in user.text


def test_the_try_box_reaches_nothing_of_the_cohort(graded, tmp_path):
    user = reviewing(graded)
    user.tab("Try it")
    user.choose("Command line")
    user.type("Your input", f"cat {graded}/cohort.toml {graded}/sealed/cases.jsonl | wc -c")
    user.click("Run")
    assert "It printed0" in user.text
    user.click("Add a file")
    for path in (str(tmp_path / "outside.txt"), "../outside.txt"):
        for mode in ("Call the function", "Command line"):
            user.choose(mode)
            user.type("The file's path", path)
            user.click("Run")
            assert "notice fail" in user.markup and "reviewkit failed" not in user.text, (path, mode)
    assert not (tmp_path / "outside.txt").exists()


def test_an_example_loads_with_a_click_and_a_run_is_saved_once_and_blind(graded):
    candidate = ids(graded)["short-fails"]
    user = reviewing(graded, "short-fails")
    user.tab("Try it")
    user.type("Your input", "other")
    user.click("1. a greeting")
    assert user.typed("Your input") == "hi" and 'Expected"HI"Got"hi"' in user.text
    user.type("What this run shows", "A special case")
    user.tab("Source")
    user.click("Save and next")
    assert f"Saved. {candidate}: a finding." in user.text
    user.click("← Previous")
    user.tab("Try it")
    (finding,) = rk.standing(graded, candidate).findings
    assert (finding.author, finding.text) == (A, "A special case")

    other = reviewing(graded, "short-fails", B)
    for title in ("Try it", "Reviews"):
        other.tab(title)
        assert "A special case" not in other.text
    user.click("Take back")
    assert rk.standing(graded, candidate).findings == []


def test_marking_needs_nothing_of_linux(graded):
    candidate = ids(graded)["right"]
    shutil.rmtree(graded / "sealed")
    script = f"""
import os, signal, sys
import helpers, multiprocessing.connection, psutil  # These choose their ways by the real system.
import reviewkit as rk
from widgets.using import User
for name in [name for name in sys.modules if name.startswith("reviewkit.")]:
    del sys.modules[name]
sys.modules.update(fcntl=None, resource=None, pwd=None, grp=None, termios=None)
del os.fork, os.killpg, os.getuid, signal.SIGKILL
sys.platform = "win32"
user = User(rk.Workbench({str(graded)!r}, "Reviewer A"))
user.choose({candidate!r})
user.choose("2 · Readable")
user.click("Save")
user.tab("Try it")
assert "The sandbox needs Linux" in user.text, user.text
assert "1\N{EN DASH}5 of 5" in User(rk.Panel({str(graded)!r})).text
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent.parent, check=True)
    assert rk.standing(graded, candidate).score == 9


def test_the_table_filters_and_sorts(graded):
    who = ids(graded)
    rk.mark(graded, who["short-fails"], "style", 0, by=A)
    user = User(rk.Panel(graded))
    assert user.listed == [who[n] for n in ("right", "short-fails", "ascii-only", "drops-digits", "no-entry")]
    assert (user.text.count("Unreviewed"), user.text.count("0 of 3"), user.text.count("no score")) == (
        3,
        1,
        1,
    )
    user.choose("Lowest score")
    assert (user.listed[0], user.listed[-1]) == (who["ascii-only"], who["no-entry"])
    user.choose("upper-case")
    user.choose("Heat map")
    assert user.listed == [who["ascii-only"]]
    user.type("Candidate id", "(")
    assert "Nobody matches" in user.text


def test_the_table_is_paged(graded, tmp_path):
    rk.add(graded, [write(tmp_path / f"late-{number}", {"solution.py": RIGHT}) for number in range(12)])
    user = User(rk.Panel(graded))
    first_page = user.listed
    user.click("Next →")
    assert (len(first_page), len(user.listed), len({*first_page, *user.listed})) == (15, 2, 17)
    last = user.listed[-1]
    user.click("Open", nth=-1)
    assert f"Decide on {last}" in user.text


def test_a_what_if_saves_nothing(graded):
    before, user = rk.read_tree(graded), User(rk.Panel(graded))
    user.type("mark", "5")
    assert "Advance<" not in user.markup
    user.choose("Meets the bar")
    assert user.listed == [ids(graded)["right"], ids(graded)["short-fails"]]
    assert "2 verdicts would change" in user.text
    assert rk.read_tree(graded) == before


def test_up_to_four_stand_side_by_side(graded):
    user = User(rk.Panel(graded))
    ranked = user.listed
    for candidate in ranked:
        user.send("pick", candidate)
    assert "Only 4 fit" in user.text
    user.choose("Lowest score")
    user.tab("Side by side")
    assert [each for each in user.listed if each in ranked] == ranked[:4]
    user.click("Clear the ticks")
    assert not user.page.select("[data-do=pick][checked]")


def test_a_decision_is_on_the_result_that_was_shown(graded):
    candidate, user = ids(graded)["right"], User(rk.Panel(graded))
    user.click("Open")
    user.click("Record decision")
    assert "No decision is chosen" in user.text
    user.choose("Hold")
    user.type("Why", "One more call.")
    user.type("Your name", "The panel")
    rk.mark(graded, candidate, "style", 2, by=A)
    user.click("Record decision")
    assert "has changed since it was shown" in user.text
    user.click("Record decision")
    assert events(graded)[1:] == [("decision", "The panel", None, "hold", "One more call.")]
    rk.mark(graded, candidate, "style", 3, by=A)
    user.click("Refresh")
    assert "Result changed since" in user.text
    user.tab("Candidates")
    assert "The panel: One more call." in user.text


def test_cohorts_that_share_a_name_are_kept_apart(graded, tmp_path):
    namesake = shutil.copytree(graded, tmp_path / "<i>old" / "spring")
    user = User(rk.Panel(graded, namesake, graded))
    user.tab("Cohorts")
    assert "<i>old/spring has 4 graded: too few" in user.text and "<i>old" not in user.markup
    user.tab("Decide")
    user.type("Why", "For the first cohort.")
    user.choose("<i>old/spring")
    assert user.typed("Why") == ""


def test_an_empty_cohort_shows(tmp_path):
    user = User(rk.Panel(new_cohort(tmp_path, {})))
    for title in user.tabs:
        user.tab(title)
    user.tab("Decide")
    assert "Nobody has been added" in user.text


@pytest.mark.parametrize("server", ["lab", "panel"])
def test_a_server_that_cannot_start_says_why(graded, tmp_path, server):
    assert "is not a cohort" in cli(server, tmp_path, "--no-browser", code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli(server, graded, "--no-browser", "--port", taken.getsockname()[1], code=2)
    assert "is in use" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("name", ["workbench", "panel"])
def test_the_notebooks_are_valid_and_clean(graded, name):
    notebook = nbformat.read(graded / "templates" / f"{name}.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
