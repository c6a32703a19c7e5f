"""Where an attempt's entry file is, and the one rule for when it has none."""

import difflib
import re
from pathlib import PurePosixPath

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.files import Tree, decode
from reviewkit.graders.entry import Entry


def missing_entry(cohort: Cohort, candidate: Candidate, files: Tree) -> str | None:
    """Why the attempt that counts has no entry file, and what to do. None if it has one."""
    if candidate.entry is not None:
        return None
    entry, handout = cohort.packet.manifest.entry, cohort.handout
    ask = "Ask for it, or name another file with `reviewkit choose --entry`."
    if not entry.file:
        # The prompt that we handed out is a document too.
        own = [name for name in files if name not in handout or decode(files[name]) != decode(handout[name])]
        return None if entry.find(own) else f"There is no {entry.wanted} of the candidate's own. {ask}"
    beside = _work_beside_stub(entry, files, handout)
    if entry.file in files and not beside:
        return None
    cause = f"The entry file {entry.file} is {'the untouched stub' if beside else 'missing'}."
    guess = beside or _likely_entry(entry.file, sorted(files.keys() - handout.keys()))
    if guess and cohort.has_sealed:
        shown = cohort.redactor("panel", candidate).redact(guess)
        return f"{cause} If the work is in {shown}, record that with `reviewkit choose --entry`."
    return f"{cause} {ask}"


def locate_entry(cohort: Cohort, candidate: Candidate, files: Tree) -> tuple[Tree, Entry]:
    """The files and entry to run, after any recorded override."""
    entry = cohort.packet.manifest.entry
    if candidate.entry is None:
        return files, entry
    chosen = list(files)[candidate.entry]
    if not entry.file:
        return files, entry.replace(file=chosen, any_of=[])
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


def _work_beside_stub(entry: Entry, files: Tree, handout: Tree) -> str | None:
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


def _likely_entry(wanted: str, files: list[str]) -> str | None:
    """The file that was probably meant: in another place or case, or with a slightly different name."""
    by_leaf = {PurePosixPath(name).name.lower(): name for name in sorted(files, key=len, reverse=True)}
    nearest = difflib.get_close_matches(PurePosixPath(wanted).name.lower(), by_leaf, n=1, cutoff=0.7)
    same_kind = [name for name in files if PurePosixPath(name).suffix == PurePosixPath(wanted).suffix]
    return by_leaf[nearest[0]] if nearest else same_kind[0] if len(same_kind) == 1 else None
