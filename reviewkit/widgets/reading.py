"""Reading a candidate's files and their agent's log, and the comments on them."""

from reviewkit.files import printable
from reviewkit.reports.documents import is_document, is_opaque
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.saving import basis, subject_of
from reviewkit.widgets.screen import Press, ScreenAnswer


class FileBrowser:
    """Masked files, and the leads into them. It stays on a file's name from one candidate to the next."""

    def __init__(self) -> None:
        self._subject, self._names = "", list[str]()
        self._name, self._index, self._as_source = "", -1, False

    def open(self, press: Press, answer: ScreenAnswer) -> None:
        """`on` is a file's place, and may go on to a unit and a number, as in `3 line 12`."""
        index, unit, number = [*press.on.split(), "", "", ""][:3]
        if unit and number.isdecimal():
            answer.reveal = unit, int(number)
        is_there = index.isdecimal() and int(index) < len(self._names)
        # A click can arrive after the next candidate has been drawn.
        if is_there and press.subject == self._subject and unit != "step":
            self._index, self._name, self._as_source = int(index), self._names[int(index)], unit == "line"

    def draw(self, views: CandidateViews) -> str:
        files, subject = views.files, subject_of(views.cohort, views.standing.id)
        names = [file.name for file in files]
        if (subject, names) != (self._subject, self._names):
            self._subject, self._names, self._as_source = subject, names, False
            self._index = names.index(self._name) if self._name in names else _first_to_read(views)
        leads = render("widgets.file_leads", views.standing.leads, names)
        if not files:
            return leads + render("widgets.hint", "These files cannot be shown. `reviewkit verify` says why.")
        index, file = self._index, files[self._index]
        self._name = file.name
        has_both = is_document(file) and not is_opaque(file)
        document = None if self._as_source and has_both else views.document(index)
        links = None if document else views.line_links.get(index)
        body = document or views.quoted(render("source.file", file, None, 0, (), links))
        return leads + render("widgets.file", subject, files, index, body, bool(document), has_both)


def has_log(views: CandidateViews) -> bool:
    """By the result's masks if there is one, since reading the files would slow Next on every tab."""
    if result := views.standing.result:
        return any(file.as_cells and not file.name.lower().endswith(".ipynb") for file in result.files)
    return any(file.is_log for file in views.files)


def comments(views: CandidateViews, by: str) -> str:
    """Every comment that may be seen. The script puts each, and any editor, at its place in the work."""
    shown = views.standing
    names = [printable(file.name) for file in views.files]
    subject = subject_of(views.cohort, shown.id)
    return views.quoted(render("widgets.comments", subject, shown, names, by, basis(shown, by, "comment")))


def _first_to_read(views: CandidateViews) -> int:
    """The entry file or, for work without one, the first document that the candidate wrote."""
    files = views.files
    entry = views.cohort.packet.manifest.entry.find([file.name for file in files if file.changed])

    def order(index: int) -> tuple[bool, ...]:
        file = files[index]
        return file.name != entry, not file.changed, file.is_log, not is_document(file)

    return min(range(len(files)), key=order, default=-1)
