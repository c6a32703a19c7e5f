"""What JupyterLab offers of a cohort. This guards against a slip: a kernel can read what its user can."""

import os
from pathlib import Path
from typing import Any

from jupyter_server.files.handlers import FilesHandler
from jupyter_server.services.contents.largefilemanager import LargeFileManager
from tornado.web import HTTPError

WITHHELD = ("sealed", "submissions", "history", "reviews", "reports")
"""Hidden cases and names; source that is not masked; and other reviewers' marks."""


class CohortContents(LargeFileManager):
    def __init__(self, **options: Any) -> None:
        # The default handler of /files/ reads the disk itself, and would pass this class by.
        super().__init__(
            files_handler_class=FilesHandler, files_handler_params={"path": os.devnull}, **options
        )
        self.hide_globs = [*self.hide_globs, *WITHHELD]

    def _is_in(self, path: str, *folders: str) -> bool:
        # By identity, since a link or another spelling may name the same folder.
        real = Path(path).resolve()
        places = [each for each in (real, *real.parents) if os.path.exists(each)]  # noqa: PTH110 (never raises)
        guarded = [each for name in folders if (each := Path(self.root_dir, name)).exists()]
        return any(place.samefile(folder) for place in places for folder in guarded)

    def _get_os_path(self, path: str) -> str:
        found: str = super()._get_os_path(path)  # type: ignore[no-untyped-call]
        if self._is_in(found, *WITHHELD):
            raise HTTPError(404, "The workbench does not offer this part of the cohort.")
        return found

    def is_writable(self, path: str) -> bool:
        """An executed notebook is a record: it can be stepped through, and not saved over."""
        recorded = self._is_in(self._get_os_path(path), "notebooks")
        return not recorded and super().is_writable(path)  # type: ignore[no-untyped-call]

    def save(self, model: dict[str, Any], path: str = "") -> Any:
        if self._is_in(self._get_os_path(path), "notebooks"):
            raise HTTPError(403, "An executed notebook is a record. Save your copy in another folder.")
        if model.get("type") == "notebook" and model.get("content"):
            model["content"].get("metadata", {}).pop("widgets", None)
        return super().save(model, path)  # type: ignore[no-untyped-call]
