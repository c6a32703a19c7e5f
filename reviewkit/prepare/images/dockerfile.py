"""What a builder is given: a Dockerfile that asks for nothing of the machine's, and the files to copy."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

from reviewkit.files import Tree, decode
from reviewkit.prepare.images.builder import ImageNotBuilt

_CONTINUATION = re.compile(r"[\\`][ \t]*\n(?:[ \t]*(?:#.*)?\n)*")
_GAP = rf"(?:[^\S\n]|{_CONTINUATION.pattern})+"
_RUN_FLAGS = re.compile(rf"(?im)^([^\S\n]*(?:ONBUILD{_GAP})?RUN)((?:{_GAP}--\S*[^\s\\])+)")
# A build works without these. A cache would be shared with other candidates' builds.
_DROPPED = re.compile(r"--(?:network|security)=\S+|--mount=(?:\S*,)?type=(?:cache|secret|ssh)\b\S*")
_HARMLESS = re.compile(
    r"--mount=(?!.*(?:\.\.|from=))(?:(?:type=(?:bind|tmpfs)|(?!type)[\w./=-]+)(?:,|$))+", re.I
)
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
    def kept(run: re.Match[str]) -> str:
        flags = _CONTINUATION.sub(" ", run[2]).split()
        return " ".join([run[1], *(flag for flag in flags if not _DROPPED.fullmatch(flag))])

    text = _RUN_FLAGS.sub(kept, _DIRECTIVE.sub("#", text))
    for _, flags in _RUN_FLAGS.findall(_CONTINUATION.sub("", text)):
        if flag := next((each for each in flags.split() if not _HARMLESS.fullmatch(each)), None):
            raise ImageNotBuilt(f"RUN {flag} is not allowed: a build may mount only the submission's files.")
    return text


def _copied(text: str) -> Iterator[str]:
    for flags, arguments in _COPY.findall(_CONTINUATION.sub(" ", text)):
        if "--from" not in flags:
            yield from re.findall(r'[^\s"\[\],]+', arguments)[:-1]


def _has(context: Tree, source: str) -> bool:
    pattern = posixpath.normpath(f"/{source}").lstrip("/")
    return not pattern or bool(fnmatch.filter(context, pattern) or fnmatch.filter(context, f"{pattern}/*"))
