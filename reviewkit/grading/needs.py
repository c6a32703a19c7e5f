"""What a submission's source asks for, and the sandbox is seen to lack."""

import contextlib
import functools
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from reviewkit.files import UTF16_MARKS, Tree, decode
from reviewkit.graders.submission import Submission
from reviewkit.notebooks import read_cells

_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|sh|c|h|cc|cpp|hpp|go|rs|java)$")
_PYTHON_IMPORT = re.compile(
    r"""(?:^[ \t]{0,200}|[:;] ?|-c +["'])(?:from +(\w+)[\w.]* +import\b|import +(\w[\w., ]*))"""
    r"""|\b(?:import_module|__import__)\(["'](\w+)|\bpython[\d.]* +-m +(\w+)""",
    re.MULTILINE,
)
_NODE_IMPORT = re.compile(r"""\b(?:require|import|from) ?\(? ?\\?["']((?:@[\w.-]+/)?\w[\w.-]*)[/"'\\]""")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\$`]|\\.|\$(?!\())*"|(?:^|\s)#.*""")
_IN_A_SHELL = re.compile(
    r"(?:^|[;|&(`]|\b(?:then|do|else|if)\b)[ \t@]*"
    r"(?:(?:exec|eval|env|command -v|\w+=\S*) +)*(\w[\w.+-]*)(?![\w=(:/.+-]| +[:?+]?=|\) )",
    re.MULTILINE,
)
_HERE_DOCUMENT = re.compile(r"""<<-? ?["']?(\w+)["']?(.*)\n(?:.*\n)*?\t*\1$""", re.MULTILINE)
_SHELL_FUNCTION = re.compile(r"^[ \t]*(?:function +([\w-]+)|([\w-]+) *\(\))", re.MULTILINE)
# A database has `run` and `exec` too.
_SPAWNS = re.compile(r"subprocess|child_process|shutil|\bos\b|process::|stdlib\b|\A#!")
_FRAME = re.compile(r'^([ |]+)File ".*(?:\n\1 .*)*|^ +at .*', re.MULTILINE)
_SPAWNED = re.compile(
    r"""(?:\b(?:run|call|check_call|check_output|[Pp]open|system|which|exec(?!ute)\w*|spawn\w*|Command(?:::new)?)"""
    r"""\(\s*\[?\s*f?\\?["'`]|\A#!\S*env )([a-z][\w.+-]*+)(?!:)"""
)
# Each prints those of its arguments that it cannot find. None runs anything of the submission's.
_PROBES = {
    "python": [
        "python",
        "-c",
        "import sys, importlib.util as u; print(*(n for n in sys.argv[1:] if not u.find_spec(n)))",
    ],
    "node": [
        "node",
        "-e",
        "for (const n of process.argv.slice(1)) if (!require('module').isBuiltin(n)"
        " && !module.paths.some(p => fs.existsSync(p + '/' + n))) console.log(n)",
    ],
    "program": [
        "sh",
        "-c",  # Landlock shows programs that it will not let anyone read or run.
        'for n; do p=$(command -v "$n") && { [ "$p" = "$n" ] || head -c1 "$p" >&2; } || echo "$n"; done',
        "sh",
    ],
}
_OTHER_MODELS = re.compile(
    r"(?i)ollama|:11434|:1234/v1|openrouter\.ai|generativelanguage|google[._/-]gen(?:erative-?)?ai|bedrock"
    r"|\bapi\.(?:openai|anthropic|groq|mistral|cohere|together|deepseek|x)\.\w|InferenceClient|AzureOpenAI"
)
# What a run says when a step of its README was skipped, and what the work must then have or use.
_SKIPPED_STEPS = {
    r"no such table|does not exist in the current database": (
        r"(?i)migrat|alembic|\.prisma$|\.sql$|(?:init|create|setup|seed)[_-]?(?:db|data|table)|\.cli\.command"
    ),
    r"unable to open database file|Cannot open database because the directory": r"(?i)sqlite",
    r'\bos(?:>|\.py)".* __getitem__|secretOrPrivateKey must': r"\benv\.(?:example|sample|template)",
}
_NO_FOLDER = re.compile(
    r"[Nn]o such file or directory(?::|, open) '(?:/[^'\n]*/work/|\./)?(?:[\w-]+/)*(\w[\w-]*)/[^'/\n]+'"
)
_ROUTE = re.compile(r"(?m)^@(?:app|api)\.(?:route|get|post)\(")
_MOST_NAMES = 300


def wide_sources(files: Tree) -> list[str]:
    """The source files that are saved as UTF-16."""
    return [name for name, data in files.items() if data.startswith(UTF16_MARKS) and _SOURCE.search(name)]


def other_services(files: Tree) -> list[str]:
    """The services of a compose file that come from an image of their own, such as a database."""
    names: list[str] = []
    for name, data in files.items():
        if re.fullmatch(r"(docker-)?compose[\w.-]*\.ya?ml", PurePosixPath(name).name):
            import yaml

            with contextlib.suppress(yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError):
                services = yaml.safe_load(decode(data))["services"]
                names += [str(each) for each, its in services.items() if "build" not in its]
    return sorted(set(names))


def lacks_a_step(files: Tree, said: str) -> bool:
    """Whether a run missed tables, a folder or settings that the work leaves to whoever sets it up."""
    signs = [sign for symptom, sign in _SKIPPED_STEPS.items() if re.search(symptom, said)]
    # Neither git nor a cohort keeps an empty folder.
    absent = {*_NO_FOLDER.findall(said)} - {part for name in files for part in name.split("/")}
    signs += [rf"""["'/]{re.escape(folder)}["'/]""" for folder in sorted(absent)[:_MOST_NAMES]]
    return any(
        re.search(sign, text)
        for sign in signs
        for each in files.items()
        for text in (each[0], _code_in(*each))
    )


def has_routes_apart(submission: Submission) -> bool:
    """Whether the start was inferred from one Python file, and another adds routes to an app."""
    source = submission.start.source if submission.start else ""
    others = (_code_in(name, data) for name, data in submission.files.items() if name != source)
    return source.endswith(".py") and any(map(_ROUTE.search, others))


def names_another_model(submission: Submission) -> bool:
    """Whether the candidate's own code names a service for language models, hosted or local."""
    own = (each for each in submission.files.items() if each[1] != submission.handout.get(each[0]))
    return any(_OTHER_MODELS.search(_code_in(name, data)) for name, data in own)


def mentioned(names: Iterable[str], text: str) -> list[str]:
    """A traceback's frames do not count, since they quote whatever source the error passed through."""
    words = {word.strip(".-") for word in re.findall(r"(?:@[\w.-]+/)?[\w.+-]+", _FRAME.sub("", text))}
    words |= {word.partition(".")[0] for word in words}
    return [name for name in names if name in words]


class Needs:
    """Nothing here depends on a case, so its answers may be shown."""

    def __init__(self, submission: Submission) -> None:
        self._submission = submission
        self.missing = functools.cache(self._missing)

    @functools.cached_property
    def wanted(self) -> dict[str, set[str]]:
        """The names that the candidate's own files import or run, for each probe."""
        submission = self._submission
        wanted: dict[str, set[str]] = {probe: set() for probe in _PROBES}
        texts = {
            name: _code_in(name, data)
            for name, data in submission.files.items()
            if data != submission.handout.get(name)
        }
        texts["start.sh"] = f"{submission.start.line}\n{submission.start.build}" if submission.start else ""
        sources = [*filter(_SOURCE.search, [*submission.files, *submission.handout])]
        own = {part for name in sources for part in _SOURCE.sub("", name).split("/")}
        for name, text in texts.items():
            is_shell = name.endswith((".sh", "Makefile")) or re.match(r"#!.*sh\b", text)
            beside = own - {PurePosixPath(name).stem}  # A wrapper is often named after its package.
            if is_shell or not re.search(r"\.[cm]?[jt]sx?$", name):
                for source, listed, *others in _PYTHON_IMPORT.findall(text):
                    wanted["python"] |= {source, *others, *re.findall(r"(?:^|,) *(\w+)", listed)} - beside
            if not name.endswith((".py", ".ipynb", ".go")):
                wanted["node"] |= set(_NODE_IMPORT.findall(text)) - beside
            wanted["program"] |= set(_SPAWNED.findall(text)) if _SPAWNS.search(text) else set()
            wanted["program"] |= _run_by(text) if is_shell else set()
        return {probe: names - {""} for probe, names in wanted.items()}

    def _missing(self, probe: str) -> list[str]:
        """Those of the wanted names that the sandbox lacks, found by looking in it."""
        sandbox, names = self._submission.sandbox, sorted(self.wanted[probe])[:_MOST_NAMES]
        if probe != "program" and not sandbox.runtime.interpreter(probe):
            return []
        with sandbox.folder({}) as folder:
            return sandbox.run(folder, [*_PROBES[probe], *names]).stdout.split()


def _run_by(script: str) -> set[str]:
    commands = _IN_A_SHELL.findall(_QUOTED.sub(" ", _HERE_DOCUMENT.sub(r"\2", script)))
    return set(commands) - set(map("".join, _SHELL_FUNCTION.findall(script)))


def _code_in(name: str, data: bytes) -> str:
    if cells := read_cells(name, data):
        return cells.text
    is_code = _SOURCE.search(name) or name.endswith("Makefile") or data.startswith(b"#!")
    return decode(data) if is_code else ""
