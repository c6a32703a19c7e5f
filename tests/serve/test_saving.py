"""The saving rules in real browsers: a blocked main thread, a stalled server and two tabs."""

import contextlib
import re

import psutil
import pytest
from helpers import SOLUTIONS, ids, new_cohort, pdf, wait_until, write
from playwright.sync_api import expect
from visiting import NOTE, FirefoxTab, Visit, firefox, serving

import reviewkit as rk

pytestmark = pytest.mark.browser

A = "Reviewer A"

# anywidget starts a two-second timer just before it loads a widget's script.
BLOCK_WHILE_OPENING = """
const timeout = AbortSignal.timeout;
AbortSignal.timeout = (ms) => {
  if (ms !== 2000 || window.blocked) return timeout.call(AbortSignal, ms);
  window.blocked = true;
  const late = new AbortController();
  queueMicrotask(() => { for (const end = Date.now() + 2100; Date.now() < end; ); late.abort(); });
  return late.signal;
};"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server for all these tests, each of which reviews a candidate of its own."""
    root = tmp_path_factory.mktemp("saving")
    long = {"solution.py": SOLUTIONS["right"]["solution.py"] + "pass\n" * 200, "notes.txt": "One.\n"}
    names = ("blocked", "stalled", "reloaded", "tabs", "firefox", "comments", "phone")
    cohort = new_cohort(root, {name: long | {"id.txt": str(n)} for n, name in enumerate(names)}, grade=True)
    with serving(root, "serve", cohort, "--reviewer", A) as links:
        yield cohort, links[A], root


@pytest.fixture
def context(browser):
    with browser.new_context(viewport={"width": 1300, "height": 800}) as made:
        yield made


def reviewing(context, served, name):
    cohort, link, _ = served
    visit = Visit(context, link, cohort)
    visit.go_to(ids(cohort)[name])
    return visit


def said(served, name):
    shown = rk.standing(served[0], ids(served[0])[name])
    events = (each for each in shown.events if each.kind != "retraction")
    return [(each.kind, each.points, each.text) for each in events if shown.state_of(each) == "current"]


def stored(served, name):
    return len(rk.standing(served[0], ids(served[0])[name]).events)


def message(visit):
    return visit.screen.locator(".rk-bar .notice:visible")


@contextlib.contextmanager
def stalled(visit):
    (kernel,) = (each for each in psutil.Process().children(True) if visit.kernel in " ".join(each.cmdline()))
    kernel.suspend()
    try:
        yield
    finally:
        kernel.resume()


def test_a_browser_that_was_busy_while_the_page_opened_saves_once_and_says_so(context, served):
    context.add_init_script(BLOCK_WHILE_OPENING)
    visit = reviewing(context, served, "blocked")
    assert visit.page.evaluate("window.blocked")
    visit.box(NOTE).fill("Once")
    visit.click("Save")
    visit.page.evaluate("for (const end = Date.now() + 3100; Date.now() < end; );")
    expect(message(visit)).to_have_text(re.compile(r"^Saved\. c-\w+: a note\.$"))
    expect(visit.box(NOTE)).to_have_value("")
    visit.click("Save")
    visit.sees("nothing new to save")
    assert said(served, "blocked") == [("note", None, "Once")]
    wait_until(lambda: "Once" in (served[0] / f"reports/{ids(served[0])['blocked']}.html").read_text())


def test_saves_that_land_after_a_stall_are_stored_once_and_typing_goes_on(context, served):
    visit = reviewing(context, served, "stalled")
    visit.choose("2 · Readable")
    visit.box(NOTE).fill("Half a")
    with stalled(visit):
        visit.click("Save")
        expect(message(visit)).to_contain_text("Not saved yet")
        visit.click("Save")
        visit.choose("3 · A pleasure")
        visit.box(NOTE).press("End")
        visit.page.keyboard.type(" tho")
    expect(message(visit)).to_contain_text("Saved. ")
    visit.answered_all()
    assert stored(served, "stalled") == 2
    visit.page.keyboard.type("ught")  # The form was drawn again, and the caret has stayed.
    visit.click("Save")
    visit.sees("a mark of 3 on style, a note.")
    assert said(served, "stalled") == [("mark", 3, ""), ("note", None, "Half a thought")]


def test_a_page_learns_from_the_stored_events_what_another_saved(context, served):
    visit = reviewing(context, served, "reloaded")
    visit.box(NOTE).fill("Sent and never answered")
    with stalled(visit):
        visit.click("Save")
        drafts = visit.page.evaluate("Object.entries(localStorage)")
    visit.sees("Saved. ")
    visit.page.evaluate("(all) => all.forEach((each) => localStorage.setItem(...each))", drafts)
    visit.page.reload()  # As if it had been closed before the answer came.
    visit.sees("What you sent earlier")
    expect(visit.box(NOTE)).to_have_value("")
    assert stored(served, "reloaded") == 1


def test_an_older_tab_does_not_replace_a_newer_mark_unseen(context, served):
    older, newer = (reviewing(context, served, "tabs") for _ in range(2))
    newer.box(NOTE).fill("In both")
    expect(older.box(NOTE)).to_have_value("In both")
    newer.choose("3 · A pleasure")
    newer.click("Save")
    newer.sees("Saved. ")
    older.page.bring_to_front()
    expect(older.box(NOTE)).to_have_value("")
    older.choose("0 · Hard")
    older.button("Save and next").dblclick()
    older.sees("Not saved. You have saved a mark of 3 on style elsewhere")
    older.sees("You gave 3")
    assert stored(served, "tabs") == 2
    older.click("Save")
    older.sees("a mark of 0 on style")
    assert said(served, "tabs") == [("note", None, "In both"), ("mark", 0, "")]


def test_in_firefox_too_an_older_tab_is_refused_once(served, tmp_path):
    cohort, link, _ = served
    candidate = ids(cohort)["firefox"]
    with firefox(tmp_path) as ask:
        older, newer = (FirefoxTab(ask, link) for _ in range(2))
        for tab in (older, newer):
            tab.go_to(candidate)
        newer.mark_and_save("3", then="a mark of 3 on style.")
        older.mark_and_save("0", then="Not saved. You have saved a mark of 3 on style elsewhere")
        assert said(served, "firefox") == [("mark", 3, "")]
        older.mark_and_save("0", then=f"Saved. {candidate}: a mark of 0 on style.")
    assert (said(served, "firefox"), stored(served, "firefox")) == ([("mark", 0, "")], 2)


def test_a_comment_keeps_its_file_and_range_and_can_be_edited(context, served):
    visit, page = (opened := reviewing(context, served, "comments")), opened.page
    visit.tab("Source", then="click a line")
    visit.click("Comment on the file")
    page.keyboard.type("On the solution")
    page.get_by_label("File", exact=True).select_option(label="notes.txt")
    visit.sees("a comment on solution.py: On the solution")
    visit.click("Save")
    visit.sees("Saved. ")
    page.get_by_label("File", exact=True).select_option(label="solution.py")
    for line, held in ((150, []), (152, ["Shift"])):
        page.locator(f'[data-n="{line}"]').click(position={"x": 30, "y": 8}, modifiers=held)
    page.keyboard.type("Needles")
    expect(page.locator('[data-n="152"] + form')).to_be_in_viewport()
    expect(page.locator(".rk-chosen")).to_have_count(3)
    page.keyboard.press("Control+Enter")
    remark = page.locator('[data-n="152"] + .rk-remark')
    expect(remark).to_contain_text("solution.py, lines 150\N{EN DASH}152")
    remark.get_by_role("button", name="Edit").click()
    visit.box("A comment").fill("Needless")
    visit.click("Save comment")
    expect(remark).to_contain_text("Needless")
    comments = rk.standing(served[0], ids(served[0])["comments"]).comments
    assert [(each.lines.file, each.lines.first, each.lines.last, each.text) for each in comments] == [
        ("solution.py", None, None, "On the solution"),
        ("solution.py", 150, 152, "Needless"),
    ]


def test_a_pdf_is_read_commented_on_and_marked_by_keys(context, tmp_path):
    checks = '{ id = "clear", points = 15, manual = true, claim = "So.", scale = { 1 = "No", 15 = "Yes" } }'
    checks += ', { id = "risks", points = 5, manual = true, claim = "It is." }'
    manifest = f'format = 2\nname = "note"\npass_mark = 9\nentry.any_of = ["*.pdf"]\ncheck = [{checks}]'
    packet = write(tmp_path / "packet", {"packet.toml": manifest, "prompt.md": "Design it."})
    sent = {"Zebulon Quarry": {"design.pdf": pdf(["By Zebulon Quarry"], ["Queues everywhere."])}}
    cohort = new_cohort(tmp_path, sent, packet=packet, grade=True)
    with serving(tmp_path, "serve", cohort, "--reviewer", A) as links:
        visit = Visit(context, links[A], cohort)
        page = visit.page
        page.locator('[data-page="2"]').get_by_role("button", name="Comment").click()
        page.keyboard.type("Which queue?")
        page.keyboard.press("Escape")
        page.keyboard.type("15m3.5ma")
        page.keyboard.press("Control+s")
        visit.sees("a mark of 15 on clear, a mark of 3.5 on risks, a comment on design.pdf, page 2, the rec")
        expect(page.locator('[data-page="2"] + .rk-remark')).to_contain_text("Which queue?")
        expect(page.get_by_alt_text("Page 1")).to_be_visible()
        assert not visit.was_sent("Zebulon")


def test_on_a_phone_the_id_save_and_a_refusal_stay_in_view(context, served):
    visit, candidate = reviewing(context, served, "phone"), ids(served[0])["phone"]
    page = visit.page
    page.set_viewport_size({"width": 390, "height": 700})
    visit.tab("Source", then="click a line")
    visit.box("Why (optional)").fill("No points yet")
    page.locator('[data-n="100"]').scroll_into_view_if_needed()
    for each in (visit.button("Save and next"), page.locator(".rk-bar").get_by_text(candidate)):
        expect(each).to_be_in_viewport()
    visit.click("Save and next")
    expect(message(visit)).to_contain_text("Not saved. The points for style are missing")
    expect(message(visit)).to_be_in_viewport()
    assert page.locator(".rk-bar").bounding_box()["height"] < 160
    page.emulate_media(color_scheme="dark")
    expect(message(visit)).to_have_css("color", "rgb(228, 232, 239)")
    page.keyboard.type("3h")
    page.keyboard.press("Control+Enter")
    visit.sees(f"Saved. {candidate}: a mark of 3 on style, the recommendation to hold.")
    expect(page.locator(".rk-in-hand")).not_to_contain_text(candidate)
    expect(page.get_by_label("Candidate", exact=True)).to_be_in_viewport()
