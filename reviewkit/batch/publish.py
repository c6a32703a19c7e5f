"""Bringing `reports/` up to date. Every page is audited before it leaves `sealed/`."""

import contextlib
import functools
import importlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from reviewkit.batch.local import run_locally
from reviewkit.batch.notebooks import EngineName, Template, run_notebook
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.similar import Match
from reviewkit.cohort.standings import Standing
from reviewkit.errors import SealError
from reviewkit.files import PARTIAL, remove, write_atomic
from reviewkit.leaks import HiddenValues
from reviewkit.pins import digest_bytes, digest_json
from reviewkit.records import Record
from reviewkit.reports.pages import candidate_page, index_page, stamp_of
from reviewkit.reports.rendering import environment
from reviewkit.reports.summary import Summary
from reviewkit.reports.views import CohortViews
from reviewkit.version import __version__

_INDEX_SECONDS = 600
_FEWEST_FOR_WORKERS = 30


@dataclass(frozen=True)
class Published:
    index: Path
    problems: list[str]
    standings: list[Standing]

    def __repr__(self) -> str:
        return "\n".join([f"Reports for {len(self.standings)} candidates.", *self.problems])


class _Compared(Record):
    """Other cohorts' counts, kept so that every later report shows the comparison too."""

    cohorts: list[Summary]


def report(
    cohort: CohortLike, *, compare: Sequence[CohortLike] | None = None, force: bool = False
) -> Published:
    """Render the reports with the latest marks and decisions. `compare` replaces the cohorts shown beside."""
    with Cohort.open(cohort).locked() as opened:
        if compare is not None:
            _Compared(cohorts=[CohortViews(each).summary for each in compare]).save(_compared_path(opened))
        return publish(opened, force=force)


def publish(
    cohort: Cohort, jobs: int | None = None, engine: EngineName = "fork", force: bool = False
) -> Published:
    """Render each page whose inputs have changed. Call it under the cohort's lock."""
    seal = cohort.sealed.materials.seal if cohort.has_sealed else HiddenValues()
    views = CohortViews(cohort, link="{}.html")
    by_id = {each.id: each for each in views.standings}
    matches: dict[str, list[Match]] = {}
    for match in (match for match in views.matches if match.flagged):
        for name in (match.one, match.other):
            matches.setdefault(name, []).append(match)
    shared = digest_json([__version__, cohort.name, cohort.settings.to_text()])
    stamps = {each.id: _stamp(cohort, each, matches.get(each.id, []), shared) for each in views.standings}

    def publish_page(candidate: str) -> list[str]:
        render = functools.partial(candidate_page, cohort, by_id[candidate], matches.get(candidate, []))
        path = cohort.notebook_path(candidate)
        notebook = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
        return _write_page(cohort, seal, f"{candidate}.html", render, notebook, stamps[candidate])

    due = [
        each for each in stamps if force or stamp_of(cohort.path / "reports" / f"{each}.html") != stamps[each]
    ]
    pages = (
        run_locally(publish_page, due, jobs) if len(due) >= _FEWEST_FOR_WORKERS else map(publish_page, due)
    )
    problems = sorted(problem for found in pages for problem in found)

    index, compared = cohort.path / "reports" / "index.html", _compared_path(cohort)
    others = _Compared.load(compared).cohorts if compared.exists() else []
    template = Template.load(cohort.path / "templates" / "cohort_report.ipynb")
    alike = [match.model_dump() for match in views.matches]
    stamp = digest_json([shared, stamps, template.digest, alike, [each.to_text() for each in others]])
    if force or stamp_of(index) != stamp:
        template.preload()
        warm_up()
        ((notebook, faults),) = run_locally(lambda _: _run_report(cohort, seal, template, engine), ["index"])
        render = functools.partial(index_page, views, others)
        problems += faults + _write_page(
            cohort, seal, "index.html", render, notebook, "" if faults else stamp
        )
    return Published(index, [*problems, *cohort.unfinished_deletions().values()], views.standings)


def _compared_path(cohort: Cohort) -> Path:
    return cohort.path / "analysis" / "compared.json"


def _stamp(cohort: Cohort, standing: Standing, matches: list[Match], shared: str) -> str:
    notebook = cohort.notebook_path(standing.id)
    records = [standing.candidate, *standing.events, *standing.leads, *matches]
    return digest_json(
        [
            shared,
            standing.ruling.why,
            standing.result and standing.result.signature,
            digest_bytes(notebook.read_bytes()) if notebook.exists() else None,
            [record.model_dump_json() for record in records],
        ]
    )


def _write_page(
    cohort: Cohort,
    seal: HiddenValues,
    name: str,
    render: Callable[[str | None, str], str],
    notebook: str | None,
    stamp: str,
) -> list[str]:
    """A page that would leak is written without its notebook's cells, or failing that as a notice.

    It then has no stamp, so that the next run meets the problem again.
    """
    problems: list[str] = []
    for cells in dict.fromkeys([notebook, None]):
        try:
            page = render(cells, "" if problems else stamp)
            seal.audit(f"reports/{name}", page)
            break
        except SealError as leak:
            problems = [str(leak)]
        except Exception as error:  # One page must not stop the others, and its message could quote anything.
            problems = [f"reports/{name} could not be made ({type(error).__name__}). Please report this."]
    else:
        page = (
            "<!doctype html><title>Withheld</title><p>This page was withheld. `reviewkit report` says why.\n"
        )
    write_atomic(cohort.path / "reports" / name, page)
    return problems


def _run_report(
    cohort: Cohort, seal: HiddenValues, template: Template, engine: EngineName
) -> tuple[str | None, list[str]]:
    saved = cohort.path / "analysis" / template.path.name
    with staging(cohort) as stage:
        executed = run_notebook(
            template,
            {"cohort": ".."},
            stage=stage,
            folder=saved.parent,
            engine=engine,
            seconds=_INDEX_SECONDS,
        )
    try:
        seal.audit(f"analysis/{saved.name}", executed.text)
    except SealError as leak:
        return None, [str(leak)]
    write_atomic(saved, executed.text)
    return executed.text, [f"{executed.failure} See analysis/{saved.name}."] if executed.failure else []


@contextlib.contextmanager
def staging(cohort: Cohort) -> Iterator[Path]:
    """Where generated files wait for the audit. The next writer sweeps what a killed one left."""
    stage = Path(
        tempfile.mkdtemp(prefix=PARTIAL, dir=cohort.sealed.path if cohort.has_sealed else cohort.path)
    )
    try:
        yield stage
    finally:
        remove(stage)


def warm_up() -> None:
    """Load what every notebook needs, before forking."""
    for module in ("fork", "shell"):
        importlib.import_module(f"reviewkit.batch.engines.{module}")
    for template in ("candidate.html", "cohort.html"):
        _ = environment().get_template(template).module
