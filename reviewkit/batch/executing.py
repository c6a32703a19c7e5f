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

from reviewkit.cohort.templates import Template
from reviewkit.files import read_text
from reviewkit.reports.rendering import stylesheet

EngineName = Literal["fork", "kernel"]

_HEAVY = {"numpy", "pandas", "scipy", "matplotlib"}


def preload(template: Template) -> None:
    """Import the heavy libraries that a notebook does, once, before any fork."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Threads and forks do not mix.
    for source in template.code:
        with contextlib.suppress(SyntaxError, ImportError):
            for node in ast.parse(source).body:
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


def run_notebook(
    template: Template,
    parameters: Mapping[str, str],
    *,
    stage: Path,
    folder: Path,
    engine: EngineName,
    seconds: int,
    env: Mapping[str, str] | None = None,
) -> Executed:
    """Run a notebook in `folder`, saving it in `stage`. One that fails is still returned, and readable."""
    import papermill

    output, failure = stage / "executed.ipynb", None
    folder.mkdir(exist_ok=True)
    with _options(engine, folder, env or {}) as options:
        try:
            # papermill passes both paths through str.format.
            paths = (str(path).replace("{", "{{").replace("}", "}}") for path in (template.path, output))
            papermill.execute_notebook(
                *paths,
                dict(parameters),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                execution_timeout=seconds,
                request_save_on_cell_execute=engine == "kernel",
                **options,
            )
        except papermill.PapermillExecutionError as error:
            failure = f"The notebook failed in cell {error.exec_count} with {error.ename}."
        except OSError as error:
            if error.errno:
                raise
            failure = f"The notebook was stopped by {type(error).__name__}."
        except Exception as error:
            failure = f"The notebook was stopped by {type(error).__name__}."
    notebook = json.loads(read_text(output if output.exists() else template.path))
    # Paths can hold names, and widget state can hold anything that a cell ever had.
    notebook["metadata"].pop("widgets", None)
    notebook["metadata"].get("papermill", {}).update(input_path=template.path.name, output_path=None)
    _keep_one_stylesheet(notebook)
    ended_early = any(
        each["output_type"] == "error" for cell in notebook["cells"] for each in cell.get("outputs", ())
    )
    failure = failure or ("The notebook exited before its last cell." if ended_early else None)
    return Executed(json.dumps(notebook, ensure_ascii=False) + "\n", failure)


def _keep_one_stylesheet(notebook: dict[str, Any]) -> None:
    """Every view brings the styles, and one copy serves a whole notebook."""
    style = f"<style>{stylesheet()}</style>"
    bundles = (each.get("data", {}) for cell in notebook["cells"] for each in cell.get("outputs", ()))
    styled = [data for data in bundles if "".join(data.get("text/html", "")).startswith(style)]
    for data in styled[1:]:
        data["text/html"] = "".join(data["text/html"]).removeprefix(style)


@contextlib.contextmanager
def _options(engine: EngineName, folder: Path, env: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    if engine == "fork" and sys.platform == "linux":
        _register()
        yield {"engine_name": "reviewkit", "folder": str(folder), "env": env}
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

        yield {"kernel_manager_class": OwnKernel, "store_widget_state": False}


@functools.cache
def _register() -> None:
    """The entry point registers the engine too, but only for an installed package."""
    from papermill.engines import papermill_engines

    from reviewkit.batch.engines.fork import ForkEngine

    papermill_engines.register("reviewkit", ForkEngine)
