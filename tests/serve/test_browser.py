"""Both servers, as their commands start them, in real Chromium and with sealed/ present."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from helpers import FIXED_HIDDEN_INPUT, RIGHT, SOLUTIONS, add_cell, command, ids, markers, new_cohort, write
from playwright.sync_api import expect

import reviewkit as rk

pytestmark = pytest.mark.browser

HOSTILE = "</scRIPt ><b>x"
PATIENCE = 120_000
ECHO = "def shout(text):\n    print(text)\n    raise ValueError(text)\n"

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    # A slash cannot be in a name, so the hostile path is a folder and a file.
    hostile = {"solution.py": f"{RIGHT}# TODO {HOSTILE}\n", f"{HOSTILE}.txt": HOSTILE}
    solutions = SOLUTIONS | {"hostile": hostile, "echo": {"solution.py": ECHO}}
    return new_cohort(tmp_path_factory.mktemp("browser"), solutions, grade=True)


@pytest.fixture
def cohort(original, tmp_path):
    return shutil.copytree(original, tmp_path / "spring")


def processes_naming(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] if text.encode() in path.read_bytes() else []
    return found


def kernels(tmp_path):
    return processes_naming(str(tmp_path / "private"))


@contextlib.contextmanager
def serving(tmp_path, *words, stop):
    """Start a server for a user with no environment activated and a broken kernel of their own."""
    kernel = {"argv": ["false"], "display_name": "Broken", "language": "python"}
    home = write(tmp_path / "home", {".local/share/jupyter/kernels/python3/kernel.json": json.dumps(kernel)})
    private = tmp_path / "private"
    private.mkdir()
    env = os.environ | {"HOME": str(home), "TMPDIR": str(private), "PATH": os.defpath}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*words, "--no-browser"), env=env, **pipes) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), server.stderr.read()
            yield address
            assert not processes_naming(address.partition("token=")[2])
        finally:
            server.send_signal(stop)
            errors = server.communicate(timeout=120)[1]
    assert server.returncode == 0 and "Traceback" not in errors
    assert not kernels(tmp_path) and not list(private.glob("reviewkit-server-*"))


class Visit:
    """A page, and everything that it asked for or was sent."""

    def __init__(self, browser, address, cohort):
        self.hidden = [*markers(cohort), FIXED_HIDDEN_INPUT]
        self.urls, self.frames, self.answered, self.bodies = [], [], [], []
        self.page = browser.new_page(viewport={"width": 1400, "height": 1100})
        self.page.set_default_timeout(PATIENCE)
        self.page.on("request", lambda request: self.urls.append(request.url))
        self.page.on("requestfinished", lambda request: self.answered.append(request))
        self.page.on("websocket", self._listen)
        self.page.goto(address)

    def _listen(self, socket):
        self.urls.append(socket.url)
        socket.on("framereceived", lambda frame: self.frames.append(frame))

    def leaks(self):
        """Where a hidden value has been seen."""
        while self.answered:
            request = self.answered.pop()
            is_data = request.resource_type in ("document", "fetch", "xhr")
            if is_data and (response := request.response()) and response.status == 200:
                self.bodies.append(response.body())
        seal = rk.Seal(self.hidden)
        seen = {"page": [self.page.content()], "frame": self.frames, "response": self.bodies}
        return {
            place
            for place, parts in seen.items()
            if any(
                seal.find(each if isinstance(each, str) else each.decode(errors="replace")) for each in parts
            )
        }

    def assert_private_and_inert(self):
        assert self.frames and self.leaks() == set()
        hosts = {urlsplit(url).hostname for url in self.urls if not url.startswith(("data:", "blob:"))}
        assert hosts == {"127.0.0.1"}
        assert self.page.locator("b", has_text=re.compile(r"^x", re.IGNORECASE)).count() == 0

    def click(self, name):
        self.page.locator(".rk-screen").get_by_role("button", name=name, exact=True).first.click()

    def tab(self, title, then):
        self.page.locator(".rk-screen").get_by_role("tab", name=title).click()
        self.sees(then)

    def sees(self, text):
        expect(self.page.locator(".rk-screen").get_by_text(text).filter(visible=True).first).to_be_visible()


def test_a_reviewer_marks_in_jupyterlab(browser, cohort, tmp_path):
    candidate = ids(cohort)["hostile"]
    executed = (cohort / "notebooks" / f"{candidate}.ipynb").read_bytes()
    with serving(tmp_path, "lab", cohort, stop=signal.SIGINT) as address:
        visit = Visit(browser, address, cohort)
        page = visit.page
        page.get_by_placeholder("Your name").fill(HOSTILE)
        page.keyboard.press("Enter")
        visit.sees(f"{HOSTILE} · 0 of 7 reviewed")

        def go_to(candidate):
            queue = page.locator(".rk-top select")
            queue.select_option(queue.locator("option", has_text=candidate).get_attribute("value"))
            visit.sees(f"Your review of {candidate}")

        go_to(ids(cohort)["echo"])
        visit.sees("Public failures")
        go_to(candidate)
        visit.tab("Source", then="Unfinished work.")
        visit.click("solution.py:3")
        expect(page.locator(".listing .here")).to_have_text(f"# TODO {HOSTILE}")
        visit.tab("Diff", then=f"{HOSTILE}.txt")
        visit.tab("Evidence", then="Pins")
        visit.tab("Try it", then="A JSON list of arguments")
        page.get_by_placeholder("Your input").fill(json.dumps([HOSTILE]))
        visit.click("Run")
        expect(page.locator(".tried")).to_contain_text(HOSTILE.upper())

        page.get_by_label("2 · Readable").check()
        page.get_by_placeholder("A note for the team").press_sequentially(f"Sample {HOSTILE}")
        visit.click("Save")
        visit.sees("Saved.")
        saved = [(each.author, each.points, each.text) for each in rk.standing(cohort, candidate).events]
        assert saved == [(HOSTILE, 2, ""), (HOSTILE, None, f"Sample {HOSTILE}")]
        visit.tab("Reviews", then="Marked 2 on style")
        visit.sees(f"Sample {HOSTILE}")
        visit.assert_private_and_inert()

        visit.tab("Score sheet", then="Open the executed notebook")
        page.get_by_text("Open the executed notebook").click()
        expect(page.get_by_role("heading", name="Grade one candidate")).to_be_visible()
        visit.assert_private_and_inert()

        root, token = address.split("/lab/")[0], address.partition("token=")[2]
        assert httpx.get(f"{root}/api/contents", trust_env=False).status_code == 403
        with httpx.Client(base_url=root, params={"token": token}, trust_env=False, timeout=120) as lab:
            listed = {each["name"] for each in lab.get("/api/contents").json()["content"]}
            assert "notebooks" in listed and not listed & {"sealed", "submissions", "reviews"}
            assert lab.get("/files/cohort.toml").status_code == 200
            (cohort / "alias").symlink_to("sealed")
            for route in ("api/contents", "files", "voila/files"):
                for path in ("sealed", "sealed/cases.jsonl", "packet/%2e%2e/sealed/secret", "alias/secret"):
                    assert lab.get(f"/{route}/{path}").status_code in (403, 404), (route, path)
            notebook = lab.get("/api/contents/templates/workbench.ipynb").json()
            notebook["content"]["metadata"]["widgets"] = {"state": {}}
            assert lab.put("/api/contents/templates/workbench.ipynb", json=notebook).status_code == 200
            assert lab.put(f"/api/contents/notebooks/{candidate}.ipynb", json=notebook).status_code == 403
        assert kernels(tmp_path)
    page.close()
    assert "widgets" not in json.loads((cohort / "templates/workbench.ipynb").read_text())["metadata"]
    assert (cohort / "notebooks" / f"{candidate}.ipynb").read_bytes() == executed
    assert not list(cohort.rglob(".ipynb_checkpoints"))


def test_a_panel_filters_compares_and_decides(browser, cohort, tmp_path):
    who = ids(cohort)
    other = shutil.copytree(cohort, tmp_path / HOSTILE)
    rk.note(cohort, who["hostile"], f"Sample {HOSTILE}", by=HOSTILE)
    with serving(tmp_path, "panel", cohort, other, stop=signal.SIGTERM) as address:
        visit = Visit(browser, address, cohort)
        page = visit.page
        rows = page.locator("table.rows tbody tr")
        expect(rows).to_have_count(7)
        visit.click("Heat map")
        visit.sees("Darker red")
        page.locator(".rk-field", has_text="Verdict").locator("select").select_option(index=1)
        expect(rows).to_have_count(2)
        expect(page.get_by_role("checkbox")).to_have_count(2)
        for tick in page.get_by_role("checkbox").all():
            tick.check()
        visit.tab("Side by side", then=f"Sample {HOSTILE}")
        visit.tab("Cohorts", then="scRIPt ><b>x has 6 graded")
        visit.tab("Packet health", then="Discrimination is")
        visit.tab("Similarity", then="A lead, never a score")
        visit.tab("Candidates", then="What-if pass mark")
        page.get_by_placeholder("Candidate id").fill(who["hostile"])
        expect(rows).to_have_count(1)
        visit.click("Open")
        visit.sees(f"Decide on {who['hostile']}")
        visit.sees(f"# TODO {HOSTILE}")
        visit.click("Advance")
        page.get_by_placeholder("Why", exact=True).fill(f"Because {HOSTILE}")
        page.get_by_placeholder("Your name").fill("Panel member A")
        visit.click("Record decision")
        visit.sees("Recorded.")
        visit.sees(f"Because {HOSTILE}")
        decided = rk.standing(cohort, who["hostile"])
        assert (decided.decision.choice, decided.decision.author) == ("advance", "Panel member A")
        assert decided.decision.result == decided.digest
        visit.assert_private_and_inert()

        root, token = address.split("/?token=")
        stranger = Visit(browser, root, cohort)
        assert "/login" in stranger.page.url and not stranger.frames
        assert {urlsplit(url).hostname for url in stranger.urls} == {"127.0.0.1"}
        stranger.page.close()
        kernel = next(url for url in visit.urls if "/channels" in url).replace("ws:", "http:").split("?")[0]
        with httpx.Client(base_url=root, trust_env=False, timeout=120) as client:
            assert client.get("/", params={"token": "wrong"}).status_code == 302
            assert client.get(kernel).status_code == 403
            for path in ("cohort.toml", "sealed/cases.jsonl", "panel.ipynb", "%2e%2e/voila.json"):
                for route in ("", "files/", "voila/files/", "api/contents/"):
                    answer = client.get(f"/{route}{path}", params={"token": token}, follow_redirects=True)
                    assert answer.status_code in (403, 404), (route, path)
        assert kernels(tmp_path)
    page.close()


def test_a_planted_leak_is_caught_and_leaving_stops_the_kernel(browser, cohort, tmp_path):
    cases = f"open({str(cohort / 'sealed/cases.jsonl')!r}).read()"
    add_cell(cohort, f"import ipywidgets\nnever_shown = ipywidgets.HTML({cases})\nprint({cases})", "panel")
    with serving(tmp_path, "panel", cohort, stop=signal.SIGTERM) as address:
        visit = Visit(browser, address, cohort)
        visit.sees("What-if pass mark")
        assert visit.leaks() == {"page", "frame", "response"}

        # A page that is left takes its kernel with it.
        visit.page.goto("about:blank")
        deadline = time.monotonic() + PATIENCE / 1000
        while kernels(tmp_path):
            assert time.monotonic() < deadline
            visit.page.wait_for_timeout(100)
    visit.page.close()
