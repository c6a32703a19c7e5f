"""A candidate's examples and files, as a notebook shows them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import pandas as pd

from reviewkit.cohort.masking import SourceFile
from reviewkit.errors import InputError
from reviewkit.grading.excerpts import excerpt
from reviewkit.grading.running import show_value
from reviewkit.records import suggest
from reviewkit.reports.documents import render_document
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews

_MOST_ROWS = 200


class ReadableFrame(pd.DataFrame):
    """A DataFrame that shows values as JSON, wraps them, and cuts only the very long ones."""

    @property
    def _constructor(self) -> type[Self]:
        return type(self)

    def _repr_html_(self) -> str:
        return self._view()._repr_html_()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        view = self._view()  # pandas' own plain text takes longer than all the rest.
        return {"text/html": view._repr_html_(), "text/plain": repr(view)}

    def _view(self) -> View:
        def cell(value: Any) -> str:
            is_missing = value is pd.NA or (isinstance(value, float) and value != value)
            return "" if is_missing else excerpt(value if isinstance(value, str) else show_value(value))

        shown = self if len(self) <= _MOST_ROWS else self.iloc[:_MOST_ROWS]
        values = shown.to_numpy(dtype=object).tolist()
        rows = [list(map(cell, [label, *row])) for label, row in zip(shown.index, values, strict=True)]
        return View(render("runs.frame", [self.index.name or "", *self.columns], rows, len(self)))


class Document(str):
    """A submitted file's masked text. In a notebook it is shown as it is meant to be read."""

    _file: SourceFile
    _views: CandidateViews

    def view(self) -> View:
        return render_document(self._file, self._views.files, hidden=self._views.cohort.seal)

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()


class Files(Mapping[str, Document]):
    """A submission's files, by the names under which they are shown."""

    def __init__(self, views: CandidateViews) -> None:
        self._views = views
        self._files: Sequence[SourceFile] = views.files

    def __getitem__(self, name: str) -> Document:
        file = next((each for each in self._files if each.name == name), None)
        if file is None:
            raise NoSuchFileError(f"There is no file {name!r}.", suggest(name, list(self)))
        document = Document(file.text or "")
        document._file, document._views = file, self._views
        return document

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"<Files: {', '.join(self)}>"


class NoSuchFileError(InputError, KeyError):
    """A KeyError too, so that `in` and `get` work as they do for any mapping."""
