"""The folder in which a notebook's work waits for the leak audit."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.results import HiddenEvidence, Result
from reviewkit.files import PARTIAL, remove

_FOLDER, _OBSTACLE = "REVIEWKIT_STAGE", "REVIEWKIT_OBSTACLE"


@contextlib.contextmanager
def staging(cohort: Cohort) -> Iterator[Path]:
    """A new folder, under `sealed/` if there is one. The next writer sweeps what a killed one left."""
    folder = tempfile.mkdtemp(prefix=PARTIAL, dir=cohort.layout.sealed if cohort.has_sealed else cohort.path)
    try:
        yield Path(folder)
    finally:
        remove(Path(folder))


@dataclass(frozen=True)
class Stage:
    """How a notebook hands its result to `grade`. One that is stepped through by hand has no stage."""

    folder: Path
    obstacle: str = ""
    """Why `grade` could not make the submission ready to run."""

    @classmethod
    def current(cls) -> "Stage | None":
        folder = os.environ.get(_FOLDER)
        return cls(Path(folder), os.environ.get(_OBSTACLE, "")) if folder else None

    def environment(self) -> dict[str, str]:
        return {_FOLDER: str(self.folder), _OBSTACLE: self.obstacle}

    def hand_in(self, result: Result, evidence: HiddenEvidence) -> None:
        # Plain writes, since nothing here has to outlast a crash.
        for kind, record in (("evidence", evidence), ("result", result)):
            self._path(result.candidate, kind).write_text(json.dumps(record.to_data()), encoding="utf-8")

    def collect(self, candidate: str) -> tuple[Result, HiddenEvidence] | None:
        result = Result.load_if_whole(self._path(candidate, "result"))
        return (result, HiddenEvidence.load(self._path(candidate, "evidence"))) if result else None

    def _path(self, candidate: str, kind: str) -> Path:
        return self.folder / f"{candidate}-{kind}.json"
