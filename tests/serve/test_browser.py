"""Both servers, as their commands start them, in real Chromium and with sealed/ present."""

import json
import shutil
import signal
from urllib.parse import urlsplit

import httpx
import pytest
from helpers import MANIFEST, RIGHT, SOLUTIONS, add_cell, ids, new_cohort, new_packet
from playwright.sync_api import expect
from visiting import HOSTILE, NOTE, OpenNotebook, Visit, kernels, proxy, serving, token

import reviewkit as rk

pytestmark = pytest.mark.browser

ECHO = "def shout(text):\n    print(text)\n    raise ValueError(text)\n"
README = "# The plan\n\n<script>document.title = 'ran'</script>\n\n![](http://127.0.0.1:9/outside.png)\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    # A slash cannot be in a name, so the hostile path is a folder and a file.
    hostile = {
        "solution.py": RIGHT + "pass\n" * 150 + f"# TODO {HOSTILE}\n",
        f"{HOSTILE}.txt": HOSTILE,
        "README.md": README,
        "essay.pdf": b"%PDF-1.4\0",
    }
    solutions = SOLUTIONS | {"hostile": hostile, "echo": {"solution.py": ECHO}}
    return new_cohort(tmp_path_factory.mktemp("browser"), solutions, grade=True)


@pytest.fixture
def cohort(original, tmp_path):
    return shutil.copytree(original, tmp_path / "spring")


def test_a_reviewer_marks_in_jupyterlab_behind_a_proxy(browser, cohort, tmp_path):
    candidate = ids(cohort)["hostile"]
    fixed = [cohort / "notebooks" / f"{candidate}.ipynb", cohort / "templates/workbench.ipynb"]
    before = [path.read_bytes() for path in fixed]
    with (
        proxy(tmp_path / "proxy") as flags,
        serving(tmp_path, "lab", cohort, "--no-browser", *flags, stop=signal.SIGINT) as links,
    ):
        visit = Visit(browser, links[""], cohort)
        page = visit.page
        visit.box("Your name").fill(HOSTILE)
        page.keyboard.press("Enter")
        visit.sees(f"{HOSTILE} · 0 of 7 reviewed")
        visit.go_to(ids(cohort)["echo"])
        visit.sees("Public failures")
        visit.go_to(candidate)
        visit.tab("Source", then="Unfinished work.")
        visit.click("solution.py:153")
        here = page.locator(".listing .here")
        expect(here).to_have_text(f"# TODO {HOSTILE}")
        expect(here).to_be_in_viewport()

        visit.answered_all()
        for line, held in ((151, []), (153, ["Shift"])):
            page.locator(f'.listing [data-n="{line}"]').click(position={"x": 30, "y": 8}, modifiers=held)
        page.keyboard.type(f"Sample {HOSTILE}")
        visit.click("Save comment")
        expect(page.locator(".listing .rk-remark")).to_be_in_viewport()
        (comment,) = rk.standing(cohort, candidate).comments
        assert (comment.lines.first, comment.lines.last, comment.for_candidate) == (151, 153, False)

        # JupyterLab would take these keys as orders to change the cell, delete it and save the notebook.
        here_or_there = page.locator('.listing [data-n="150"]')
        here_or_there.click()
        for key in "xxbym2":
            page.keyboard.press(key)
        visit.box(NOTE).press_sequentially("Sample note")
        page.keyboard.press("Control+s")
        visit.sees("a mark of 2 on style, a note.")
        saved = [(each.author, each.points, each.text) for each in rk.standing(cohort, candidate).events]
        assert saved[1:] == [(HOSTILE, 2, ""), (HOSTILE, None, "Sample note")]
        here_or_there.click()
        page.keyboard.press("n")
        expect(page.locator(".form-title")).not_to_contain_text(candidate)
        page.keyboard.press("p")
        visit.sees(f"Your review of {candidate}")
        kinds = "[...jupyterapp.shell.currentWidget.model.cells].map((cell) => cell.type)"
        assert (
            page.evaluate(kinds)[:3] == ["markdown", "code", "code"]
            and not page.locator(".jp-Dialog").count()
        )

        visit.tab("Diff", then=f"{HOSTILE}.txt")
        visit.tab("Evidence", then="Pins")
        visit.tab("Reviews", then="Marked 2 of 3 on style")
        visit.tab("Try it", then="changes no score")
        visit.box("Your input").fill(HOSTILE)
        page.keyboard.press("Control+Enter")  # Anywhere else, this is Save and next.
        expect(page.locator(".tried")).to_contain_text(HOSTILE.upper())
        visit.assert_private_and_inert()

        visit.tab("Score sheet", then="Open the executed notebook")
        visit.click("Keep a scratch copy")
        page.get_by_text("Open your scratch copy").click()
        page.wait_for_function("jupyterapp.shell.currentWidget.context?.path.startsWith('scratch/')")
        visit.assert_private_and_inert()

        root = f"http://127.0.0.1:{flags[1]}/team/spring"
        assert httpx.get(f"{root}/api/contents", trust_env=False).status_code == 403
        with httpx.Client(
            base_url=root, params={"token": token(links[""])}, trust_env=False, timeout=120
        ) as lab:
            listed = {each["name"] for each in lab.get("/api/contents").json()["content"]}
            assert "notebooks" in listed and not listed & {"sealed", "submissions", "reviews", "analysis"}
            assert lab.get("/files/cohort.toml").status_code == 200
            assert lab.get("/files/cohort.toml", headers={"Host": "elsewhere.test"}).status_code == 403
            (cohort / "alias").symlink_to("sealed")
            withheld = "sealed/cases.jsonl", "packet/%2e%2e/sealed/secret", "analysis/cohort_report.ipynb"
            for route in ("api/contents", "files", "voila/files"):
                for path in ("sealed", "alias/secret", *withheld):
                    assert lab.get(f"/{route}/{path}").status_code in (403, 404), (route, path)
            notebook = lab.get("/api/contents/templates/workbench.ipynb").json()
            notebook["content"]["metadata"]["widgets"] = {"state": {}}
            assert lab.put("/api/contents/scratch/own.ipynb", json=notebook).status_code == 201
            for path in fixed:
                assert lab.put(f"/api/contents/{path.relative_to(cohort)}", json=notebook).status_code == 403
        assert kernels(tmp_path)
    page.close()
    assert "widgets" not in json.loads((cohort / "scratch/own.ipynb").read_text())["metadata"]
    assert [path.read_bytes() for path in fixed] == before
    assert not list(cohort.rglob(".ipynb_checkpoints"))


def test_a_finding_is_made_in_a_notebook_on_a_copy_without_sealed(browser, tmp_path):
    packet = new_packet(tmp_path / "packet", f"format = 2\nexamples = true\n{MANIFEST}")
    source = {
        "solution.py": "def shout(text):  # Zebulon Quarry\n    return text.encode().upper().decode()\n"
    }
    cohort = new_cohort(tmp_path, {"Zebulon Quarry": source}, packet=packet, grade=True)
    copy = shutil.copytree(cohort, tmp_path / "copy", ignore=shutil.ignore_patterns("sealed"))
    (candidate,) = ids(cohort).values()
    with serving(tmp_path, "lab", copy, "--by", "Reviewer A", "--no-browser") as links:
        visit = Visit(browser, links[""], cohort)
        visit.screen.get_by_text("Open the executed notebook").click()
        notebook = OpenNotebook(visit.page, f"notebooks/{candidate}.ipynb")
        notebook.run_all()
        replayed = notebook.cell("them.replay(0)")
        expect(replayed).not_to_contain_text("as it was recorded")
        expect(replayed).to_contain_text("Expected")
        expect(notebook.cell("run.where()")).to_contain_text("text.encode().upper()")

        changed = notebook.rewrite("run = them.call(", 'run = them.call("ñandú"); run')
        expect(changed).to_contain_text('"ñANDú"')
        saved = notebook.rewrite("# run.save(", 'run.save("Accents are left alone")')
        expect(saved.locator(".jp-OutputArea")).to_contain_text("Reviewer A")
        assert (
            not visit.was_sent("Zebulon")
            and not visit.page.locator(".jp-RenderedText[data-mime-type*=stderr]").count()
        )
        visit.assert_private_and_inert()
    visit.page.close()
    rk.merge(cohort, [copy])
    rk.report(cohort)
    page = (cohort / f"reports/{candidate}.html").read_text()
    assert [each for each in ("Accents are left alone", "ñANDú", "Reviewer A") if each not in page] == []


def test_a_panel_filters_compares_and_decides(browser, cohort, tmp_path):
    who = ids(cohort)
    other = shutil.copytree(cohort, tmp_path / HOSTILE)
    rk.note(cohort, who["hostile"], f"Sample {HOSTILE}", by=HOSTILE)
    with (
        proxy(tmp_path / "proxy", host="$proxy_host") as flags,
        serving(tmp_path, "panel", cohort, other, "--no-browser", *flags) as links,
    ):
        visit = Visit(browser, links[""], cohort)
        page = visit.page
        rows = page.locator("table.rows tbody tr")
        expect(rows).to_have_count(7)
        visit.choose("Heat map")
        visit.sees("Stronger red")
        page.locator(".rk-field", has_text="Verdict").locator("select").select_option(index=1)
        expect(rows).to_have_count(2)
        expect(page.get_by_role("checkbox")).to_have_count(2)
        for tick in page.get_by_role("checkbox").all():
            tick.check()
            visit.answered_all()
        visit.tab("Cohorts", then="scRIPt ><b>x has 6 graded")
        visit.tab("Packet health", then="Discrimination is")
        visit.tab("Similarity", then="A lead, never a score")

        page.set_viewport_size({"width": 390, "height": 800})
        visit.reload()
        expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
        visit.tab("Side by side", then=f"Sample {HOSTILE}")
        cells = page.locator("table.sides td").all()
        assert all(300 < cell.bounding_box()["width"] < 390 for cell in cells[:6])
        visit.tab("Candidates", then="What-if pass mark")
        visit.box("Candidate id").fill(who["hostile"])
        expect(rows).to_have_count(1)
        visit.click("Open")
        visit.sees(f"Decide on {who['hostile']}")
        visit.sees(f"# TODO {HOSTILE}")
        files = page.get_by_label("File", exact=True)
        files.select_option(label="README.md")
        expect(page.get_by_role("heading", name="The plan")).to_be_visible()
        files.select_option(label="essay.pdf")
        page.get_by_text("The file itself is not masked").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download essay.pdf").click()
        assert download.value.path().read_bytes() == b"%PDF-1.4\0" and page.title() != "ran"

        visit.choose("Advance")
        visit.box("Why").fill(f"Because {HOSTILE}")
        visit.box("Your name").fill("Panel member A")
        visit.click("Record decision")
        visit.sees("Recorded.")
        visit.sees(f"Because {HOSTILE}")
        decided = rk.standing(cohort, who["hostile"])
        assert (decided.decision.choice, decided.decision.author) == ("advance", "Panel member A")
        assert decided.decision.result == decided.digest
        visit.assert_private_and_inert()

        stranger = Visit(browser, links[""].partition("?")[0], cohort)
        assert "/team/spring/login" in stranger.page.url and not stranger.frames
        assert {urlsplit(url).hostname for url in stranger.urls} == {visit.host}
        stranger.page.close()
        root = f"http://127.0.0.1:{flags[1]}/team/spring"
        assert httpx.get(f"{root}/api/kernels/{visit.kernel}/channels", trust_env=False).status_code == 403
    visit.box("Why").fill("After all")
    visit.click("Record decision")
    visit.sees("Not saved")
    assert (
        visit.screen.get_by_text("Recorded.").count() == 0 and visit.box("Why").input_value() == "After all"
    )
    page.close()


def test_a_planted_leak_is_caught(browser, cohort, tmp_path):
    cases = f"open({str(cohort / 'sealed/cases.jsonl')!r}).read()"
    add_cell(cohort, f"import ipywidgets\nnever_shown = ipywidgets.HTML({cases})\nprint({cases})", "panel")
    with serving(tmp_path, "panel", cohort, "--no-browser") as links:
        visit = Visit(browser, links[""], cohort)
        visit.sees("What-if pass mark")
        assert visit.leaks() == {"page", "frame", "response"}
    visit.page.close()
