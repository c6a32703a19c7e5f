"""`forget`: the one command that deletes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.batch.publish import publish
from reviewkit.cohort.candidates import ID_PATTERN, Person
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import Event, Receipt, person_key
from reviewkit.cohort.masking import is_unspaced
from reviewkit.cohort.results import AttemptMasks
from reviewkit.cohort.similar import load_resemblances, resemblances_path
from reviewkit.errors import InputError
from reviewkit.files import PARTIAL, decode, read_tree, remove, walk, write_atomic
from reviewkit.pins import digest_bytes, digest_tree

BEYOND_REACH = "Copies already sent, backups and the original source are beyond this command's reach."


@dataclass(frozen=True)
class Forgetting:
    paths: list[str]
    """What was removed, or would be, relative to the cohort."""
    done: bool = False
    problems: list[str] = field(default_factory=list)
    """Includes any file in which the search still found their id."""
    mentions: list[str] = field(default_factory=list)
    """Other people's files that hold their name or email, or the same words."""
    by_name: bool = False
    """Whether their name was still known, and so could be searched for."""


def forget(cohort: CohortLike, candidate: str, *, yes: bool = False) -> Forgetting:
    """Say what would be removed; with `yes`, remove it, rebuild the reports and search for what remains."""
    with Cohort.open(cohort).locked() as opened:
        person = (
            opened.sealed.person(candidate)
            if opened.has_sealed and re.fullmatch(ID_PATTERN, candidate)
            else None
        )
        if not (person or opened.is_forgotten(candidate)):
            opened.candidate(candidate)
        paths = sorted(_belongings(opened, candidate))
        listed = [path.relative_to(opened.path).as_posix() for path in paths]
        if not yes:
            return Forgetting(listed)

        # The receipt comes first and the name goes last, so that running this again finishes a killed run.
        if not opened.is_forgotten(candidate):
            Receipt(id_hash=digest_bytes(candidate.encode())).save(opened.receipt_path(candidate))
        certain, likely = _identifiers(opened, candidate, person)
        name_file = opened.path / "sealed" / "names" / f"{candidate}.json"
        for path in (path for path in paths if path != name_file):
            remove(path)
        _scrub(opened, candidate, lambda text: certain.sub("[forgotten]", text))
        if person:
            _keep_masks(opened, likely)
        remove(name_file)
        problems = publish(Cohort(opened.path), force=True).problems
        mentions = []
        for name, text in _everything(opened):
            if candidate in name or candidate in text:
                problems.append(f"{name} still names {candidate}. Edit or remove it.")
            elif likely.search(text) and not name.startswith(("packet/", "sealed/packet/", "templates/")):
                mentions.append(name)
        return Forgetting(listed, True, problems, mentions, by_name=person is not None)


def _belongings(cohort: Cohort, candidate: str) -> set[Path]:
    """Whatever is named after them, and the derived files that speak of everyone."""
    places = ("", "*/", "*/.ipynb_checkpoints/", "sealed/*/", "sealed/*/.ipynb_checkpoints/")
    named = {path for place in places for path in cohort.path.glob(f"{place}{candidate}*")}
    shared = [*cohort.path.glob("analysis/*.ipynb"), *cohort.path.glob("*/.ipynb_checkpoints/*")]
    shared += cohort.path.glob(f"reviews/{PARTIAL}*")
    return named | {path for path in shared if path.is_file() and candidate.encode() in path.read_bytes()}


def _identifiers(
    cohort: Cohort, candidate: str, person: Person | None
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """What surely means them, and what may. One word, or a name that another shares, only may."""

    def alone(pattern: str) -> str:
        return pattern if is_unspaced(pattern) else rf"(?<![^\W_]){pattern}(?![^\W_])"

    certain, likely = [candidate], [candidate]
    if person:
        namesakes = [
            each
            for each in cohort.sealed.people().values()
            if person_key(each.name) == person_key(person.name)
        ]
        words = re.findall(r"[^\W_]+", person.name)
        name = r"[\W_]{0,2}".join(map(re.escape, words))
        shortest = 2 if is_unspaced(name) else 3
        own = [
            *([re.escape(person.email)] if person.email else []),
            *([name] if len("".join(words)) >= shortest and len(namesakes) == 1 else []),
        ]
        certain += [each for each in own if each != name or len(words) > 1 or is_unspaced(name)]
        likely += own
    one, other = (re.compile("|".join(map(alone, each)), re.IGNORECASE) for each in (certain, likely))
    return one, other


def _keep_masks(cohort: Cohort, them: re.Pattern[str]) -> None:
    """Note where others' files name them, so that a later grading still hides the name."""
    for other in map(cohort.candidate, cohort.ids()):
        trees = [read_tree(cohort.attempt_path(other.id, each.digest)) for each in other.attempts]
        texts = (f"{name}\n{decode(data)}" for files in trees for name, data in files.items())
        if any(map(them.search, texts)):
            masks = {digest_tree(files): cohort.sealed.file_masks(other.id, files) for files in trees}
            AttemptMasks(attempts=masks).save(cohort.layout.kept_masks(other.id))


def _scrub(cohort: Cohort, candidate: str, without_them: Callable[[str], str]) -> None:
    """Take them out of what stays: others' reviews, the leads' reasons, similarity, notebooks and the log."""
    for path in cohort.path.glob("reviews/c-*.json"):
        try:
            event = Event.load(path)
        except InputError:
            continue
        if event.candidate == candidate:
            remove(path)
        elif without_them(event.text) != event.text:
            event.replace(text=without_them(event.text)).save(path)
    for other in map(cohort.candidate, cohort.ids() if cohort.has_sealed else ()):
        if (
            choices := [each.replace(reason=without_them(each.reason)) for each in other.choices]
        ) != other.choices:
            cohort.save_candidate(other.replace(choices=choices))
    amendments = [each.replace(reason=without_them(each.reason)) for each in cohort.settings.amendments]
    if amendments != cohort.settings.amendments:
        cohort.settings.replace(amendments=amendments).save(cohort.path / "cohort.toml")

    alike = load_resemblances(cohort)
    matches = tuple(match for match in alike.matches if candidate not in (match.one, match.other))
    attempts = {each: digest for each, digest in alike.attempts.items() if each != candidate}
    alike.replace(inputs="", matches=matches, attempts=attempts).save(resemblances_path(cohort))
    # A workbench that was saved after use has their page in its outputs.
    for path in cohort.path.glob("templates/*.ipynb"):
        if candidate.encode() in path.read_bytes():
            write_atomic(path, _without_outputs(path).replace(candidate, "[forgotten]"))
    access = cohort.path / "sealed" / "access.log"
    if cohort.has_sealed and access.exists():
        write_atomic(access, without_them(access.read_text(encoding="utf-8")))


def _without_outputs(path: Path) -> str:
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    notebook.metadata.pop("widgets", None)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.update(outputs=[], execution_count=None)
    return str(nbformat.writes(notebook))


def _everything(cohort: Cohort) -> Iterator[tuple[str, str]]:
    for name, entry in sorted(walk(cohort.path, lambda name: name == "packages"), key=lambda each: each[0]):
        if entry.is_file(follow_symlinks=False):
            yield name, decode(Path(entry).read_bytes())
