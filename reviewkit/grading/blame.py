"""Failures that say nothing of the work: a package or program that is not here, or a file saved as UTF-16."""

import codecs
import re
from pathlib import PurePosixPath

from reviewkit.files import Tree, decode
from reviewkit.graders.findings import Failure, NotBuilt, Note, Sentence, Undecided
from reviewkit.graders.journal import Trail
from reviewkit.graders.submission import Submission

_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|sh|c|h|cc|cpp|hpp|go|rs|java)$")
_UNREADABLE = re.compile(r"SyntaxError|null bytes|UnicodeDecodeError|cannot execute binary file")
_NO_PACKAGE = re.compile(
    r"ModuleNotFoundError: No module named '(\w+)'|python[\d.]*: No module named (\w+)$"
    r"|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)[/']",
    re.MULTILINE,
)
_NO_PROGRAM = re.compile(
    r"(?:: (?:line )?\d+|\bsh): (?:exec: |eval: )?(\w[\w.+-]*): not found$"
    r"|: (\w[\w.+-]*): command not found$"
    r"|spawn(?:Sync)? (\w[\w.+-]*) ENOENT|in _execute_child\n.*\nFileNotFoundError: .*: '(\w[\w.+-]*)'$"
    r"|(?:failed to execute|env:|^make(?:\[\d+\])?:) ['\u2018]?(\w[\w.+-]*)['\u2019]?: No such file"
    r"|\d: (?:exec: )?(\w[\w.+-]*): Permission denied$",  # Landlock shows a program that it will not run.
    re.MULTILINE,
)
# A compiler in /usr/bin starts whether or not the packet names it, and then lacks what it needs.
_UNNAMED_COMPILERS = {
    "cc": re.compile(r"fatal error: (?:\S*/)?(?:c?(?:std[\w-]*|string|math)|iostream|vector)(?:\.h)?: "),
    "javac": re.compile(r"Error loading java\.security file"),
    "go": re.compile(r"cannot find GOROOT|is not in (?:GOROOT|std) \(/usr/lib"),
}
_NO_DOWNLOAD = re.compile(
    r"no matching package named `([\w-]+)`|(?:module provid(?:es|ing) package|go: downloading) ([\w./-]+)"
    r"|No matching distribution found for ([\w.-]+)|code ENOTCACHED|module lookup disabled by GOPROXY"
    r"|No module named '?(?:pip|ensurepip)\b|ensurepip is not"
)
_OLD_TOOL = re.compile(
    r"go\.mod requires go >=|note: module requires Go|requires rustc \d|feature `edition\d+` is required"
    r"|lock file version `?\d|UnsupportedClassVersionError|release version \d+ not supported"
    r"|invalid (?:source|target) release"
)
_IMPORTS = re.compile(
    r"""(?:^[ \t"]{0,200}|[:;] ?)(?:from +(\w+)[\w.]* +import\b|import +(\w[\w., ]*))"""
    r"""|\b(?:require|import|from|import_module|__import__) ?\(? ?["']((?:@[\w.-]+/)?\w[\w.-]*)"""
    r"""|\bpython[\d.]* +-m +(\w+)""",
    re.MULTILINE,
)
_FEW_IMPORTS = 50
_LONGEST = 30_000

_WIDE = Sentence(
    "A source file is saved as UTF-16, which its language cannot read. Ask for it as UTF-8, and add that."
)
_TOO_OLD = Sentence(
    "The submission needs a newer compiler than the one that is pinned. "
    "Install and adopt that, or ask for work that builds with this one."
)


def wide_sources(files: Tree) -> list[str]:
    """The source files that are saved as UTF-16."""
    marks = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return [name for name, data in files.items() if data.startswith(marks) and _SOURCE.search(name)]


class Causes:
    """Reads what failed runs of one submission said. Its sentences are safe to show for hidden cases."""

    def __init__(self, submission: Submission, only_standard_library: bool) -> None:
        self._submission, self._only_standard_library = submission, only_standard_library
        self._wide = wide_sources(submission.files)
        self._imports: set[str] | None = None
        self._named: str | None = None

    def explain(self, failure: Failure, trail: Trail, public: bool) -> Undecided | None:
        """What to report in place of a failure that is not known to be the candidate's."""
        said = "\n".join([failure.got[-_LONGEST:] if isinstance(failure.got, str) else "", *trail.said])
        if isinstance(failure, NotBuilt):
            cause = self._of_build(said)
        else:
            cause = next(iter(trail.doubts), None) or self._of_run(said, public)
        return Undecided(cause, got=Note(said.strip()) if said.strip() else failure.got) if cause else None

    def _of_run(self, said: str, public: bool) -> Sentence | None:
        if self._is_wide(said):
            return _WIDE
        if self._only_standard_library:
            return None
        return (
            _missing_download(said, public)
            or self._missing_package(said, public)
            or self._missing_tool(said, public)
        )

    def _of_build(self, said: str) -> Sentence | None:
        """A build has seen no case, so whatever it names may be shown."""
        if self._submission.built and self._submission.built.doubt:
            return self._submission.built.doubt
        if self._wide:
            return _WIDE
        return self._missing_tool(said, public=True) or self._of_run(said, public=True)

    def _missing_tool(self, said: str, public: bool) -> Sentence | None:
        if _OLD_TOOL.search(said):
            return _TOO_OLD
        tools = self._submission.sandbox.tools
        named = {*tools, *("cc" for tool in tools.values() if tool.has_headers)}
        for name, sign in _UNNAMED_COMPILERS.items():
            if name not in named and sign.search(said):
                return _not_installed(name)
        if found := _NO_PROGRAM.search(said):
            return _not_installed("".join(found.groups(""))[:80] if public else "a program")
        return None

    def _is_wide(self, said: str) -> bool:
        if not self._wide:
            return False
        is_named = any(PurePosixPath(name).name in said for name in self._wide)
        return is_named or self._submission.entry.file in self._wide or bool(_UNREADABLE.search(said))

    def _missing_package(self, said: str, public: bool) -> Sentence | None:
        names = ["".join(groups) for groups in _NO_PACKAGE.findall(said)]
        if names and self._imports is None:
            self._imports = self._imported_packages()
        name = next((name for name in names if name in (self._imports or ())), None)
        if name is None:
            return None
        # A hidden run could spell out its input by what it imports. So it gets one choice, among a few names.
        self._named = self._named or name
        is_safe = public or (name == self._named and len(self._imports or ()) <= _FEW_IMPORTS)
        return Sentence(
            f"The submission imports {name if is_safe else 'a package'}, which is not installed. "
            'Add it to `packages` in packet.toml, or set `dependencies` to "submission" (and have it '
            'declared) or to "none" (to count this as a failure).'
        )

    def _imported_packages(self) -> set[str]:
        """What the candidate's own files import, less what lies among them."""
        files, handout = self._submission.files, self._submission.handout
        names = set()
        for name, data in files.items():
            is_code = _SOURCE.search(name) or name.endswith(".ipynb") or data.startswith(b"#!")
            if is_code and data != handout.get(name):
                for source, listed, quoted, started in _IMPORTS.findall(decode(data)):
                    names |= {source, quoted, quoted.partition(".")[0], started}
                    names |= set(re.findall(r"(?:^|,) *(\w+)", listed))
        roots = ("", "src/", f"{PurePosixPath(self._submission.entry.file).parent}/")
        beside = {
            _SOURCE.sub("", name.removeprefix(root).partition("/")[0])
            for name in [*files, *handout]
            for root in roots
            if _SOURCE.search(name)
        }
        return names - beside - {""}


def _missing_download(said: str, public: bool) -> Sentence | None:
    if (found := _NO_DOWNLOAD.search(said)) is None:
        return None
    name = "".join(found.groups(""))[:80] if public else ""
    return Sentence(
        f"The submission tries to download {name or 'packages'}, and the sandbox has no network. "
        "Ask for work that vendors them or, in Python and Node, declares them and installs nothing itself."
    )


def _not_installed(name: str) -> Sentence:
    return Sentence(
        f"The submission runs {name}, which is not installed in the sandbox. "
        "Add it to `tools` or `packages` in packet.toml, or ask for work that does without it."
    )
