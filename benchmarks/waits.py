"""How long each command, loader and page action takes, in seconds, for each kind of work. Linux only.

    python benchmarks/waits.py [--sizes 10 200] [KIND...]

A command is timed as a whole process, and a loader in a process that has pandas loaded. Each runs once.
"""

import argparse
import logging
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cohorts import KINDS, echoing_model, write_take_home
from measuring import measure
from panel import time_pages
from workload import REVIEWKIT

import reviewkit as rk

WHY = ["--by", "Lead", "--reason", "A sample"]
LOADERS = ("load_scores", "load_checks", "load_kinds", "load_examples", "load_cases", "load_reviews")


def waits(root: Path, kind: str, size: int) -> Iterator[tuple[str, float]]:
    write_take_home(root, kind, size)
    path, runs_code = root / "cohort", kind != "document"

    def command(title: str, *arguments: object) -> tuple[str, float]:
        name = title.split()[0].rstrip(",")
        return title, measure([*REVIEWKIT, name, path, *arguments], cwd=root).wall

    def call(title: str, function, *arguments: object) -> tuple[str, float]:
        began = time.perf_counter()
        function(path, *arguments)
        return title, time.perf_counter() - began

    yield command("init", "--packet", "packet", *["--model", "echo"] * (kind == "model"))
    yield command("handout", "handout.zip")
    yield command("add", *sorted((root / "inbox").iterdir()))
    yield command("grade")
    cohort = rk.Cohort(path)
    scores = {name: rk.standing(cohort, each).score for each, name in cohort.names().items()}
    assert scores == {f"n{n}": 2 * (runs_code and n % 3 != 2) for n in range(size)}, scores
    first, *_, last = cohort.ids()
    yield command("grade --force", "--force")
    yield command("grade, unchanged")
    for name in ("status", "export", "verify", "refresh"):
        yield command(name)
    for name in ("explain", "feedback", "interview"):
        yield command(name, first)
    yield command("share", "copy.zip", "--for", "A")
    yield command("merge", "copy.zip")
    yield command("choose", first, "--attempt", 1, *WHY)
    for title, *arguments in (
        ("mark", first, "design", 1, "--by", "A"),
        ("note", first, "A sample", "--by", "A"),
        ("decide", first, "hold", *WHY),
    ):
        yield command(title, *arguments)
        time.sleep(1.5)
        with cohort.at_rest():  # It waits for the reports that the save began.
            pass
    yield command("report")
    for name in LOADERS:
        yield call(name, getattr(rk, name))
    yield call("open_candidate", rk.open_candidate, first)
    for (page, action), seconds in time_pages(path, 1, tries=kind == "function").items():
        yield f"{page}, {action}", statistics.median(seconds)
    if runs_code:
        case = cohort.settings.checks["shouts"].hidden[0]
        yield command("void", case, *WHY)
        yield command("void --yes", case, *WHY, "--yes")
    manifest = root / "packet/packet.toml"
    manifest.write_text(manifest.read_text().replace("pass_mark = 2", "pass_mark = 1"))
    yield command("adopt", "packet", *WHY)
    yield command("adopt --yes", "packet", *WHY, "--yes")
    yield command("forget --yes", last, "--yes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 200])
    options = parser.parse_args()
    logging.getLogger("reviewkit").setLevel(logging.ERROR)
    import pandas  # noqa: F401

    kinds, table = options.kinds or list(KINDS), {}
    with echoing_model():
        for kind, size in ((kind, size) for kind in kinds for size in options.sizes):
            root = Path(tempfile.mkdtemp())
            for title, seconds in waits(root, kind, size):
                table.setdefault(title, {}).setdefault(kind, []).append(f"{seconds:.{1 + (seconds < 1)}f}")
            shutil.rmtree(root)
    print(f"| {' / '.join(map(str, options.sizes))} candidates | {' | '.join(kinds)} |")
    print("|---" * (len(kinds) + 1) + "|")
    for title, row in table.items():
        print(f"| {title} | {' | '.join(' / '.join(row.get(kind, ())) for kind in kinds)} |")


if __name__ == "__main__":
    main()
