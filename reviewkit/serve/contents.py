"""What JupyterLab offers of a cohort. This guards against a slip: a kernel can read what its user can."""

import os
from pathlib import Path
from typing import Any

from jupyter_server.files.handlers import FilesHandler
from jupyter_server.services.contents.largefilemanager import LargeFileManager
from tornado.web import HTTPError

from reviewkit.cohort.layout import Layout, Trait, names_with

_WITHHELD = names_with(Trait.WITHHELD)


class CohortContents(LargeFileManager):
    def __init__(self, **options: Any) -> None:
        # The default handler of /files/ reads the disk itself, and would pass this class by.
        super().__init__(
            files_handler_class=FilesHandler, files_handler_params={"path": os.devnull}, **options
        )
        self.hide_globs = [*self.hide_globs, *_WITHHELD]
        self._layout = Layout(Path(self.root_dir))

    def _is_in(self, path: str, *guarded: Path) -> bool:
        # By identity, since a link or another spelling may name the same folder.
        real = Path(path).resolve()
        places = [each for each in (real, *real.parents) if os.path.exists(each)]  # noqa: PTH110 (never raises)
        return any(place.samefile(each) for each in guarded if each.exists() for place in places)

    def _get_os_path(self, path: str) -> str:
        found: str = super()._get_os_path(path)  # type: ignore[no-untyped-call]
        if self._is_in(found, *(self._layout.root / name for name in _WITHHELD)):
            raise HTTPError(404, "The workbench does not offer this part of the cohort.")
        return found

    def _is_fixed(self, path: str) -> bool:
        """An executed notebook is a record, and a slip in the workbench would break it for every reviewer."""
        return self._is_in(
            self._get_os_path(path), self._layout.notebooks, self._layout.template("workbench")
        )

    def is_writable(self, path: str) -> bool:
        return not self._is_fixed(path) and super().is_writable(path)  # type: ignore[no-untyped-call]

    def save(self, model: dict[str, Any], path: str = "") -> Any:
        if self._is_fixed(path):
            scratch = self._layout.scratch.name
            raise HTTPError(403, f"This notebook can be run, and not saved over. Save a copy in {scratch}/.")
        if model.get("type") == "notebook" and model.get("content"):
            model["content"].get("metadata", {}).pop("widgets", None)
        return super().save(model, path)  # type: ignore[no-untyped-call]
