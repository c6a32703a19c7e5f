"""Bringing `reports/` up to date. Every page is audited before it leaves `sealed/`."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from reviewkit.batch.executing import EngineName, execute, preload
from reviewkit.batch.local import run_locally
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import Standing
from reviewkit.cohort.similar import Match
from reviewkit.cohort.templates import Template
from reviewkit.cohort.trials import unstored_usage
from reviewkit.derived import reusing
from reviewkit.errors import SealError, log
from reviewkit.files import Tree, remove, write_atomic
from reviewkit.leaks import Seal
from reviewkit.pins import digest_bytes, digest_json
from reviewkit.records import Record
from reviewkit.reports.documents import is_paper
from reviewkit.reports.outputs import adds_to_reports
from reviewkit.reports.pages import candidate_page, index_page, stamp_of
from reviewkit.reports.rendering import environment
from reviewkit.reports.summary import Summary
from reviewkit.reports.views import CandidateViews, CohortViews, summaries_of
from reviewkit.version import __version__

DAMAGED_COMPARISON = (
    "analysis/compared.json is damaged, so no other cohort is shown. "
    "Run `reviewkit report` with --compare or --alone."
)

_INDEX_SECONDS = 600
_FEWEST_FOR_WORKERS = 30


@dataclass(frozen=True)
class Published:
    """Where the reports are, and what kept any of them from being made in full."""

    index: Path
    problems: list[str]
    standings: list[Standing]

    def __repr__(self) -> str:
        return "\n".join([f"Reports for {len(self.standings)} candidates.", *self.problems])


class Compared(Record):
    """Other cohorts' counts, kept so that every later report shows the comparison too."""

    NEWEST_FORMAT: ClassVar[int] = 2

    cohorts: list[Summary]


def report(
    cohort: CohortLike, *, compare: Sequence[CohortLike] | None = None, force: bool = False
) -> Published:
    """Render the reports with the latest marks and decisions.

    `compare` adds cohorts to those shown beside this one, or refreshes them. An empty list removes them all.
    """
    with Cohort.open(cohort).locked() as opened:
        if compare is not None:
            fresh = summaries_of([opened, *compare])[1:]
            kept = (
                [each for each in _others(opened) if not any(map(each.is_namesake, fresh))] if fresh else []
            )
            Compared(cohorts=[*kept, *fresh]).save(opened.layout.compared)
        return publish(opened, force=force, analyses=True)


def publish_soon(cohort: CohortLike) -> None:
    """Bring `reports/` up to date in a process that outlives this one. Without `sealed/`, do nothing."""
    opened = Cohort.open(cohort)
    if not opened.has_sealed or sys.platform == "win32":
        return
    import fcntl

    # The process holds this lock until it starts to read, so one serves every save that comes before then.
    with contextlib.suppress(OSError), opened.layout.settings.open("rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, opened.path, str(turn.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[turn.fileno()],
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()


def _publish_in_turn(path: str, turn: str) -> None:
    with Cohort(path).locked() as cohort:
        os.close(int(turn))
        publish(cohort, jobs=1, reviews_only=True)


def publish(
    cohort: Cohort,
    jobs: int | None = None,
    engine: EngineName = "fork",
    force: bool = False,
    reviews_only: bool = False,
    analyses: bool = False,
) -> Published:
    """Render each page whose inputs have changed. Call it under the cohort's lock.

    The cohort's notebook is saved without marks, so for `reviews_only` it runs only if it adds to the index.
    While it is unedited, the cells that analyse the cohort run only with `analyses`.
    """
    seal = cohort.sealed.materials.seal if cohort.has_sealed else Seal()
    views = CohortViews(cohort, link="{}.html")
    by_id = {each.id: each for each in views.standings}
    matches: dict[str, list[Match]] = {}
    for match in (match for match in views.matches if match.flagged):
        for name in (match.one, match.other):
            matches.setdefault(name, []).append(match)
    shared = digest_json([__version__, cohort.name, cohort.settings.to_text()])
    stamps = {each.id: _stamp(cohort, each, matches.get(each.id, []), shared) for each in views.standings}

    def publish_page(candidate: str) -> list[str]:
        return _publish_candidate(
            cohort, seal, by_id[candidate], matches.get(candidate, []), stamps[candidate]
        )

    due = [each for each in stamps if force or stamp_of(cohort.layout.page(each)) != stamps[each]]
    is_slow = len(due) >= _FEWEST_FOR_WORKERS or sum(_has_papers(by_id[each]) for each in due) > 1
    pages = run_locally(publish_page, due, jobs) if is_slow else map(publish_page, due)
    problems = sorted(problem for found in pages for problem in found)

    index, others = cohort.layout.index, _others(cohort)
    template = Template.load(cohort.layout.template("cohort_report"))
    alike = [match.model_dump() for match in views.matches]
    spent = {subject: usage.model_dump() for subject, usage in unstored_usage(cohort).items()}
    stamp = digest_json([shared, stamps, template.digest, alike, spent, [each.to_text() for each in others]])
    brief = template.is_shipped and not analyses
    own_stamp = stamp + "brief" * brief
    render = functools.partial(index_page, views, others)
    if reviews_only and not adds_to_reports(template.path):
        problems += _write_page(cohort, seal, index, render, None, "")
    elif force or stamp_of(index) not in (stamp, own_stamp):
        preload(template, brief)
        warm_up()
        run = functools.partial(_run_report, cohort, seal, template, engine, brief)
        ((notebook, faults),) = run_locally(lambda _: run(), ["index"])
        problems += faults + _write_page(cohort, seal, index, render, notebook, "" if faults else own_stamp)
    return Published(index, [*problems, *cohort.unfinished_deletions().values()], views.standings)


def _has_papers(standing: Standing) -> bool:
    return any(is_paper(each.name) for each in (standing.result.files if standing.result else ()))


def _publish_candidate(
    cohort: Cohort, seal: Seal, standing: Standing, matches: Sequence[Match], stamp: str
) -> list[str]:
    layout, views = cohort.layout, CandidateViews(cohort, standing)
    folder = layout.page_files(standing.id)

    def render(notebook: str | None, stamp: str) -> str:
        reader = views.reader(folder.name)
        with reusing(layout.derived(standing.id), saves=cohort.has_sealed):
            page = candidate_page(views, reader, matches, notebook, stamp)
        reader.save_masks()
        _keep_only(folder, reader.embedder.files)
        return page

    path = layout.notebook(standing.id)
    notebook = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
    return _write_page(cohort, seal, layout.page(standing.id), render, notebook, stamp)


def _keep_only(folder: Path, files: Tree) -> None:
    """Each file is named by its hash, so one that is there already is right."""
    present = {path.name for path in folder.glob("*")}
    for name in files.keys() - present:
        write_atomic(folder / name, files[name])
    for stale in [folder / name for name in present - files.keys()] if files else [folder]:
        remove(stale)


def _others(cohort: Cohort) -> list[Summary]:
    path = cohort.layout.compared
    if (stored := Compared.load_if_whole(path)) is None and path.exists():
        log.warning("%s", DAMAGED_COMPARISON)
    return stored.cohorts if stored else []


def _stamp(cohort: Cohort, standing: Standing, matches: list[Match], shared: str) -> str:
    notebook = cohort.layout.notebook(standing.id)
    records = [standing.candidate, *standing.events, *standing.leads, *matches]
    return digest_json(
        [
            shared,
            standing.ruling.why,
            standing.holds,
            standing.result and standing.result.signature,
            digest_bytes(notebook.read_bytes()) if notebook.exists() else None,
            [record.model_dump_json() for record in records],
        ]
    )


def _write_page(
    cohort: Cohort,
    seal: Seal,
    path: Path,
    render: Callable[[str | None, str], str],
    notebook: str | None,
    stamp: str,
) -> list[str]:
    """A page that would leak is written without its notebook's cells, or failing that as a notice.

    It then has no stamp, so that the next run meets the problem again.
    """
    name, problems = cohort.layout.name_of(path), list[str]()
    for cells in dict.fromkeys([notebook, None]):
        try:
            page = render(cells, "" if problems else stamp)
            seal.audit(name, page)
            break
        except SealError as leak:
            problems = [str(leak)]
        except Exception as error:  # One page must not stop the others, and its message could quote anything.
            problems = [f"{name} could not be made ({type(error).__name__}). Please report this."]
    else:
        page = (
            "<!doctype html><title>Withheld</title><p>This page was withheld. `reviewkit report` says why.\n"
        )
    write_atomic(path, page)
    return problems


def _run_report(
    cohort: Cohort, seal: Seal, template: Template, engine: EngineName, brief: bool
) -> tuple[str | None, list[str]]:
    saved = cohort.layout.cohort_report
    name = cohort.layout.name_of(saved)
    executed = execute(
        template, {"cohort": ".."}, folder=saved.parent, engine=engine, seconds=_INDEX_SECONDS, brief=brief
    )
    try:
        seal.audit(name, executed.text)
    except SealError as leak:
        return None, [str(leak)]
    write_atomic(saved, executed.text)
    return executed.text, [f"{executed.failure} See {name}."] if executed.failure else []


def warm_up() -> None:
    """Load what every notebook needs, before forking."""
    if sys.platform == "linux":
        from reviewkit.batch.engines import fork, shell  # noqa: F401
    for template in ("page.html", "candidate.html", "cohort.html", "documents.html", "runs.html"):
        _ = environment().get_template(template).module


if __name__ == "__main__":
    _publish_in_turn(*sys.argv[1:])
