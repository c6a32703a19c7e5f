"""What a builder is given: a Dockerfile that asks for nothing of the machine's, and the files to copy."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

from reviewkit.files import Tree, decode
from reviewkit.prepare.images.builder import ImageNotBuilt

_AFTER_AN_ESCAPE = r"[ \t]*\n(?:[ \t]*(?:#.*)?\n)*"
_CONTINUATION = re.compile(rf"[\\`]{_AFTER_AN_ESCAPE}")
_GAP = rf"(?:[^\S\n]|{_CONTINUATION.pattern})+"
_FLAGS = re.compile(rf"(?im)^[^\S\n]*((?:ONBUILD{_GAP})?)(RUN|COPY|ADD|FROM)((?:{_GAP}--\S*[^\s\\`])+)")
# Older builders do not know the first, and the sandbox runs only this machine's kind of program.
_NEEDLESS = re.compile(r"--link(=\S+)?|--platform=\S+")
_DIRECTIVE = re.compile(r"(?im)^\s*(?:#|//)\s*syntax\s*=.*")  # It names a program to read the file with.
_COPY = re.compile(r"(?im)^\s*(?:COPY|ADD)\s+((?:--\S+\s+)*)(.*)")


def context_of(files: Tree, dockerfile: str) -> tuple[str, Tree]:
    """The text to build, and the files of the nearest folder above it that has what it copies."""
    if dockerfile not in files:
        raise ImageNotBuilt(f"There is no {dockerfile}.")
    text = _without_favours(decode(files[dockerfile]))
    sources, folders = list(_copied(text)), dockerfile.split("/")[:-1]
    prefixes = ["".join(f"{each}/" for each in folders[:depth]) for depth in range(len(folders), -1, -1)]
    contexts = [
        {name.removeprefix(prefix): data for name, data in files.items() if name.startswith(prefix)}
        for prefix in prefixes
    ]

    def fit(context: Tree) -> tuple[int, bool]:
        # A folder that holds nothing but Docker's own files is not what `COPY . .` means.
        is_project = any(not re.search("docker|compose|entrypoint", name, re.I) for name in context)
        return sum(_has(context, source) for source in sources), is_project

    return text, max(contexts, key=fit)


def _without_favours(text: str) -> str:
    """No step gets a mount, the machine's network or a privilege. A cache would be shared with others."""

    def plain(step: re.Match[str]) -> str:
        start, word, flags = step[1], step[2], _CONTINUATION.sub(" ", step[3]).split()
        if word.upper() != "RUN":
            return " ".join([start + word, *(flag for flag in flags if not _NEEDLESS.fullmatch(flag))])
        return "\n".join(start + line for line in [*filter(None, map(_as_copy, flags)), word])

    text = _FLAGS.sub(plain, _DIRECTIVE.sub("#", text))
    for escape in "\\`":  # A word may be split over two lines.
        for _, word, flags in _FLAGS.findall(re.sub(re.escape(escape) + _AFTER_AN_ESCAPE, "", text)):
            if word.upper() == "RUN":
                raise ImageNotBuilt(f"RUN{flags} is not allowed: a build gets only the submission's files.")
    return text


def _as_copy(flag: str) -> str:
    """The step that gives a `RUN` the files that this flag would have mounted, if any."""
    name, _, value = flag.partition("=")
    mount = dict(part.partition("=")[::2] for part in re.sub("[\"']", "", value).split(","))
    if name != "--mount" or mount.get("type", "bind") != "bind":
        return ""
    source = mount.get("source") or mount.get("src") or "."
    target = mount.get("target") or mount.get("dst") or mount.get("destination") or "."
    stage = f"--from={mount['from']} " if "from" in mount else ""
    return f"COPY {stage}{source} {target}"


def _copied(text: str) -> Iterator[str]:
    for flags, arguments in _COPY.findall(_CONTINUATION.sub(" ", text)):
        if "--from" not in flags:
            yield from re.findall(r'[^\s"\[\],]+', arguments)[:-1]


def _has(context: Tree, source: str) -> bool:
    pattern = posixpath.normpath(f"/{source}").lstrip("/")
    return not pattern or bool(fnmatch.filter(context, pattern) or fnmatch.filter(context, f"{pattern}/*"))
