"""A candidate's files, as a notebook shows them."""

from collections.abc import Iterator, Mapping, Sequence

from reviewkit.cohort.masking import SourceFile
from reviewkit.errors import InputError
from reviewkit.records import suggest
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews


class SubmittedText(str):
    """A submitted file's masked text. In a notebook it is shown as it is meant to be read."""

    _file: SourceFile
    _views: CandidateViews

    def view(self) -> View:
        views = self._views
        if self._file.is_log:
            return views.extras()
        return views.document(views.files.index(self._file)) or View(
            views.quoted(render("source.file", self._file))
        )

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()


class SubmittedFiles(Mapping[str, SubmittedText]):
    """A submission's files, by the names under which they are shown."""

    def __init__(self, views: CandidateViews) -> None:
        self._views = views
        self._files: Sequence[SourceFile] = views.files

    def __getitem__(self, name: str) -> SubmittedText:
        file = next((each for each in self._files if each.name == name), None)
        if file is None:
            raise NoSuchFileError(f"There is no file {name!r}.", suggest(name, list(self)))
        document = SubmittedText(file.text or "")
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
