"""`reviewkit lab`, `panel` and `serve`: how JupyterLab and Voila are set up to serve cohorts."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.layout import TemplateName
from reviewkit.cohort.reviews.recording import required
from reviewkit.errors import InputError
from reviewkit.files import bundled, read_text, read_tree, write_atomic, write_tree
from reviewkit.investigate.reviewer import MEMBER, REVIEWER, SERVED
from reviewkit.notebooks import Notebook, read_notebook
from reviewkit.reports.rendering import stylesheet
from reviewkit.reports.summary import cohort_labels
from reviewkit.serve.addresses import LOOPBACK, Address
from reviewkit.serve.links import issue_token, token_path
from reviewkit.serve.supervisor import Server, private_server

_HOSTING = Path(__file__).parent / "hosting"
_OUR_KERNEL_ONLY = {"KernelSpecManager": {"allowed_kernelspecs": ["python3"]}}


def serve_lab(
    cohort: CohortLike,
    *,
    reviewer: str | None = None,
    port: int | None = None,
    browser: bool = True,
    public_url: str | None = None,
) -> None:
    """Serve the cohort's workbench in JupyterLab, on loopback and behind a token, until interrupted."""
    from reviewkit.serve.contents import CohortContents

    (opened,) = _open_all([cohort])
    notebook = opened.layout.template("workbench")
    if not notebook.exists():
        write_atomic(notebook, (bundled("notebooks") / notebook.name).read_bytes())
    _read_notebook(notebook)
    address, token = Address.choose(f"lab {opened.path.as_uri()}", port, public_url), secrets.token_hex(24)
    with private_server(address) as server:
        config = _OUR_KERNEL_ONLY | {
            "ServerApp": _listening(address)
            | {
                "root_dir": str(opened.path),
                "allow_root": True,
                "terminals_enabled": False,
                "allow_origin": address.origin,
                "contents_manager_class": f"{CohortContents.__module__}.{CohortContents.__name__}",
                # Voila's extension would serve the cohort's files by a route of its own.
                "jpserver_extensions": {"voila.server_extension": False, "jupyter_lsp": False},
            },
            "IdentityProvider": {"token": token, "cookie_options": address.cookie_options},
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
        link = f"{address.public}lab/tree/{opened.layout.name_of(notebook)}?token={token}"
        server.run("jupyterlab", {"": link}, {REVIEWER: reviewer or ""}, browser)


def serve_panel(
    cohorts: Sequence[CohortLike],
    *,
    port: int | None = None,
    browser: bool = True,
    public_url: str | None = None,
) -> None:
    """Serve the first cohort's panel notebook, on loopback and behind a token, until interrupted."""
    opened = _open_all(cohorts)
    pages = {"Panel": _panel_page(opened, {SERVED: ""})}
    with private_server(Address.choose(f"panel {opened[0].path.as_uri()}", port, public_url)) as server:
        _run_voila(server, opened, {"": (server.folder / "links" / "panel", pages)}, browser)


def serve_team(
    cohorts: Sequence[CohortLike],
    *,
    reviewers: Sequence[str] = (),
    panel: Sequence[str] = (),
    port: int | None = None,
    public_url: str | None = None,
) -> None:
    """Give each reviewer the workbench and each panel member the dashboard, behind a link of their own.

    It prints a line for each person, with their name and their link, and serves until interrupted.
    """
    opened = _open_all(cohorts)
    names = {person_key(name): " ".join(required(name, "name").split()) for name in (*reviewers, *panel)}
    if not names:
        raise InputError("Nobody was named.", "Give --reviewer NAME or --panel NAME for each person.")
    guests, labels = {}, cohort_labels([each.path for each in opened])
    for key, name in names.items():
        reviews, decides = (key in map(person_key, role) for role in (reviewers, panel))
        settings = {REVIEWER: name if reviews else "", MEMBER: name if decides else "", SERVED: "1"}
        reviewed = opened if reviews else []
        pages = {f"Review {labels[each.path]}": _page(each, "workbench", settings) for each in reviewed}
        if decides:
            pages["Panel"] = _panel_page(opened, settings)
        guests[name] = token_path(opened[0], name), pages
    with private_server(Address.choose(f"serve {opened[0].path.as_uri()}", port, public_url)) as server:
        _run_voila(server, opened, guests)


def _run_voila(
    server: Server,
    cohorts: Sequence[Cohort],
    guests: dict[str, tuple[Path, dict[str, Notebook]]],
    browser: bool = False,
) -> None:
    """`guests` gives each person's token file and pages."""
    from reviewkit.serve import access

    address, folder, paths = server.address, server.folder, [str(each.path) for each in cohorts]
    config = _OUR_KERNEL_ONLY | {
        "Voila": _listening(address)
        | {
            "open_browser": False,
            "notebook_path": str(folder / "served" / "page.ipynb"),
            "connection_dir_root": str(folder),
        },
        access.LinkIdentity.__name__: {
            "guests_file": str(folder / "guests.json"),
            "cookie_options": address.cookie_options,
        },
        access.OwnedKernels.__name__: {
            "warm_up": f"from reviewkit.widgets.screen import warm_up; warm_up({paths})"
        },
        "MappingKernelManager": {"cull_idle_timeout": 3600},  # Only kernels with no page left.
        "VoilaConfiguration": {
            "template": "reviewkit",
            "allow_template_override": "NO",
            "allow_theme_override": "NO",
            "file_allowlist": [],
        },
    }
    listed = [
        {"username": name or "panel", "token_file": str(path), "pages": pages}
        for name, (path, pages) in guests.items()
    ]
    # Voila wants one notebook. Each request then swaps this empty one for a page of the person's own.
    empty = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    files = {"config/voila.json": config, "guests.json": listed, "served/page.ipynb": empty}
    write_tree(folder, {name: json.dumps(content) for name, content in files.items()})
    write_tree(folder / "data/voila/templates/reviewkit", read_tree(_HOSTING / "voila"))
    links = {name: f"{address.public}?token={issue_token(path)}" for name, (path, _) in guests.items()}
    server.run(access.__name__, links, browser=browser)


def _listening(address: Address) -> dict[str, Any]:
    place = {"ip": LOOPBACK, "port": address.port, "port_retries": 0, "base_url": address.prefix}
    return place | {"tornado_settings": address.tornado_settings}


def _panel_page(cohorts: Sequence[Cohort], settings: dict[str, str]) -> Notebook:
    paths = json.dumps([str(cohort.path) for cohort in cohorts])
    return _page(cohorts[0], "panel", settings | {"REVIEWKIT_COHORTS": paths})


def _page(cohort: Cohort, name: TemplateName, settings: dict[str, str]) -> Notebook:
    """The cohort's notebook of that name, less its instructions, to run in its folder with `settings`."""
    own = cohort.layout.template(name)
    notebook = _read_notebook(own if own.exists() else bundled("notebooks") / own.name)
    own.parent.mkdir(exist_ok=True)
    setup = f"import os\nos.chdir({str(own.parent)!r})\nos.environ.update({settings!r})"
    first: Notebook = {
        "cell_type": "code",
        "id": "set-up",
        "metadata": {},
        "execution_count": None,
        "outputs": [],
    }
    shown = [
        cell
        for cell in notebook["cells"]
        # The first release's workbench has no tag on its instructions.
        if "not-in-report" not in cell.get("metadata", {}).get("tags", []) and cell.get("id") != "workbench-1"
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"title": f"{name.capitalize()} · reviewkit", "kernelspec": kernel}
    return notebook | {"cells": [first | {"source": setup}, *shown], "metadata": metadata}


def _lab_pages() -> dict[str, str]:
    """JupyterLab's pages, with a script that runs the workbench and the styles of executed notebooks."""
    from jupyterlab.commands import get_app_dir

    pages = {path.name: read_text(path) for path in Path(get_app_dir(), "static").glob("*.html")}
    script = read_text(_HOSTING / "start.js")
    added = f"{{% raw %}}<style>{stylesheet()}</style><script>{script}</script>{{% endraw %}}</body>"
    return {
        name: page.replace("</body>", added) if name == "index.html" else page for name, page in pages.items()
    }


def _open_all(cohorts: Sequence[CohortLike]) -> list[Cohort]:
    """Each cohort once. One that cannot be shown is reported here, and not later in a browser."""
    if not cohorts:
        raise InputError("No cohort was given.", "Name at least one.")
    opened = {each.path: each for each in map(Cohort.open, cohorts)}
    return [each for each in opened.values() if each.packet.manifest]


def _read_notebook(path: Path) -> Notebook:
    try:
        return read_notebook(read_text(path))
    except ValueError:
        raise InputError(f"{path} is not a notebook.", "Remove it, to use the built-in one.") from None
