"""Where everything lies in a cohort's folder. No other module spells one of its paths."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Literal

from reviewkit.files import PARTIAL
from reviewkit.pins import digest_bytes

TemplateName = Literal["grade_candidate", "cohort_report", "workbench", "panel"]
TEMPLATES: tuple[TemplateName, ...] = ("grade_candidate", "cohort_report", "workbench", "panel")


class Trait(Flag):
    """How a top-level file or folder of a cohort is treated."""

    RECORD = auto()
    """It is the cohort's own, so no export may be written into it."""
    SHARED = auto()
    """It goes into a reviewer's copy, since it holds nothing sealed and derives from no review."""
    WITHHELD = auto()
    """No server offers it: it holds hidden values, source that is not masked, or other people's marks."""
    UNAUDITED = auto()
    """The leak audit passes over it: it is sealed, came from outside, or is masked where it is shown."""
    NAMELESS = auto()
    """It comes from the packet or a registry, so a candidate's name there is a coincidence."""


_PACKET = Trait.RECORD | Trait.SHARED | Trait.UNAUDITED | Trait.NAMELESS
_TRAITS = {
    "cohort.toml": Trait.RECORD | Trait.SHARED,
    "public-cases.jsonl": Trait.RECORD | Trait.SHARED,
    "packet": _PACKET,
    "packages": _PACKET,
    "prepared": _PACKET,
    "dependencies": _PACKET,
    "templates": Trait.RECORD | Trait.SHARED,
    "submissions": Trait.RECORD | Trait.SHARED | Trait.WITHHELD | Trait.UNAUDITED,
    "masks": Trait.RECORD | Trait.SHARED,
    "images": Trait.RECORD | Trait.WITHHELD | Trait.UNAUDITED | Trait.NAMELESS,
    "builds": Trait.RECORD | Trait.WITHHELD | Trait.UNAUDITED,
    "replies": Trait.RECORD | Trait.SHARED | Trait.WITHHELD | Trait.UNAUDITED,
    "results": Trait.RECORD | Trait.SHARED,
    "spending.json": Trait.RECORD | Trait.SHARED | Trait.NAMELESS,
    "history": Trait.RECORD | Trait.WITHHELD,
    "notebooks": Trait.SHARED,
    "scratch": Trait(0),
    "reviews": Trait.RECORD | Trait.WITHHELD | Trait.UNAUDITED,
    "analysis": Trait.WITHHELD,
    "reports": Trait.WITHHELD,
    "sealed": Trait.RECORD | Trait.WITHHELD | Trait.UNAUDITED,
    ".gitignore": Trait.SHARED,
    ".gitattributes": Trait.SHARED,
    ".git": Trait.WITHHELD | Trait.UNAUDITED,
}

GIT_FILES = {
    ".gitignore": f"""\
# Files are pinned, so no rule from outside this folder may leave one out.
!*
# sealed/ holds the answers and the names, and must never be committed.
/sealed/
/builds/
/dependencies/
/images/
/.lock
.ipynb_checkpoints/
{PARTIAL}*
""",
    ".gitattributes": """\
# Files are pinned by their bytes, so git must not convert their line endings.
* -text -ident
""",
}


def names_with(trait: Trait) -> tuple[str, ...]:
    """The top-level names that have a trait."""
    return tuple(name for name, traits in _TRAITS.items() if trait in traits)


class _Place:
    """A fixed path below the root."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, layout: "Layout", owner: type) -> Path:
        return layout.root / self._name


@dataclass(frozen=True)
class Layout:
    """The paths of one cohort. It creates nothing."""

    root: Path

    settings = _Place("cohort.toml")
    lock = _Place(".lock")
    unfinished_init = _Place(f"{PARTIAL}init")
    packet = _Place("packet")
    manifest = _Place("packet/packet.toml")
    public_cases = _Place("public-cases.jsonl")
    packages = _Place("packages")
    dependencies = _Place("dependencies")
    images = _Place("images")
    templates = _Place("templates")
    installed_templates = _Place("templates/.installed.json")
    submissions = _Place("submissions")
    replies = _Place("replies")
    results = _Place("results")
    spending = _Place("spending.json")
    notebooks = _Place("notebooks")
    scratch = _Place("scratch")
    reviews = _Place("reviews")
    copy_owner = _Place("reviews/for.json")
    analysis = _Place("analysis")
    similarity = _Place("analysis/similarity.json")
    compared = _Place("analysis/compared.json")
    cohort_report = _Place("analysis/cohort_report.ipynb")
    reports = _Place("reports")
    index = _Place("reports/index.html")

    sealed = _Place("sealed")
    secret = _Place("sealed/secret")
    cases = _Place("sealed/cases.jsonl")
    sealed_packet = _Place("sealed/packet")
    names = _Place("sealed/names")
    access_log = _Place("sealed/access.log")
    copies_are_signed = _Place("sealed/copies-are-signed")
    links = _Place("sealed/links")
    example_cases = _Place("sealed/examples.jsonl")
    subjects = _Place("sealed/subjects.json")
    sealed_replies = _Place("sealed/replies")
    transcripts = _Place("sealed/transcripts")
    adoption = _Place("sealed/next")  # A corrected packet waits here, whole, while it is moved into place.

    def template(self, name: TemplateName) -> Path:
        return self.templates / f"{name}.ipynb"

    def prepared(self, packet_pin: str) -> Path:
        """What that packet's `setup` makes, for a copy that has no checks.py."""
        return self.root / "prepared" / f"{packet_pin[:16]}.zip"

    def candidate(self, candidate: str) -> Path:
        return self.submissions / candidate / "candidate.json"

    def attempt(self, candidate: str, digest: str) -> Path:
        return self.submissions / candidate / digest

    def blanked(self, candidate: str, digest: str) -> Path:
        return self.submissions / candidate / f"{digest}.blanked.json"

    def masks(self, candidate: str) -> Path:
        return self.root / "masks" / f"{candidate}.json"

    def document_masks(self, candidate: str) -> Path:
        return self.root / "masks" / f"{candidate}-documents.json"

    def builds(self, candidate: str) -> Path:
        return self.root / "builds" / candidate

    def result(self, candidate: str) -> Path:
        return self.results / f"{candidate}.json"

    def history(self, candidate: str) -> Path:
        return self.root / "history" / candidate

    def notebook(self, candidate: str) -> Path:
        return self.notebooks / f"{candidate}.ipynb"

    def scratch_notebook(self, candidate: str, owner: str = "") -> Path:
        """A reviewer's own copy of a candidate's notebook. Grading never touches it."""
        tag = "".join(letter if letter.isalnum() else "-" for letter in owner.casefold())[:40]
        return self.scratch / f"{candidate}{'-' if tag else ''}{tag}.ipynb"

    def page(self, candidate: str) -> Path:
        return self.reports / f"{candidate}.html"

    def page_files(self, candidate: str) -> Path:
        """The pictures and downloads that would make a candidate's page too large."""
        return self.reports / f"{candidate}-files"

    def review(self, candidate: str, tag: str) -> Path:
        return self.reviews / f"{candidate}-{tag}.json"

    def review_files(self, candidate: str | None = None) -> Iterator[Path]:
        return self.reviews.glob(f"{candidate or 'c-'}*.json")

    def receipt(self, candidate: str) -> Path:
        """The proof that someone was forgotten. It lies among the reviews, so that it travels with them."""
        return self.reviews / f"forgotten-{digest_bytes(candidate.encode())}.json"

    def receipt_files(self) -> Iterator[Path]:
        return self.reviews.glob("forgotten-*.json")

    def person(self, candidate: str) -> Path:
        return self.names / f"{candidate}.json"

    def evidence(self, candidate: str) -> Path:
        return self.sealed / "evidence" / f"{candidate}.json"

    def kept_masks(self, candidate: str) -> Path:
        return self.sealed / "masks" / f"{candidate}.json"

    def derived(self, candidate: str) -> Path:
        """The tokens of their source and the pages of their documents, which are slow to make."""
        return self.sealed / "derived" / f"{candidate}.zip"

    def fingerprint(self, candidate: str) -> Path:
        return self.sealed / "fingerprints" / f"{candidate}.json"

    def frozen(self) -> list[Path]:
        """What `init` makes of a packet, and `adopt` replaces."""
        return [
            self.packet,
            self.packages,
            self.public_cases,
            self.sealed_packet,
            self.cases,
            self.example_cases,
        ]

    def read_in_grading(self) -> list[Path]:
        """Everything but cohort.toml that a standing is worked out from."""
        kept = [
            self.replies,
            self.sealed_replies,
            self.dependencies,
            self.images,
            self.root / "builds",
            self.results,
            self.sealed / "evidence",
        ]
        return [*self.frozen(), *kept, self.secret, self.names, self.submissions, self.reviews]

    def named_after(self, candidate: str) -> set[Path]:
        """Every file and folder that belongs to one candidate."""
        places = ("", "*/", "*/.ipynb_checkpoints/", "sealed/*/", "sealed/*/.ipynb_checkpoints/")
        return {path for place in places for path in self.root.glob(f"{place}{candidate}*")}

    def leftovers(self) -> list[Path]:
        """What killed writers left. Reviews are written without the lock, so theirs may be in use."""
        places: tuple[str, ...] = (
            "",
            "*/",
            "submissions/*/",
            "history/*/",
            "builds/*/",
            "sealed/*/",
            "analysis/*/",
        )
        places += ("replies/*/", "sealed/replies/*/")
        found = (path for place in places for path in self.root.glob(f"{place}{PARTIAL}*"))
        return [path for path in found if path.parent not in (self.reviews, self.scratch)]

    def name_of(self, path: Path) -> str:
        """A path as messages give it, relative to the cohort."""
        return path.relative_to(self.root).as_posix()
