"""How long a reviewer's page and the panel take to open and to answer, in Chromium.

python benchmarks/panel.py [--candidates 200] [--repeats 5]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Locator, Page, sync_playwright

import reviewkit as rk

PACKET = "tool-call-checker"
GRADED = 4
PAUSE_MS = 1000
"""A person reads before they act."""
TARGETS = {"open": 2, "first open": 2, "next": 0.2, "save": 0.2, "Try it": 0.5, "filter": 0.5}

# From a press to the first frame drawn after its answer, on the page's own clock.
TIME_PRESS = """(control, option) => new Promise((done) => {
    const [screen, start] = [control.closest(".rk-screen"), performance.now()];
    new MutationObserver((_, observer) => {
        if (screen.ariaBusy === "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
    }).observe(screen, {attributeFilter: ["aria-busy"]});
    if (option === null) return control.click();
    control.selectedIndex = option;
    control.dispatchEvent(new Event("input", {bubbles: true}));
})"""
TIME_OPENING = """new MutationObserver(() => {
    if (document.querySelector(".rk-ready[aria-busy=false]")) window.opened ??= performance.now() / 1000;
}).observe(document, {subtree: true, attributeFilter: ["aria-busy", "class"]})"""

Timings = Iterator[tuple[str, float]]


def build(root: Path, candidates: int) -> Path:
    """Grade a few solutions, then add the rest with re-pinned copies of those results."""
    packet = rk.Packet.find(PACKET)
    cohort = rk.init(root / "cohort", packet, quick_limits=True)
    solutions = [packet.solution(name, cohort.settings.runtime_major) for name in packet.solution_names()]

    def add(numbers: range) -> list[str]:
        folders = [root / "inbox" / f"sample-{number}" for number in numbers]
        for number, folder in zip(numbers, folders, strict=True):
            rk.write_tree(folder, solutions[number % GRADED])
        return [each.id for each in rk.add(cohort, folders).added]

    originals = add(range(GRADED))
    rk.grade(cohort)
    results = [cohort.result(candidate) for candidate in originals]
    for number, candidate in enumerate(add(range(GRADED, candidates))):
        cohort.save_result(results[number % GRADED].replace(candidate=candidate))
        if number % 2 == 0:
            rk.recommend(cohort, candidate, "hold", by="Sample reviewer B")
    rk.report(cohort)
    return cohort.path


def press(control: Locator, option: int | None = None) -> float:
    control.page.wait_for_timeout(PAUSE_MS)
    seconds = control.evaluate(TIME_PRESS, option)
    assert not control.page.locator(".rk-bar .fail").count(), control.page.inner_text(".rk-bar")
    return seconds


def opening(page: Page, address: str) -> Timings:
    """With an empty cache, and then as on any later day."""
    page.add_init_script(TIME_OPENING)
    for what in ("first open", "open"):
        page.goto("about:blank")
        page.wait_for_timeout(3 * PAUSE_MS)
        page.goto(address, wait_until="commit")
        yield what, page.wait_for_function("window.opened", polling=200).json_value()


def review(page: Page, tries: bool) -> Timings:
    def button(name: str) -> Locator:
        return page.get_by_role("button", name=name, exact=True)

    for _ in range(3):
        yield "next", press(button("Next →"))
        page.get_by_placeholder("A note for the team").fill("A sample note.")
        yield "save", press(button("Save and next"))
    if not tries:
        return
    yield "Try it", press(page.get_by_role("tab", name="Try it"))
    for _ in range(2):
        yield "Try it", press(button("Run"))
        assert "Got" in page.inner_text(".tried")
        yield "next", press(button("Next →"))


def decide(page: Page) -> Timings:
    for mode in ("Table", "Heat map"):
        page.get_by_role("radio", name=mode).check()
        for option in (2, 0):  # The lowest first, and then by rank again.
            yield "filter", press(page.locator("select[name=order]"), option)


def time_pages(cohort: Path, repeats: int, tries: bool = True) -> dict[tuple[str, str], list[float]]:
    timings = defaultdict(list)
    with sync_playwright() as playwright:
        command = [sys.executable, "-m", "reviewkit", "serve", cohort, "--reviewer", "A", "--panel", "P"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                links = [server.stdout.readline().split()[-1] for _ in "AP"]
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
                    args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
                )
                visits = [
                    *zip(
                        ("Workbench", "Panel"), links, (lambda page: review(page, tries), decide), strict=True
                    )
                ]
                for title, link, act in visits * repeats:
                    with browser.new_context() as context:
                        for what, seconds in (*opening(page := context.new_page(), link), *act(page)):
                            timings[title, what].append(seconds)
                        page.goto("about:blank")
            finally:
                server.terminate()
        rk.report(cohort)  # It waits for the reports that the saves began.
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        timings = time_pages(build(Path(root), options.candidates), options.repeats)
    print(f"{options.candidates} candidates of {PACKET}, served with sealed/ present.")
    print(f"{GRADED} were graded; the rest hold re-pinned copies of those results.")
    print(f"{os.cpu_count()} cores, at a load of {os.getloadavg()[0]:.1f}.")
    for (title, what), seconds in timings.items():
        spread = f"{min(seconds):.2f} to {max(seconds):.2f} in {len(seconds)}"
        print(
            f"{title}, {what}: median {statistics.median(seconds):.2f} s ({spread}); target {TARGETS[what]} s"
        )
    return any(statistics.median(seconds) > TARGETS[what] for (_, what), seconds in timings.items())


if __name__ == "__main__":
    sys.exit(main())
