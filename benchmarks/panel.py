"""How long the panel takes to open, and to answer a filter, in Chromium.

python benchmarks/panel.py [--candidates 1000] [--repeats 5]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import reviewkit as rk

PACKET = "swap-safe-runner"
GRADED = 4
OPEN_TARGET, FILTER_TARGET = 5.0, 0.5

# From the change of a control to the first frame drawn after the table has changed, on the page's own clock.
TIME_FILTER = """(select, index) => new Promise((done, fail) => {
    setTimeout(() => fail(new Error("The table did not change.")), 30000);
    const start = performance.now();
    new MutationObserver((_, observer) => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
    }).observe(document.querySelector(".rk-grid > .widget-html"), {childList: true, subtree: true});
    select.selectedIndex = index;
    select.dispatchEvent(new Event("change", {bubbles: true}));
})"""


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
        if number % 10 == 0:
            rk.mark(cohort, candidate, "claim-hygiene", 1, by="Sample reviewer A")
    return cohort.path


def measure(page: Page, address: str, candidates: int) -> tuple[float, list[float]]:
    start = time.perf_counter()
    page.goto(address, wait_until="commit")
    # Asked at every frame, since a locator looks only twice a second.
    page.wait_for_function("document.querySelector('table.rows')?.checkVisibility()")
    opened = time.perf_counter() - start
    page.get_by_text(f"of {candidates}", exact=False).first.wait_for()

    def choose(label: str, option: int) -> float:
        select = page.locator(".rk-field", has=page.get_by_text(label, exact=True)).locator("select")
        return select.evaluate(TIME_FILTER, option)

    # Each of these changes the first page: those waiting for marks, everyone, the lowest first, by rank.
    changes = [("Stage", 1), ("Stage", 0), ("Sort by", 2), ("Sort by", 0)]
    filters = [choose(*change) for change in changes]
    page.get_by_role("button", name="Heat map").click()
    page.locator("table.heat").wait_for()
    return opened, filters + [choose(*change) for change in changes]


def report(what: str, seconds: list[float], target: float) -> bool:
    median = statistics.median(seconds)
    print(f"{what}: median {median:.2f} s, slowest {max(seconds):.2f} s of {len(seconds)}; target {target} s")
    return median < target


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        cohort = build(Path(root), options.candidates)
        print(
            f"{options.candidates} candidates of {PACKET}, with sealed/ present and sample marks on a tenth."
        )
        print(f"{GRADED} were graded; the rest hold re-pinned copies of those results.")
        start = time.perf_counter()
        command = [sys.executable, "-m", "reviewkit", "panel", str(cohort), "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                print(f"The server answered after {time.perf_counter() - start:.2f} s.")
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
                    args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
                )
                runs = []
                for _ in range(options.repeats):
                    with browser.new_context() as context:
                        runs.append(measure(context.new_page(), address, options.candidates))
            finally:
                server.terminate()
    print(f"{os.cpu_count()} cores, at a load of {os.getloadavg()[0]:.1f}.")
    print("Each visit had a new kernel and an empty browser cache.")
    opens = report("Open", [opened for opened, _ in runs], OPEN_TARGET)
    filters = report("Filter", [each for _, timings in runs for each in timings], FILTER_TARGET)
    return 0 if opens and filters else 1


if __name__ == "__main__":
    sys.exit(main())
