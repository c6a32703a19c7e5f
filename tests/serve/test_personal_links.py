"""`serve` behind nginx, with several people in Chromium and sealed/ present."""

import json
import re
import shutil
import stat
import uuid
from urllib.parse import urlsplit

import httpx
import pytest
from helpers import cli, ids, processes_with, wait_until
from playwright.sync_api import expect
from visiting import NOTE, Visit, kernels, proxy, serving, token

import reviewkit as rk
from reviewkit.serve.addresses import Address
from reviewkit.serve.links import issue_token, token_path

A, B, MEMBER = "Reviewer A", "Reviewer B", "Panel member"

# Sends one message to a kernel as the page's own person, and then a harmless one, whose reply ends the wait.
SEND = """([kernel, messages]) => new Promise((done) => {
  const address = new URL(`api/kernels/${kernel}/channels`, location);
  const socket = new WebSocket(address.href.replace("http", "ws"));
  socket.onerror = () => done("refused");
  socket.onopen = () => messages.forEach((each) => socket.send(each));
  socket.onmessage = ({data}) => JSON.parse(data).header.msg_type === "comm_info_reply" && done("answered");
})"""
FETCH = """async ([method, path]) => {
  const headers = {"X-XSRFToken": document.cookie.match(/_xsrf=([^;]*)/)[1]};
  return (await fetch(new URL(path, location), {method, headers})).status;
}"""


def message(kind, **content):
    header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "test", "version": "5.3"}
    parts = {"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"}
    return json.dumps(parts)


def said(cohort, candidate):
    return [
        (each.kind, each.author, each.points, each.text) for each in rk.standing(cohort, candidate).events
    ]


@pytest.mark.browser
def test_each_person_has_their_own_name_marks_and_kernel(browser, graded, tmp_path):
    candidate, ran = ids(graded)["right"], tmp_path / "ran"
    people = "--reviewer", A, B, "--panel", MEMBER, "--panel", B
    with (
        proxy(tmp_path / "proxy") as flags,
        serving(tmp_path, "serve", graded, *people, *flags, people=3) as links,
    ):
        assert list(links) == [A, B, MEMBER] and len(set(links.values())) == 3
        first = Visit(browser, links[A], graded)
        first.go_to(candidate)
        assert first.box("Your name").count() == first.page.locator("a[data-notebook], .pages").count() == 0
        first.page.get_by_label("3 · A pleasure").check()
        first.box("Why (optional)").fill("Sample reason")
        first.box(NOTE).fill("Sample note")
        first.click("Save")
        first.sees("Saved.")
        assert said(graded, candidate) == [("mark", A, 3, "Sample reason"), ("note", A, None, "Sample note")]

        # The second reviewer is on the panel too, and is blind in both.
        second = Visit(browser, f"{links[B]}&page=2", graded)
        second.tab("Decide", then="Finish your own review")
        second.received()
        second.page.get_by_role("link", name="Review spring").click()
        second.go_to(candidate)
        second.tab("Reviews", then="Others\N{RIGHT SINGLE QUOTATION MARK} marks on a check appear")
        assert not second.was_sent(A) and not second.was_sent("Sample reason")
        second.page.get_by_label("0 · Hard").check()
        second.click("Save")
        second.sees("Reviewer A gave 3: Sample reason")
        assert not second.was_sent("Sample note")

        second.tab("Try it", then="changes no score")
        second.choose("Command line")
        second.box("Your input").fill(f"cat {graded}/sealed/cases.jsonl {graded}/reviews/*/* && echo > {ran}")
        second.click("Run")
        second.sees("Exit status")
        second.click("Save to my review")
        second.sees("a finding.")
        assert not second.was_sent("Sample note")
        assert said(graded, candidate)[3] == ("finding", B, None, "")

        run = message("execute_request", code=f"open({str(ran)!r}, 'w')", silent=False)
        own, messages = second.kernel, [run, message("comm_info_request")]
        assert second.page.evaluate(SEND, [own, messages]) == "answered" and not ran.exists()
        assert second.page.evaluate(SEND, [first.kernel, messages]) == "refused"
        assert second.page.evaluate(FETCH, ["GET", f"api/kernels/{own}"]) == 200
        for request in (
            ["GET", f"api/kernels/{first.kernel}"],
            ["DELETE", f"api/kernels/{first.kernel}"],
            ["POST", f"voila/api/shutdown/{first.kernel}"],
        ):
            assert second.page.evaluate(FETCH, request) == 403, request
        assert first.page.evaluate(FETCH, ["GET", "?page=2"]) == 404  # Not on the panel.
        for route in ("", "files/", "voila/files/", "voila/render/", "api/contents/"):
            for path in ("cohort.toml", "sealed/cases.jsonl", "page.ipynb", "..%2fguests.json"):
                assert second.page.evaluate(FETCH, ["GET", route + path]) in (403, 404), (route, path)

        member = Visit(browser, links[MEMBER], graded)
        member.tab("Decide", then="Decide on")
        member.go_to(candidate, then="Decide on")
        assert member.box("Your name").count() == 0
        member.page.get_by_label("2 · Readable").check()
        member.box("Why this settles it").fill("Between the two.")
        member.button("Adjudicate").dblclick()
        member.sees("an adjudication of 2 on style")
        member.choose("Hold")
        member.box("Why").fill("One more call.")
        rk.decide(graded, candidate, "decline", by="Another member", reason="Decided meanwhile.")
        member.button("Record decision").dblclick()
        member.sees("Not saved. Another member has recorded another decision")
        member.sees("Decided meanwhile.")
        assert rk.standing(graded, candidate).decision.choice == "decline"
        member.button("Record decision").dblclick()
        member.sees("Recorded.")
        assert said(graded, candidate)[4:] == [
            ("adjudication", MEMBER, 2, "Between the two."),
            ("decision", "Another member", None, "Decided meanwhile."),
            ("decision", MEMBER, None, "One more call."),
        ]

        cli("serve", graded, "--withdraw", "reviewer a")
        first.sees("This link was withdrawn")
        first.box(NOTE).fill("Too late")
        first.click("Save")
        first.sees("Not saved. This link was withdrawn")
        assert len(said(graded, candidate)) == 7
        for visit in (first, second, member):
            visit.assert_private_and_inert()
        for address in (links[A], links[A].partition("?")[0]):
            assert first.page.goto(address).status == 403
        assert second.page.goto(links[A]).status == 403  # Nor does it fall back on this browser's cookie.
        expect(second.page.get_by_text("This link does not work")).to_be_visible()
        for visit in (first, second, member):
            visit.page.close()


@pytest.mark.browser
def test_nothing_typed_is_lost_when_the_server_stops(browser, graded, tmp_path):
    candidate, words = ids(graded)["short-fails"], ("serve", graded, "--reviewer", A)
    with serving(tmp_path, *words) as links:
        visit = Visit(browser, links[A], graded)
        visit.go_to(candidate)
        visit.choose("Decline")
        visit.page.get_by_label("0 · Hard").check()
        for clear in (visit.page.locator(".rk-clear").last, visit.button("Clear")):
            clear.click()
        visit.box(NOTE).fill("The first note")
        visit.click("Save")
        visit.sees("Saved.")
        assert said(graded, candidate) == [("note", A, None, "The first note")]
    visit.sees("The server cannot be reached")
    visit.page.get_by_label("2 · Readable").check()
    visit.box(NOTE).press_sequentially("Half a")
    visit.click("Save")
    visit.sees("Not saved")
    assert visit.screen.get_by_text("Saved. c-").count() == 0
    visit.box(NOTE).press_sequentially(" thought")  # It never leaves the box.
    with serving(tmp_path, *words) as again:
        assert again == links
        visit.sees("was restarted")
        visit.page.reload()
        visit.sees(f"Your review of {candidate}")
        expect(visit.box(NOTE)).to_have_value("Half a thought")
        visit.click("Save")
        visit.sees("Saved.")
        assert said(graded, candidate)[1:] == [("mark", A, 2, ""), ("note", A, None, "Half a thought")]
        assert not any("draft" in key for key in visit.page.evaluate("Object.keys(localStorage)"))

        # A page that is left takes its kernel with it.
        assert processes_with(f"kernel-{visit.kernel}")
        visit.page.goto("about:blank")
        wait_until(lambda: visit.page.wait_for_timeout(50) or not processes_with(f"kernel-{visit.kernel}"))
        wait_until(lambda: len(kernels(tmp_path)) == 1)  # The spare.
        root = links[A].partition("?")[0]
        asked = {"params": {"token": token(links[A])}, "trust_env": False}
        assert httpx.get(root, headers={"Host": "elsewhere.test"}, **asked).status_code == 403
    visit.page.close()


def test_a_token_stays_out_of_every_copy_and_is_new_after_a_withdrawal(graded, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    copy = shutil.copytree(graded, tmp_path / "copy", ignore=shutil.ignore_patterns("sealed"))
    for cohort, home in ((graded, graded / "sealed"), (copy, tmp_path / "state")):
        path = token_path(rk.Cohort(cohort), A)
        first = issue_token(path)
        assert path.is_relative_to(home) and stat.S_IMODE(path.stat().st_mode) == 0o600
        assert issue_token(token_path(rk.Cohort(cohort), " reviewer  A")) == first
        assert "has no link" in cli("serve", cohort, "--withdraw", B, code=2).stderr
        cli("serve", cohort, "--withdraw", A)
        assert issue_token(path) != first
        path.write_text("")
        assert re.fullmatch("[0-9a-f]{48}", issue_token(path))
    assert rk.verify(graded).problems == []


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("https://Hiring.test:443", "https://hiring.test/"),
        (" https://hiring.test/a/b-2 ", "https://hiring.test/a/b-2/"),
        ("http://[::1]:8080/x/", "http://[::1]:8080/x/"),
    ],
)
def test_a_public_address_is_written_as_a_browser_sends_it(given, public):
    address = Address.choose("test", 0, given)
    assert address.public == public and urlsplit(address.local).path == urlsplit(public).path


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hiring.test/x",
        "ftp://hiring.test",
        "https://a.test:x",
        "https://a.test/?q",
        "https://a.test/(/..",
    ],
)
def test_a_bad_public_address_is_refused(graded_original, url):
    done = cli("serve", graded_original, "--panel", MEMBER, "--public-url", url, code=2)
    assert "cannot be the public address" in done.stderr and done.stdout == ""


def test_somebody_must_be_named(graded_original):
    assert "Nobody was named" in cli("serve", graded_original, code=2).stderr
    assert "The name is empty" in cli("serve", graded_original, "--reviewer", " ", code=2).stderr
