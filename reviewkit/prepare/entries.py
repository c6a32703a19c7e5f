"""Where the work is in a submission, and how it starts."""

import difflib
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from reviewkit.extensions import extension
from reviewkit.files import Tree, decode
from reviewkit.graders.entry import Entry, Override, Start
from reviewkit.packet.manifest import Manifest
from reviewkit.sandbox.sources import without_leftovers

_PROGRAMS = {"python": ("python",), "node": ("node", "npm", "npx")}
_DOCKERFILE = re.compile("(?i)dockerfile|containerfile")


@dataclass(frozen=True, repr=False)
class Located:
    """A submission's files as they will be run. Its sentences may hold the names of files."""

    files: Tree
    entry: Entry
    start: Start | None = None
    missing: str = ""
    """Why there is nothing to grade, and what to do."""
    no_start: str = ""
    """What was found instead, if the work had to say how it starts and does not."""


def locate(manifest: Manifest, handout: Tree, files: Tree, override: Override) -> Located:
    """Find the work, by what a lead chose or else by the packet's `[entry]`."""
    entry = manifest.entry
    chosen = {} if override.entry is None else dict([list(files.items())[override.entry]])
    files = extension("agent_log_files").without_logs(files, handout | chosen)
    if manifest.runtime.dockerfile and override.build in files and _DOCKERFILE.search(override.build):
        start = Start(source=override.build, line=override.start, is_image=True)
    elif override.start:
        start = Start(source="", line=override.start, build=override.build, folder=override.folder)
    elif entry.start:
        from reviewkit.prepare.starting.project import Project
        from reviewkit.prepare.starting.rules import find_start

        runtime = manifest.runtime
        languages = list(_PROGRAMS) if runtime.language == "any" else [runtime.language]
        programs = {"sh", "bash", *runtime.tools, *(name for each in languages for name in _PROGRAMS[each])}
        sources = without_leftovers(files, handout, will_build=True)
        project = Project(
            sources, handout, programs, runtime.dockerfile, runtime.dependencies == "submission"
        )
        found = find_start(project, override.folder)
        if isinstance(found, str):
            return Located(files, entry.replace(command=[]), no_start=found)
        start = (
            found.replace(folder="") if found.is_image else found.replace(build=override.build or found.build)
        )
    elif chosen:
        return Located(*_with_entry(entry, files, *chosen))
    else:
        return Located(files, entry, missing=_missing_entry(entry, files, handout))
    command = start.command if entry.start else entry.command
    # The packet's own build is for work at the top.
    build = start.build_command or ([] if start.folder else entry.build)
    return Located(files, entry.replace(command=command, build=build), start)


def _missing_entry(entry: Entry, files: Tree, handout: Tree) -> str:
    ask = "Ask for it, or name another file with `reviewkit choose --entry`."
    if not entry.file:
        # The prompt that we handed out is a document too.
        own = [name for name in files if name not in handout or decode(files[name]) != decode(handout[name])]
        return "" if entry.find(own) else f"There is no {entry.wanted} of the candidate's own. {ask}"
    beside = _work_beside_stub(entry, files, handout)
    if entry.file in files and not beside:
        return ""
    cause = f"The entry file {entry.file} is {'the untouched stub' if beside else 'missing'}."
    if guess := beside or _likely_entry(entry.file, sorted(files.keys() - handout.keys())):
        return f"{cause} If the work is in {guess}, record that with `reviewkit choose --entry`."
    return f"{cause} {ask}" + " If it starts in another way, use `reviewkit choose --start`." * bool(
        entry.command
    )


def _with_entry(entry: Entry, files: Tree, chosen: str) -> tuple[Tree, Entry]:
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
