"""Running a few lines of Python in a sandbox."""

import contextlib
import textwrap

import psutil


@contextlib.contextmanager
def started(sandbox, code, *args, **options):
    with (
        sandbox.folder({"main.py": textwrap.dedent(code)}) as folder,
        sandbox.start(folder, ["python", "main.py", *map(str, args)], **options) as process,
    ):
        yield process


def run(sandbox, code, *args, **options):
    with started(sandbox, code, *args, **options) as process:
        return process.wait()


def tree_with(token):
    """The processes of the sandbox that has `token` on a command line, outermost first."""
    for child in psutil.Process().children():
        tree = [child, *child.children(recursive=True)]
        if any(token in each.cmdline() for each in tree):
            return tree
    return []
