"""`reviewkit lab` and `reviewkit panel`: how JupyterLab and Voila are set up to serve a cohort."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.errors import InputError
from reviewkit.files import bundled, read_text, read_tree, write_atomic, write_tree
from reviewkit.reports.rendering import stylesheet
from reviewkit.serve.supervisor import LOOPBACK, private_server

_HOSTING = Path(__file__).parent / "hosting"
# The browser itself refuses any other origin, whatever a notebook or an extension asks for.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"
_HEADERS = {"headers": {"Content-Security-Policy": _POLICY}}
_OUR_KERNEL_ONLY = {"KernelSpecManager": {"allowed_kernelspecs": ["python3"]}}
# A page that is closed asks for its kernel to be stopped, which is refused unless it was given this cookie.
_SET_XSRF_COOKIE = """
def set_cookie(handler, **_):
    handler.xsrf_token

c.VoilaConfiguration.prelaunch_hook = set_cookie
"""


def serve_lab(
    cohort: CohortLike, *, reviewer: str | None = None, port: int | None = None, browser: bool = True
) -> None:
    """Serve the cohort's workbench in JupyterLab, on loopback and behind a token, until interrupted."""
    opened = _checked(cohort)
    notebook = opened.path / "templates" / "workbench.ipynb"
    if not notebook.exists():
        write_atomic(notebook, (bundled("notebooks") / notebook.name).read_bytes())
    _read_notebook(notebook)
    with private_server(port) as server:
        config = _OUR_KERNEL_ONLY | {
            "ServerApp": {
                "ip": LOOPBACK,
                "port": server.port,
                "port_retries": 0,
                "root_dir": str(opened.path),
                "allow_root": True,
                "terminals_enabled": False,
                "tornado_settings": _HEADERS,
                "contents_manager_class": "reviewkit.serve.contents.CohortContents",
                # Voila's extension would serve the cohort's files by a route of its own.
                "jpserver_extensions": {"voila.server_extension": False, "jupyter_lsp": False},
            },
            "IdentityProvider": {"token": server.token},
            "FileCheckpoints": {"checkpoint_dir": str(server.folder / "checkpoints")},
            "LabApp": {
                "open_browser": False,
                "news_url": None,
                "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                "extension_manager": "readonly",
                "expose_app_in_browser": True,
                "templates_dir": str(server.folder / "pages"),
            },
        }
        write_tree(server.folder / "config", {"jupyter_server_config.json": json.dumps(config)})
        write_tree(server.folder / "config/labconfig", read_tree(_HOSTING / "labconfig"))
        write_tree(server.folder / "pages", _lab_pages())
        page = "lab/tree/templates/workbench.ipynb"
        server.run("jupyterlab", page, {"REVIEWKIT_REVIEWER": reviewer or ""}, browser)


def _lab_pages() -> dict[str, str]:
    """JupyterLab's pages, with a script that runs the workbench and the styles of executed notebooks."""
    from jupyterlab.commands import get_app_dir

    pages = {path.name: read_text(path) for path in Path(get_app_dir(), "static").glob("*.html")}
    script = read_text(_HOSTING / "start.js")
    added = f"{{% raw %}}<style>{stylesheet()}</style><script>{script}</script>{{% endraw %}}</body>"
    return {
        name: page.replace("</body>", added) if name == "index.html" else page for name, page in pages.items()
    }


def serve_panel(cohorts: Sequence[CohortLike], *, port: int | None = None, browser: bool = True) -> None:
    """Serve the first cohort's panel notebook, on loopback and behind a token, until interrupted."""
    paths = [_checked(each).path for each in cohorts]
    if not paths:
        raise InputError("No cohort was given.", "Name at least one.")
    own = paths[0] / "templates" / "panel.ipynb"
    notebook = _read_notebook(own if own.exists() else bundled("notebooks") / own.name)
    notebook["cells"] = [
        cell for cell in notebook["cells"] if "not-in-report" not in cell.get("metadata", {}).get("tags", [])
    ]
    with private_server(port) as server:
        config = _OUR_KERNEL_ONLY | {
            "Voila": {
                "ip": LOOPBACK,
                "port": server.port,
                "port_retries": 0,
                "token": server.token,
                "open_browser": False,
                "notebook_path": str(server.folder / "served" / own.name),
                "connection_dir_root": str(server.folder),
                "tornado_settings": _HEADERS | {"allow_remote_access": False},
            },
            "MappingKernelManager": {"cull_idle_timeout": 3600},  # Only kernels with no page left.
            "VoilaConfiguration": {
                "template": "reviewkit",
                "allow_template_override": "NO",
                "allow_theme_override": "NO",
                "file_allowlist": [],
            },
        }
        write_tree(server.folder / "config", {"voila.json": json.dumps(config), "voila.py": _SET_XSRF_COOKIE})
        write_tree(server.folder / "served", {own.name: json.dumps(notebook)})
        write_tree(server.folder / "data/voila/templates/reviewkit", read_tree(_HOSTING / "voila"))
        server.run("voila", "", {"REVIEWKIT_COHORTS": json.dumps(list(map(str, paths)))}, browser)


def _checked(cohort: CohortLike) -> Cohort:
    """A cohort that cannot be shown is reported here, and not later in a browser."""
    opened = Cohort.open(cohort)
    _ = opened.packet.manifest
    return opened


def _read_notebook(path: Path) -> dict[str, Any]:
    try:
        notebook = dict(json.loads(read_text(path)))
        notebook["cells"] = [dict(cell) for cell in notebook["cells"]]
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is not a notebook.", "Remove it, to use the built-in one.") from None
    return notebook
