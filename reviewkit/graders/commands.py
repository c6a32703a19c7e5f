"""Commands: run a submission as a program, and judge it from outside."""

import contextlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reviewkit.files import Tree
from reviewkit.graders.endpoints import Endpoint, listen_in
from reviewkit.graders.findings import UNWATCHED, NotReached, OverLimit, Sentence, Unobserved
from reviewkit.graders.transcript import (
    CommandStep,
)
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.process import Execution

if TYPE_CHECKING:
    import httpx

    from reviewkit.graders.services import Service
    from reviewkit.graders.submission import Submission

_UTILITY = re.compile("cat|chmod|cp|diff|echo|find|git|grep|ln|ls|mkdir|mv|rm|touch")
_CANNOT_SERVE = Sentence("A service cannot be kept apart from this machine's network here. Use bubblewrap.")


@dataclass(frozen=True, repr=False)
class Build:
    """What `[entry] build` did with a submission."""

    ok: bool
    output: str
    path: Path
    """The working folder that it left."""
    doubt: Sentence | None = None
    """Why its failure must not count against the candidate."""


@dataclass(frozen=True, repr=False)
class CommandRun(Execution):
    """What a command did, and what it left."""

    files: Tree
    """The whole working folder afterwards, but for what a build made and this run left alone."""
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
        self, submission: "Submission", folder: Folder, unread: Mapping[str, object], **origin: Any
    ) -> None:
        """`unread` has the stamps of a build's products. `origin` says how the copy was made."""
        self._submission, self._sandbox, self._journal = submission, submission.sandbox, submission.journal
        self._unread, self._origin = unread, origin
        start = None if origin["empty"] else submission.start
        self._home, self._env = (start.folder, start.env) if start else ("", {})
        self.folder = folder

    def run(
        self,
        *argv: str,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        endpoints: Sequence[Endpoint] = (),
        watch: bool = False,
        stdin: str | bytes = b"",
    ) -> CommandRun:
        """Run a command. Going over a limit fails the case, and so is never mistaken for a refusal."""
        if watch and not self._sandbox.can_watch:
            raise Unobserved(UNWATCHED)
        command = self._submission.command_for(argv)
        finish, heard = self._begin(env), listen_in(endpoints)
        run = finish(
            self._sandbox.run(
                self.folder, command, **self._place(env, cwd), services=endpoints, watch=watch, stdin=stdin
            )
        )
        outcome = {name: getattr(run, name) for name in ("exit_code", "stdout", "stderr", "written")}
        given = self._given(argv, env, cwd, endpoints)
        self._journal.trail.transcript += [
            CommandStep.of(stdin=stdin, **given, **outcome),
            *heard(),
        ]
        self._note_start(argv, run)
        if run.breach:
            raise OverLimit(run.breach)
        self._journal.patience.has_finished = True
        return run

    def _note_start(self, argv: Sequence[str], run: CommandRun) -> None:
        entry, words = self._submission.entry, [*map(str, argv)]
        if words and _UTILITY.fullmatch(words[0]):
            return
        if not entry.start:
            self._journal.note_start(not run.refused)  # One that was stopped at a limit was running.
        elif not run.succeeded:
            # What never ends may be a watcher, a server or a compiler, and so the wrong command.
            self._journal.note_start(False)
        elif not words or entry.arguments_in(words) is not None:
            self._journal.note_start(True)
        else:
            self._journal.trail.needed_a_start = True

    @contextlib.contextmanager
    def serve(
        self,
        *argv: str,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        endpoints: Sequence[Endpoint] = (),
    ) -> Iterator["httpx.Client"]:
        """Start a service in this copy, and give a client for it. What it wrote is there afterwards."""
        with self.start(argv, env, cwd, endpoints) as started, started.visit() as client:
            yield client

    @contextlib.contextmanager
    def start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None,
        cwd: str,
        endpoints: Sequence[Endpoint],
        cases: int = 1,
    ) -> Iterator["Service"]:
        """Start a service with the time that so many cases would have had."""
        from reviewkit.graders.services import Service  # httpx is slow to import.

        if not self._sandbox.can_listen:
            raise Unobserved(_CANNOT_SERVE)
        command = self._submission.command_for(argv)
        limits, finish = self._sandbox.limits, self._begin(env)
        sandbox = self._sandbox.limited(run_seconds=limits.run_seconds * cases)
        with contextlib.ExitStack() as running:
            process = running.enter_context(
                sandbox.start(self.folder, command, **self._place(env, cwd), services=endpoints, listens=True)
            )
            try:
                yield Service(
                    process, limits, self._journal, self._given(argv, env, cwd, endpoints), endpoints
                )
            finally:
                running.close()  # As if all went well, so that a fault of the sandbox's own is still raised.
                finish(process.stop())

    def _place(self, env: Mapping[str, str] | None, cwd: str) -> dict[str, Any]:
        return {"env": {**self._env, **(env or {})}, "cwd": posixpath.join(self._home, cwd)}

    def _given(
        self, argv: Sequence[str], env: Mapping[str, str] | None, cwd: str, endpoints: Sequence[Endpoint]
    ) -> dict[str, Any]:
        origin, self._origin = self._origin, {"same_copy": True}
        return origin | {
            "argv": [str(word) for word in argv],
            "env": env or {},
            "cwd": cwd,
            "endpoints": [each.url for each in endpoints if not each.closed],
            "closed_endpoints": [each.url for each in endpoints if each.closed],
        }

    def _begin(self, env: Mapping[str, str] | None) -> Callable[[Execution], CommandRun]:
        """Note the folder as it is, for the returned function to find what a run wrote."""
        if self._journal.is_out_of_time:
            raise NotReached
        before, stamps = self._everything(), self.folder.stamps()

        def finish(run: Execution) -> CommandRun:
            after = self._everything()
            # Writing the same bytes again is writing too.
            touched = {self._from_home(name) for name, _ in self.folder.stamps().items() - stamps.items()}
            written = {
                name: data for name, data in after.items() if name in touched or data != before.get(name)
            }
            files = {name: data for name, data in after.items() if not name.startswith("~/")}
            result = CommandRun(**vars(run), files=files, written=written)
            self._submission.observe(result, env or {})
            return result

        return finish

    def _everything(self) -> Tree:
        untouched = self.folder.stamps().items() & self._unread.items() if self._unread else ()
        tree = self.folder.tree(skip={name for name, _ in untouched})
        work = {self._from_home(name): data for name, data in tree.items()}
        return work | {f"~/{name}": data for name, data in self.folder.temporary_files().items()}

    def _from_home(self, name: str) -> str:
        """A path as a check knows it, which is from the project's folder."""
        return posixpath.relpath(name, self._home) if self._home else name
