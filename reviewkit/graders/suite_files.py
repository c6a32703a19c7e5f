"""The files that a suite runs among: the candidate's code, with the packet's tests and configuration."""

import json
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from reviewkit.files import Tree, decode, is_litter
from reviewkit.graders.runners import Runner
from reviewkit.graders.submission import Submission
from reviewkit.sandbox.folder import Folder

_CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini|setup\.cfg|package\.json)$"
    r"|(^|/)node_modules/|^(src/)?(pytest|_pytest|unittest|sitecustomize|usercustomize)(\.pyc?$|/)|^__init__\.pyc?$"
)
_JAVASCRIPT_CONFIGURATION = re.compile(
    r"(^|/)((jest|vitest|vite|babel|postcss)[.-](config|setup|workspace|projects)\.[\w.]+|setupTests\.\w+"
    r"|\.(babel|swc|postcss)rc[\w.]*|\.babelignore|tsconfig\.json)$|(^|/)(__mocks__|__snapshots__)/"
)
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_NAMED_AS_TEST = re.compile(r"(?i)(^|[/._-])(test|spec)s?[._-][^/]*$|(^|/)(test[^/]*|__tests__/.*)$")
_SWITCHED_OFF = re.compile(rb"(?m)^([ \t]*)x(?=(?:test|it|describe)\s*[(.])")


def is_in(path: str, folder: str) -> bool:
    return folder == "." or path.startswith(f"{folder}/")


def lies_beside_source(folder: str, submission: Submission) -> bool:
    """Whether the suite shares its folder with the candidate's code, and so cannot replace all of it."""
    return folder == "." or is_in(submission.entry.find(submission.files) or "", folder)


def handed_out_tests(folder: str, submission: Submission) -> Tree:
    beside = lies_beside_source(folder, submission)
    return {
        path: data
        for path, data in submission.handout.items()
        if is_in(path, folder) and (not beside or _NAMED_AS_TEST.search(path))
    }


def may_hold_tests(runner: Runner, path: str, data: bytes) -> bool:
    """Whether to offer a file to the runner. pytest, Jest and Vitest then choose by their own settings."""
    name = PurePosixPath(path).name
    if runner == "pytest":
        return True
    if runner == "unittest":
        return name.endswith(".py") and bool(_NAMED_AS_TEST.search(name) or b"TestCase" in data)
    if not _SCRIPT.search(name) or name.endswith(".d.ts") or "node_modules/" in path:
        return False
    return runner != "node" or bool(_NAMED_AS_TEST.search(name) or b"node:test" in data)


def switched_on(tests: Tree) -> Tree:
    """`xtest`, `xit` and `xdescribe` made to run. Exercises ship so, for a learner to switch on in turn."""
    return {
        path: _SWITCHED_OFF.sub(rb"\1", data) if _SCRIPT.search(path) else data
        for path, data in tests.items()
    }


def lay_suite(copy: Folder, submission: Submission, runner: Runner, folder: str, tests: Tree) -> Tree:
    """Turn a copy of a submission into the folder that the tests run in. Returns its sources."""
    is_ours = _ownership(submission, runner, folder, tests)
    present = list(copy.stamps())
    ours = {path: data for path, data in submission.handout.items() if is_ours(path)}
    ours |= submission.prepared | tests
    for path in present:
        is_manifest = PurePosixPath(path).name == "package.json" and "node_modules/" not in path
        if is_manifest and (lies_beside_source(folder, submission) or not is_in(path, folder)):
            ours |= _merged_manifest(path, ours.get(path), copy.read(path))
    sent = submission.files.get("tsconfig.json")
    if sent and is_ours("tsconfig.json") and sent != ours.get("tsconfig.json"):
        ours["tsconfig.sent.json"] = sent  # run_tests.cjs takes from it what their code means.
    copy.write({path: None for path in present if is_ours(path)})
    copy.write(ours)
    return {path: data for path, data in submission.files.items() if not is_ours(path)} | ours


def _ownership(submission: Submission, runner: Runner, folder: str, tests: Tree) -> Callable[[str], bool]:
    """Which paths the candidate has no say in."""
    # `tests.py` would be imported in place of `tests/`, and `helper/` or `helper.js` in place of `helper.ts`.
    code = (path for path in tests if path.endswith(".py") or _SCRIPT.search(path))
    modules = {path.rpartition(".")[0] for path in code}
    replaced = tuple(f"{each}/" for each in (modules if lies_beside_source(folder, submission) else [folder]))

    is_configured = runner in ("jest", "vitest")

    def is_ours(path: str) -> bool:
        return (
            path.startswith(replaced)
            or path == f"{folder}.py"
            or _SCRIPT.sub("", path) in modules
            or any(map(is_litter, path.split("/")))
            or bool(_CONFIGURATION.search(path))
            or (is_configured and bool(_JAVASCRIPT_CONFIGURATION.search(path)))
            or (is_configured and path in submission.handout and fnmatchcase(f"/{path}", "*/tsconfig*.json"))
        )

    return is_ours


def _merged_manifest(path: str, ours: bytes | None, theirs: bytes | None) -> Tree:
    """Our package.json, with what the candidate's says about finding their own modules."""
    base, sent = _json_object(ours), _json_object(theirs)
    # At the top, `type` would change how the tests themselves are read.
    keys = ("main", "exports") if path == "package.json" else ("main", "exports", "type")
    added = {key: sent[key] for key in keys if key in sent and key not in base}
    if isinstance(sent.get("imports"), dict):
        fixed = base.get("imports", {})
        free = {key: to for key, to in sent["imports"].items() if not any(fnmatchcase(key, k) for k in fixed)}
        added["imports"] = free | fixed
    return {path: json.dumps(base | added).encode()} if added else {}


def _json_object(data: bytes | None) -> dict[str, Any]:
    try:
        value = json.loads(decode(data or b"{}"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
