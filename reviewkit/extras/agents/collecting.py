"""From the folder that a subject leaves to a submission."""

import os
import re
from dataclasses import replace

from reviewkit.errors import InputError
from reviewkit.extras.logs.recognising import FOLDER, logs_in
from reviewkit.files import Tree
from reviewkit.graders.entry import Entry
from reviewkit.intake.members import IntakeLimits, Member, Unpacked, assemble, decode_name
from reviewkit.sandbox.folder import Folder

_AGENTS_OWN = re.compile(
    r"(?:^|/)\.(?:aider[^/]*|cache|claude(?:\.json[^/]*)?|cline|codex|continue|crush|cursor|gemini|goose"
    r"|opencode|openhands|qwen)(?:/|$)"
)


def collect(folder: Folder, entry: Entry, prepared: Tree, handout: Tree) -> Unpacked:
    """What a subject left, by the rules of intake. A trial that `add` would refuse still counts as one."""
    work, tree = folder.root / "work", folder.tree()
    notes: tuple[str, ...] = ()
    files: Tree = {}
    for name in tree:
        # A link is resolved by name among the files already read, so nothing outside is opened.
        path = work / name
        target = os.path.relpath(path.parent / path.readlink(), work) if path.is_symlink() else name
        if target not in tree or (work / target).is_symlink() or "\\" in name:
            notes = ("A link to no file of its own, or a name with a backslash, was left out.",)
        elif tree[target] != prepared.get(name):
            files[name] = tree[target]
        elif name in handout:  # Grading runs `setup` again, and what it made may come from sealed/.
            files[name] = handout[name]
    files = _without_caches(files, handout, entry)

    def member(name: str) -> Member:
        return Member(decode_name(os.fsencode(name)), "file", lambda most: files[name][:most])

    try:
        unpacked = assemble(map(member, files), IntakeLimits(), entry.patterns)
    except InputError:
        unpacked = Unpacked(
            {}, ("It left nothing, or more than a submission may hold, so nothing was kept.",)
        )
    kept = dict(sorted((unpacked.files | _logs(folder)).items()))
    return replace(unpacked, files=kept, notes=notes + unpacked.notes)


def _logs(folder: Folder) -> Tree:
    """The logs that a coding agent left in its home folder, where a candidate would have put them."""
    home = {name: data for name, data in folder.temporary_files().items() if name.endswith(".jsonl")}
    names = {name: re.sub(r"[^\w.-]", "-", name.rpartition("/")[2], flags=re.ASCII) for name in home}
    return {f"{FOLDER}/{names[name]}": data for name, data in logs_in(home, {}).items()}


def _without_caches(files: Tree, handout: Tree, entry: Entry) -> Tree:
    """Less an agent's caches, settings and chat history, and any folder that is tagged as a cache."""
    tagged = tuple(name.removesuffix("CACHEDIR.TAG") for name in files if name.endswith("/CACHEDIR.TAG"))
    kept = {
        name: data
        for name, data in files.items()
        if name in handout or name == entry.file or not (_AGENTS_OWN.search(name) or name.startswith(tagged))
    }
    # aider lists its own files in .gitignore.
    ignored, given = kept.get(".gitignore", b"").split(), handout.get(".gitignore", b"").split()
    if b".aider*" in ignored and set(ignored) - {b".aider*", b".env"} == set(given) - {b".aider*", b".env"}:
        del kept[".gitignore"]
        kept |= {".gitignore": handout[".gitignore"]} if ".gitignore" in handout else {}
    return kept
