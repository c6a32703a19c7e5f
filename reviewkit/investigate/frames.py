"""Tables of a candidate's checks, examples and answers, as a notebook shows them."""

from typing import Any, Self

import pandas as pd

from reviewkit.grading.excerpts import excerpt
from reviewkit.grading.running import show_value
from reviewkit.reports.rendering import View, render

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
