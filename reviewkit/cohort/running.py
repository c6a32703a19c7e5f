"""What it takes to run a cohort's submission: its pins, its sandbox and its entry file."""

import difflib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.sealed import RESTORE
from reviewkit.errors import InputError, PinError
from reviewkit.files import Tree, decode
from reviewkit.graders.cases import Case
from reviewkit.graders.submission import Entry, Submission
from reviewkit.packet.packages import digest_packages
from reviewkit.pins import find_runtime
from reviewkit.sandbox.sandbox import Sandbox


def sandbox_for(cohort: Cohort) -> Sandbox:
    """A sandbox with the cohort's runtime, limits and packages. Another major is a broken pin."""
    settings = cohort.settings
    if settings.language is None:
        raise InputError("Only people judge this packet, so nothing is run.", "Read the submission instead.")
    runtime = find_runtime(settings.language)
    if runtime.major != settings.runtime_major:
        raise PinError(
            f"This cohort is pinned to {settings.runtime}, and this machine has {runtime}.",
            f"Install {settings.runtime}, and set REVIEWKIT_{settings.language.upper()} to its path.",
        )
    packages = cohort.path / "packages" if settings.packages_pin else None
    limits = cohort.packet.limits(settings.quick_limits)
    return Sandbox.find(runtime, settings.isolation).configured(limits, [cohort.path], packages)


def check_files(cohort: Cohort, sealed: bool = False, packages: bool = True) -> None:
    """Check the pins of the packet, the packages and, if `sealed/` is there or is required, the cases."""
    _ = cohort.handout, (sealed or cohort.has_sealed) and cohort.sealed.materials
    if packages and cohort.settings.packages_pin not in (None, digest_packages(cohort.path / "packages")):
        raise PinError("packages/ does not match its pin in cohort.toml.", RESTORE)


def submission_for(cohort: Cohort, candidate: Candidate, cases: Sequence[Case] = ()) -> Submission:
    """A candidate's work, ready to run as it is graded. An error says why it cannot run here."""
    files, entry = locate_entry(cohort, candidate, cohort.files(candidate.id, candidate.digest))
    return Submission(files, entry, sandbox_for(cohort), cases, cohort.handout)


def missing_entry(cohort: Cohort, candidate: Candidate, files: Tree) -> str | None:
    """Why the attempt that counts has no entry file, and what to do. None if it has one."""
    files, entry = locate_entry(cohort, candidate, files)
    handout = cohort.handout if candidate.entry is None else {}
    beside = work_beside_stub(entry, files, handout)
    if entry.file in files and not beside:
        return None
    cause = f"The entry file {entry.file} is {'the untouched stub' if beside else 'missing'}."
    own = {name: files[name] for name in files.keys() - handout.keys()}
    if (guess := beside or likely_entry(entry.file, own)) and cohort.has_sealed:
        shown = cohort.sealed.masker.masked(guess, candidate.id)
        return f"{cause} If the work is in {shown}, record that with `reviewkit choose --entry`."
    return f"{cause} Ask for it, or name another file with `reviewkit choose --entry`."


def locate_entry(cohort: Cohort, candidate: Candidate, files: Tree) -> tuple[Tree, Entry]:
    """The files and entry to run, after any recorded override."""
    entry = cohort.packet.manifest.entry
    if candidate.entry is None:
        return files, entry
    chosen = list(files)[candidate.entry]
    # The folder around the chosen file may be the real root.
    root = "".join(f"{part}/" for part in chosen.split("/")[: -len(entry.file.split("/"))])
    rooted = {name.removeprefix(root): data for name, data in files.items() if name.startswith(root)}
    if not entry.function:  # A command expects its own name and place.
        return rooted | {entry.file: files[chosen]}, entry
    # A function may name its files from either root, so it gets both.
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents}
    fitting = {
        name: data
        for name, data in rooted.items()
        if name not in folders
        and not (root and name.startswith(root))
        and files.keys().isdisjoint(map(str, PurePosixPath(name).parents))
    }
    return files | fitting, entry.replace(file=chosen)


def work_beside_stub(entry: Entry, files: Tree, handout: Tree) -> str | None:
    """A new file that looks like the work, when the entry file is the untouched stub and does not use it."""
    wanted = PurePosixPath(entry.file)
    if entry.file not in files or entry.file not in handout:
        return None
    if decode(files[entry.file]) != (stub := decode(handout[entry.file])):
        return None
    function = re.escape(entry.function or "")
    definition = re.compile(rf"\b(?:def|function)\s+{function}\b|\b{function}\s*=(?!=)")
    imports = re.findall(r"[\w-]+", " ".join(re.findall(r".*\b(?:import|require)\b.*", stub)))

    def stem(path: PurePosixPath) -> str:
        return "".join(filter(str.isalnum, path.stem.lower()))

    def looks_like_it(name: str) -> bool:
        path, text = PurePosixPath(name), decode(files[name])
        if text == stub:
            return False
        if stem(path) == stem(wanted):
            return True
        if path.suffix != wanted.suffix or path.stem in imports:
            return False
        return bool(definition.search(text)) if entry.function else stem(path).startswith(stem(wanted))

    return min(filter(looks_like_it, sorted(files.keys() - handout.keys())), key=len, default=None)


def likely_entry(wanted: str, files: Tree) -> str | None:
    """The file that was probably meant: in another place or case, or with a slightly different name."""
    by_leaf = {PurePosixPath(name).name.lower(): name for name in sorted(files, key=len, reverse=True)}
    nearest = difflib.get_close_matches(PurePosixPath(wanted).name.lower(), by_leaf, n=1, cutoff=0.7)
    same_kind = [name for name in files if PurePosixPath(name).suffix == PurePosixPath(wanted).suffix]
    return by_leaf[nearest[0]] if nearest else same_kind[0] if len(same_kind) == 1 else None
