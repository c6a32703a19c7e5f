"""Commands: run a submission as a program, and judge it from outside."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reviewkit.files import Tree
from reviewkit.graders.endpoints import Endpoint
from reviewkit.graders.findings import UNWATCHED, Failure, Sentence, Unobserved
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.process import Run
from reviewkit.sandbox.sandbox import Sandbox


@dataclass(frozen=True, repr=False)
class Build:
    """What `[entry] build` did with a submission."""

    ok: bool
    output: str
    path: Path
    """The working folder that it left."""


@dataclass(frozen=True, repr=False)
class CommandRun(Run):
    """What a command did, and what it left."""

    files: Tree
    """The whole working folder afterwards."""
    written: Tree
    """The files that this run made or changed. Those in its home or temporary folder start with `~/`."""

    def json(self, name: str) -> Any:
        """A JSON file that this run wrote, or None if it wrote none or wrote something else."""
        try:
            return json.loads(self.written[name])
        except (KeyError, ValueError, RecursionError):
            return None

    def reveals(self, value: str) -> bool:
        """Whether `value` is on either stream, or in a file that this run wrote."""
        forms = [value.encode(), value.encode("utf-16-le")]
        in_files = any(form in data for data in self.written.values() for form in forms)
        return in_files or value in self.output or any(value in name for name in self.written)


class Copy:
    """A fresh copy of a submission. Runs in one copy share its folder."""

    def __init__(
        self, sandbox: Sandbox, folder: Folder, observe: Callable[[CommandRun, Mapping[str, str]], None]
    ) -> None:
        self._sandbox, self._observe = sandbox, observe
        self.folder = folder

    def run(
        self,
        *argv: str,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        endpoints: Sequence[Endpoint] = (),
        watch: bool = False,
    ) -> CommandRun:
        """Run a command. Going over a limit fails the case, and so is never mistaken for a refusal."""
        if watch and not self._sandbox.can_watch:
            raise Unobserved(UNWATCHED)
        before, stamps = self._everything(), self.folder.stamps()
        run = self._sandbox.run(self.folder, argv, env=env, cwd=cwd, services=endpoints, watch=watch)
        after = self._everything()
        # Writing the same bytes again is writing too.
        touched = self.folder.stamps().items() - stamps.items()
        names = {name for name, _ in touched} | {name for name in after if after[name] != before.get(name)}
        written = {name: data for name, data in after.items() if name in names}
        files = {name: data for name, data in after.items() if not name.startswith("~/")}
        result = CommandRun(**vars(run), files=files, written=written)
        self._observe(result, env or {})
        if run.breach:
            raise Failure(Sentence(BREACHES[run.breach]))
        return result

    def _everything(self) -> Tree:
        return self.folder.tree() | {
            f"~/{name}": data for name, data in self.folder.temporary_files().items()
        }
