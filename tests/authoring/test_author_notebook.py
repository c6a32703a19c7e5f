"""notebooks/author_packet.ipynb, as an author corrects it and as JupyterLab shows it."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from helpers import wait_until, write
from playwright.sync_api import expect

NOTEBOOK = Path(__file__).parents[2] / "notebooks/author_packet.ipynb"


def test_every_cell_can_be_corrected_and_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *cells, last = (cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code")
    namespace = {}
    for source in cells:
        exec(source.replace("workspace/slug.py", "workspace/slugs.py"), namespace)
        corrected = source.replace("are lower-cased", "are made small").replace("changes-nothing", "idle")
        exec(corrected, namespace)
    *statements, shown = last.split("\n")
    exec("\n".join(statements), namespace)
    pages = {
        title: Path(link).read_text()
        for title, link in re.findall(r"\[(.+)\]\((.+)\)", eval(shown, namespace).data)
    }
    assert pages.keys() == {"reference", "keeps-punctuation", "idle"}
    assert [each.name for each in Path("take-home/slugs/workspace").iterdir()] == ["slug.py"]
    assert "Words are made small" in pages["idle"]
    assert "a, b" in pages["keeps-punctuation"]  # The spare row, as an example.


@pytest.mark.slow
@pytest.mark.browser
def test_the_last_cell_links_to_reports_that_open_inside_jupyterlab(browser, tmp_path):
    shutil.copy(NOTEBOOK, write(tmp_path / "root/notebooks", {}))
    own = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    env = os.environ | own | {"JUPYTER_TOKEN": secrets.token_hex()}
    lab = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    lab += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    with subprocess.Popen(lab, cwd=tmp_path / "root", env=env, stderr=subprocess.DEVNULL) as server:
        try:
            opener = tmp_path / f"RUNTIME/jpserver-{server.pid}-open.html"
            wait_until(lambda: opener.exists() and "</html>" in opener.read_text(), 180)
            address = re.search(r"http://127.0.0.1:\d+", opener.read_text())[0]
            page = browser.new_page(viewport={"width": 1400, "height": 1100})
            page.set_default_timeout(300_000)
            page.goto(f"{address}/lab/tree/notebooks/{NOTEBOOK.name}?token={env['JUPYTER_TOKEN']}")
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
            )
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
            for link, heading in (
                ("keeps-punctuation", "marks inside"),
                (re.compile("^c-"), "Meets the bar"),
            ):
                page.get_by_role("tab", name=NOTEBOOK.name).click()
                page.get_by_role("link", name=link, exact=True).first.click()
                report = page.frame_locator(".jp-HTMLViewer:visible iframe")
                expect(report.get_by_text(heading).first).to_be_visible(timeout=120_000)
            assert len(page.context.pages) == 1
        finally:
            server.terminate()
