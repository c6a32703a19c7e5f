"""`share`: one reviewer's copy of a cohort, as a zip."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import Event
from reviewkit.cohort.layout import Trait, names_with
from reviewkit.cohort.results import Blanked, BlankedFile
from reviewkit.cohort.reviews.recording import required
from reviewkit.cohort.running import check_files
from reviewkit.cohort.templates import without_outputs
from reviewkit.errors import InputError
from reviewkit.files import PARTIAL, StrPath, as_text, decode, is_litter, partial_path, to_bytes, walk
from reviewkit.leaks import Needles, find_credentials
from reviewkit.notebooks import read_cells
from reviewkit.pins import digest_bytes


@dataclass(frozen=True)
class Shared:
    """What `share` wrote."""

    path: Path
    left_out: list[str] = field(default_factory=list)
    """A sentence for each file that the copy lacks because of what it holds."""


def share(cohort: CohortLike, out: StrPath, *, reviewer: str) -> Shared:
    """Write a copy without `sealed/`, other people's reviews, or a file that holds a credential."""
    shared, reviewer = Shared(Path(out)), required(reviewer, "name")
    if shared.path.suffix.lower() != ".zip" or Cohort.owns(shared.path):
        raise InputError(f"The copy cannot be written to {out}.", "Name a .zip outside the cohort's records.")
    if shared.path.exists():  # It may be the copy that came back, with reviews that are not merged yet.
        raise InputError(f"{out} already exists.", "Choose a new name, or remove it.")
    shared.path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(shared.path)
    try:
        with Cohort.open(cohort).locked() as opened, zipfile.ZipFile(partial, "w") as archive:
            for path, data in _contents(opened, reviewer, shared.left_out):
                member = zipfile.ZipInfo(f"{opened.name}/{opened.layout.name_of(path)}")
                member.external_attr = (
                    0o100644 | (path.stat().st_mode & 0o111 if path.exists() else 0)
                ) << 16
                archive.writestr(member, data, zipfile.ZIP_DEFLATED)
        partial.replace(shared.path)
    finally:
        partial.unlink(missing_ok=True)
    return shared


def _contents(cohort: Cohort, reviewer: str, left_out: list[str]) -> Iterator[tuple[Path, bytes]]:
    layout = cohort.layout
    check_files(cohort)  # With a broken pin, hidden values would not be recognised.
    for candidate in cohort.ids():
        yield from _submission(cohort, candidate, left_out)
    for path in _files(cohort):
        data = path.read_bytes()
        if path.parent == layout.templates and path.suffix == ".ipynb":
            data = to_bytes(without_outputs(path))  # A workbench that was saved shows its user's marks.
        # What is pinned and came from the packet or a registry is public, and the copy needs it whole.
        is_public = layout.name_of(path).split("/")[0] in names_with(Trait.UNAUDITED)
        if is_public or not (find_credentials(text := decode(data)) or cohort.seal.leaks(path.name, text)):
            yield path, data
        else:
            name = cohort.redactor("team").redact(layout.name_of(path))
            left_out.append(f"{name} holds a credential or a hidden value.")
    for path in layout.receipt_files():
        yield path, path.read_bytes()
    for path in sorted(layout.review_files()):
        event = Event.load_if_whole(path)
        if (
            event
            and (event.is_by(reviewer) or event.kind == "proposal")
            and not cohort.is_forgotten(event.candidate)
        ):
            yield path, to_bytes(cohort.redacted(event).to_text())


def _files(cohort: Cohort) -> Iterator[Path]:
    """What is shared as it stands. Submissions are not, and nor is anything left of a forgotten person."""
    forgotten = {path for each in cohort.unfinished_deletions() for path in cohort.layout.named_after(each)}
    for top in (cohort.path / name for name in names_with(Trait.SHARED)):
        if top.is_file():
            yield top
        elif top.is_dir() and top != cohort.layout.submissions:
            below = walk(top, lambda name: is_litter(name) or name.startswith(PARTIAL))
            paths = (Path(entry) for _, entry in below if entry.is_file(follow_symlinks=False))
            yield from sorted(set(paths) - forgotten)


def _submission(cohort: Cohort, candidate: str, left_out: list[str]) -> Iterator[tuple[Path, bytes]]:
    """A file with a secret is replaced by its text with the secret overwritten, so that it can be read."""
    layout, record = cohort.layout, cohort.candidate(candidate)
    yield layout.candidate(candidate), layout.candidate(candidate).read_bytes()
    for digest in dict.fromkeys(attempt.digest for attempt in record.attempts):
        earlier = Blanked.load_if_whole(layout.blanked(candidate, digest))
        blanked = dict(earlier.files) if earlier else {}
        for name, data in cohort.files(candidate, digest).items():
            text = decode(data)
            if spans := _secrets_in(cohort, name, data):
                letters = list(text)
                for start, end in spans:
                    letters[start:end] = [each if each == "\n" else "x" for each in letters[start:end]]
                shown = "\0" if as_text(data) is None else "".join(letters)
                blanked[name] = BlankedFile(sha256=digest_bytes(data), text=shown)
                left_out.append(
                    f"A file of {candidate} holds a credential or a hidden value, which is blanked."
                )
            elif name not in blanked:
                yield layout.attempt(candidate, digest) / name, data
        if blanked:
            yield layout.blanked(candidate, digest), to_bytes(Blanked(files=blanked).to_text())


def _secrets_in(cohort: Cohort, name: str, data: bytes) -> list[tuple[int, int]]:
    """Where a file has secrets. A notebook's JSON splits a long key, so its cells are read too."""

    def find(text: str) -> list[tuple[int, int]]:
        return [(start, end) for start, end, _ in (*find_credentials(text), *cohort.seal.find(text))]

    text, cells = decode(data), read_cells(name, data)
    found = [cells.text[start:end] for start, end in find(cells.text)] if cells else []
    lines = {line for secret in found for line in map(str.strip, secret.split("\n")) if len(line) > 3}
    lines |= {json.dumps(line)[1:-1] for line in lines}
    return [*find(text), *((at, at + len(line)) for at, line in Needles(lines).find(text))]
