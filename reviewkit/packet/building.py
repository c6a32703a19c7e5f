"""Running `[entry] build`, once a submission."""

import contextlib
import weakref
from pathlib import Path

from reviewkit.files import Tree, remove
from reviewkit.graders.commands import Build
from reviewkit.graders.entry import Entry
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder

_LEAST = {"run_seconds": 300, "memory_mb": 4096, "processes": 512, "disk_mb": 2048}


def build(sandbox: Sandbox, files: Tree, entry: Entry, into: Path | None = None) -> Build:
    """Build a submission, with no case in sight. Without `into`, its folder lasts as long as the result."""
    cleanup = contextlib.ExitStack()
    into = into or cleanup.enter_context(scratch_folder()) / "work"
    roomy = sandbox.limited(**{name: max(getattr(sandbox.limits, name), _LEAST[name]) for name in _LEAST})
    with roomy.folder(files) as folder:
        run = roomy.run(folder, entry.build)
        remove(into)
        into.parent.mkdir(parents=True, exist_ok=True)
        (folder.root / "work").rename(into)
    built = Build(run.succeeded, f"{run.output.strip()}\n{BREACHES[run.breach] if run.breach else ''}", into)
    weakref.finalize(built, cleanup.close)
    return built
