"""One papermill run."""

import ast
import contextlib
import functools
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from reviewkit.cohort.templates import SKIPPED, Template, cells_to_run
from reviewkit.reports.rendering import stylesheet

EngineName = Literal["fork", "kernel"]

_HEAVY = {"numpy", "pandas", "scipy", "matplotlib"}


def preload(template: Template, brief: bool = False) -> None:
    """Read a notebook, and import the heavy libraries that it does, once, before any fork."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Threads and forks do not mix.
    for cell in cells_to_run(_parameterized(template, {}, brief)):
        with contextlib.suppress(SyntaxError, ImportError):
            for node in ast.parse(cell.source).body:
                if isinstance(node, ast.Import):
                    for name in _HEAVY.intersection(alias.name for alias in node.names):
                        importlib.import_module(name)
                elif isinstance(node, ast.ImportFrom) and node.module == "reviewkit":
                    # Our own names are loaded on first use, and this is that use.
                    importlib.__import__(node.module, fromlist=[alias.name for alias in node.names])


@dataclass(frozen=True)
class Executed:
    text: str
    failure: str | None
    """A fixed sentence, if a cell failed."""


def execute(
    template: Template,
    parameters: Mapping[str, str],
    *,
    folder: Path,
    engine: EngineName,
    seconds: int,
    env: Mapping[str, str] | None = None,
    brief: bool = False,
    keeps_process: bool = False,
) -> Executed:
    """Run a notebook in `folder`. One that fails is still returned, and readable.

    With `brief`, the cells that no report shows are left for whoever opens it.
    """
    from papermill.engines import papermill_engines
    from papermill.exceptions import PapermillExecutionError
    from papermill.execute import raise_for_execution_errors

    # These are the steps of `papermill.execute_notebook`, which would also read and validate it each time.
    notebook, failure = _parameterized(template, parameters, brief), None
    folder.mkdir(exist_ok=True)
    with _options(engine, folder, env or {}, keeps_process) as (name, options):
        try:
            papermill_engines.execute_notebook_with_engine(
                name, notebook, "python3", progress_bar=False, execution_timeout=seconds, **options
            )
            raise_for_execution_errors(notebook, None)
        except PapermillExecutionError as error:
            failure = f"The notebook failed in cell {error.exec_count} with {error.ename}."
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            failure = f"The notebook was stopped by {type(error).__name__}."
    notebook.metadata.pop("widgets", None)  # Their state can hold anything that a cell ever had.
    notebook.metadata.papermill.update(input_path=template.path.name, output_path=None)
    _keep_one_stylesheet(notebook)
    ended_early = any(
        each["output_type"] == "error" for cell in notebook["cells"] for each in cell.get("outputs", ())
    )
    failure = failure or ("The notebook exited before its last cell." if ended_early else None)
    return Executed(json.dumps(notebook, ensure_ascii=False) + "\n", failure)


def _parameterized(template: Template, parameters: Mapping[str, str], brief: bool) -> Any:
    from nbformat import from_dict
    from papermill.execute import remove_error_markers
    from papermill.parameterize import parameterize_notebook

    notebook = remove_error_markers(from_dict(_validated(template)))  # That makes a copy.
    for cell in notebook.cells if brief else ():
        if cell.cell_type == "code" and "not-in-report" in cell.metadata.tags:
            cell.metadata.tags.append(SKIPPED)
    return parameterize_notebook(notebook, dict(parameters), kernel_name="python3", language="python")


@functools.lru_cache(maxsize=2)
def _validated(template: Template) -> Any:
    from papermill.iorw import load_notebook_node

    return load_notebook_node(str(template.path))


def _keep_one_stylesheet(notebook: dict[str, Any]) -> None:
    """Every view brings the styles, and one copy serves a whole notebook."""
    style = f"<style>{stylesheet()}</style>"
    bundles = (each.get("data", {}) for cell in notebook["cells"] for each in cell.get("outputs", ()))
    styled = [data for data in bundles if str(data.get("text/html")).startswith(style)]
    for data in styled[1:]:
        data["text/html"] = data["text/html"].removeprefix(style)


@contextlib.contextmanager
def _options(
    engine: EngineName, folder: Path, env: Mapping[str, str], keeps_process: bool
) -> Iterator[tuple[str | None, dict[str, Any]]]:
    if engine == "fork" and sys.platform == "linux":
        _register()
        yield "reviewkit", {"folder": str(folder), "env": env, "keeps_process": keeps_process}
        return
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    from reviewkit.sandbox.scratch import scratch_folder

    with scratch_folder() if sys.platform == "linux" else contextlib.nullcontext() as sockets:

        class OwnKernel(AsyncKernelManager):
            """This Python, whatever kernels are registered, on sockets that no other can clash with."""

            def __init__(self, **options: Any) -> None:
                if sockets:
                    options |= {
                        "transport": "ipc",
                        "ip": f"{sockets}/k",
                        "connection_file": f"{sockets}/k.json",
                    }
                super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                await super().start_kernel(
                    **options | quiet | {"cwd": str(folder), "env": {**os.environ, **env}}
                )

        yield None, {"kernel_manager_class": OwnKernel, "store_widget_state": False}


@functools.cache
def _register() -> None:
    """The entry point registers the engine too, but only for an installed package."""
    from papermill.engines import papermill_engines

    from reviewkit.batch.engines.fork import ForkEngine

    papermill_engines.register("reviewkit", ForkEngine)
