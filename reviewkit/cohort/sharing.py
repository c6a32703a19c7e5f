"""`share`: one reviewer's copy of a cohort, as a zip."""

import contextlib
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.cohort.blanking import Blanker
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import Event
from reviewkit.cohort.layout import Trait, names_with
from reviewkit.cohort.results import AttemptMasks, Blanked, BlankedFile
from reviewkit.cohort.reviews.merging import owner_record
from reviewkit.cohort.reviews.recording import required
from reviewkit.cohort.running import check_files
from reviewkit.cohort.templates import without_outputs
from reviewkit.derived import reusing
from reviewkit.errors import InputError, PinError
from reviewkit.files import (
    PARTIAL,
    StrPath,
    Tree,
    as_text,
    decode,
    is_litter,
    partial_beside,
    to_bytes,
    walk,
)
from reviewkit.leaks import Needles, find_credentials, mask
from reviewkit.pins import digest_bytes, digest_tree
from reviewkit.version import __version__

_SHORTEST_DISTINCT = 12
"""A shorter password turns up in some library by chance."""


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
    with partial_beside(shared.path) as partial:
        with Cohort.open(cohort).locked() as opened, zipfile.ZipFile(partial, "w") as archive:
            for path, data in _contents(opened, reviewer, shared.left_out):
                member = zipfile.ZipInfo(f"{opened.name}/{opened.layout.name_of(path)}")
                member.external_attr = (
                    0o100644 | (path.stat().st_mode & 0o111 if path.exists() else 0)
                ) << 16
                archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
        partial.replace(shared.path)
    return shared


def _contents(cohort: Cohort, reviewer: str, left_out: list[str]) -> Iterator[tuple[Path, bytes]]:
    layout = cohort.layout
    check_files(cohort)  # With a broken pin, hidden values would not be recognised.
    secrets, kept_back = set[str](), set[str]()
    for candidate in cohort.ids():
        yield from _submission(cohort, candidate, secrets, kept_back, left_out)
    known = Needles(secret for secret in secrets if len(secret) >= _SHORTEST_DISTINCT)
    yield from _dependencies(cohort, known, kept_back, left_out)
    yield layout.copy_owner, to_bytes(owner_record(cohort, reviewer))
    outdated = {layout.notebook(each) for each in cohort.ids() if _was_masked_less(cohort, each)}
    for path in _files(cohort):
        if path in outdated:
            left_out.append(f"{layout.name_of(path)} shows what is now masked, until you grade again.")
            continue
        data = path.read_bytes()
        if path.parent == layout.templates and path.suffix == ".ipynb":
            data = to_bytes(without_outputs(path))  # A workbench that was saved shows its user's marks.
        # What is pinned and came from the packet or a registry is public, and the copy needs it whole.
        is_public = layout.name_of(path).split("/")[0] in names_with(Trait.UNAUDITED | Trait.NAMELESS)
        text = "" if is_public else decode(data)
        # Prompts and replies are stored as they were said, and not masked.
        is_repeated = layout.replies in path.parents and any(known.find(text))
        if not (is_repeated or find_credentials(text) or cohort.seal.leaks(path.name, text)):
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


def _was_masked_less(cohort: Cohort, candidate: str) -> bool:
    """Whether the release that wrote a candidate's notebook showed more of their files than this one."""
    with contextlib.suppress(PinError):
        if (result := cohort.result(candidate)) and result.files and result.pins.grader != __version__:
            return cohort.masks(candidate, result.pins.submission) != list(result.files)
    return False


def _files(cohort: Cohort) -> Iterator[Path]:
    """What is shared as it stands, less anything that is left of a forgotten person."""
    layout = cohort.layout
    apart = (layout.submissions, layout.dependencies, layout.masks("").parent)
    forgotten = {path for each in cohort.unfinished_deletions() for path in cohort.layout.named_after(each)}
    for top in (cohort.path / name for name in names_with(Trait.SHARED)):
        if top.is_file():
            yield top
        elif top.is_dir() and top not in apart:
            yield from (path for path in _below(top) if forgotten.isdisjoint([path, path.parent]))


def _below(folder: Path) -> list[Path]:
    found = walk(folder, lambda name: is_litter(name) or name.startswith(PARTIAL))
    return sorted(Path(entry) for _, entry in found if entry.is_file(follow_symlinks=False))


def _submission(
    cohort: Cohort, candidate: str, secrets: set[str], kept_back: set[str], left_out: list[str]
) -> Iterator[tuple[Path, bytes]]:
    """A candidate's record, masks and files. What is found in them is added to `secrets` and `kept_back`."""
    layout, record = cohort.layout, cohort.candidate(candidate)
    yield layout.candidate(candidate), layout.candidate(candidate).read_bytes()
    masks = {each.digest: cohort.masks(candidate, each.digest) or [] for each in record.attempts}
    yield layout.masks(candidate), to_bytes(AttemptMasks(attempts=masks).to_text())
    if (path := layout.document_masks(candidate)).is_file():
        # The page is removed when it names someone who was added later, and making it renews these.
        if layout.page(candidate).exists() or not cohort.has_sealed:
            yield path, path.read_bytes()
        else:
            left_out.append(
                f"The masks of {candidate}'s documents may be outdated, until you run `reviewkit report`."
            )
    for digest, its_masks in masks.items():
        files = _under_safe_names(cohort, sent := cohort.files(candidate, digest))
        earlier = Blanked.load_if_whole(layout.blanked(candidate, digest)) or Blanked(files={})
        if files.keys() != sent.keys():
            earlier = earlier.replace(names=list(files), digest=digest_tree(files))
        blanked = dict(earlier.files)
        blanker, shown_names = Blanker(cohort, files), dict(zip(files, its_masks, strict=False))
        with reusing(layout.derived(candidate)):  # Their PDFs were read when their page was made.
            stand_ins = {name: blanker.stand_in(name, files[name]) for name in files if name not in blanked}
        for name, stand_in in stand_ins.items():
            data = files[name]
            if stand_in:
                blanked[name] = BlankedFile(sha256=digest_bytes(data), text=stand_in.text)
                shown = shown_names[name].name if name in shown_names else "A file"
                left_out.append(f"{shown} of {candidate} {stand_in.why}.")
            else:
                yield layout.attempt(candidate, digest) / name, data
        secrets |= blanker.secrets
        kept_back |= blanker.kept_back
        if blanked or earlier.names:
            yield layout.blanked(candidate, digest), to_bytes(earlier.replace(files=blanked).to_text())


def _under_safe_names(cohort: Cohort, files: Tree) -> Tree:
    """A hidden value or a credential in a path gives way to a word, with a number that keeps files apart."""
    return {
        mask(name, [*cohort.seal.find(name), *find_credentials(name)], f"masked {number}"): data
        for number, (name, data) in enumerate(files.items(), start=1)
    }


def _dependencies(
    cohort: Cohort, known: Needles, kept_back: set[str], left_out: list[str]
) -> Iterator[tuple[Path, bytes]]:
    """Each installed set is pinned whole, so one that holds a secret is left out whole."""

    def holds_a_secret(data: bytes) -> bool:
        text = decode(data)
        # Libraries have private keys and signed tokens as examples, which are nobody's secret.
        keys = (text[each.start : each.end] for each in find_credentials(text if as_text(data) else ""))
        has_key = any(not key.startswith(("-----", "eyJ")) and "EXAMPLE" not in key for key in keys)
        return has_key or digest_bytes(data) in kept_back or any(known.find(text)) or cohort.seal.holds(text)

    store = cohort.layout.dependencies
    for top in sorted(store.glob("[!.]*")):
        paths = _below(top) if top.is_dir() else [top]
        if secret := next((path for path in paths if holds_a_secret(path.read_bytes())), None):
            name = cohort.redactor("panel").redact(secret.relative_to(store).as_posix().partition("/")[2])
            left_out.append(
                f"The installed packages in {store.name}/{top.name[:12]} hold what may not be "
                f"shared, in {name or 'their list'}. Work that needs them cannot be run on the copy."
            )
        else:
            yield from ((path, path.read_bytes()) for path in paths)
