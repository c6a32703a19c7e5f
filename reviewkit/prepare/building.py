"""Running `[entry] build`, once a submission."""

import contextlib
import os
import posixpath
import re
import weakref
from pathlib import Path

from reviewkit.files import Tree, remove
from reviewkit.graders.commands import Build
from reviewkit.graders.entry import Entry
from reviewkit.graders.retries import Patience, Tries
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.shell import mend_scripts
from reviewkit.sandbox.sources import MAKEFILES, PRODUCT_TIME, without_leftovers

# A compiler needs far more than the program that it makes. A packet's own limits count where they are higher.
_LEAST = {"run_seconds": 180, "memory_mb": 4096, "processes": 512, "disk_mb": 2048}
_LONGEST_OUTPUT = 20_000


def with_room_to_build(sandbox: Sandbox) -> Sandbox:
    return sandbox.limited(**{name: max(getattr(sandbox.limits, name), _LEAST[name]) for name in _LEAST})


def build(sandbox: Sandbox, files: Tree, handout: Tree, entry: Entry, into: Path | None = None) -> Build:
    """Build a submission, with no case in sight. Without `into`, its folder lasts as long as the result."""
    roomy = with_room_to_build(sandbox)
    # Work in a language that needs no build may come without the script.
    script = re.fullmatch(r"(?:(?:ba)?sh (?:\./)?|\./)(\w[\w./-]*)", " ".join(entry.build))
    command = ["true"] if script and script[1] not in files else entry.build
    files = without_leftovers(files, handout, will_build=command != ["true"])
    tries = Tries(Patience(has_hung=True))  # The limit is so far off that only a busy machine earns a retry.
    with contextlib.ExitStack() as cleanup:
        into = into or cleanup.enter_context(scratch_folder()) / "work"
        products = _made_by_make(roomy, files)
        while True:
            with roomy.folder(files) as folder:
                mend_scripts(folder, files)
                folder.link_modules(files)
                for name in products:
                    os.utime(folder.root / "work" / name, (PRODUCT_TIME, PRODUCT_TIME))
                run = roomy.seeded(b"build").run(folder, command)
                remove(into)
                is_kept = run.succeeded and folder.keep(into)
            if run.succeeded or not tries.again([run]):
                break
        breach = "disk" if run.succeeded and not is_kept else run.breach
        ending = BREACHES[breach] if breach else f"The build ended with exit code {run.exit_code}."
        output = f"{run.output.strip()[-_LONGEST_OUTPUT:]}\n\n{'' if is_kept else ending}".strip()
        built = Build(is_kept, output, into, None if is_kept else tries.doubt)
        weakref.finalize(built, cleanup.pop_all().close)
    return built


def _made_by_make(sandbox: Sandbox, files: Tree) -> list[str]:
    """The files that were sent although a Makefile makes them, which make shows by touching them."""
    folders = sorted({posixpath.dirname(name) for name in files if posixpath.basename(name) in MAKEFILES})
    if not folders:
        return []
    ask = 'for each; do make --always-make --touch --keep-going -C "./$each"; done'
    with sandbox.folder(files) as folder:
        mend_scripts(folder, files)
        before = folder.stamps()
        sandbox.limited(run_seconds=20).run(folder, ["sh", "-c", ask, "sh", *folders[:20]])
        return [name for name, _ in before.items() - folder.stamps().items() if name in files]
