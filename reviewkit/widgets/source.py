"""Reading a candidate's files, and the comments on them."""

import functools

import ipywidgets as w

from reviewkit.cohort.events import Event
from reviewkit.files import printable
from reviewkit.reports.documents import is_document, is_opaque
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.controls import Chooser, Status, box, html, markup
from reviewkit.widgets.forms import Form


class FileBrowser:
    """Masked files, and the leads into them. It stays on a file's name from one candidate to the next."""

    def __init__(self) -> None:
        self._candidate, self._index, self._name, self._as_source = "", 0, "", False
        self._text, self._status = markup(), Status()
        self._chooser = Chooser(self._status, lambda: self._open(int(self._chooser.widget.value)))
        self._switch = self._status.button("", lambda: self._open(self._index, as_source=not self._as_source))
        self._bar, self._pointers, self._comments = box("row"), box("stack"), box("stack")
        self.widget = box("stack")

    def show(self, views: CandidateViews, form: Form) -> None:
        is_same = views.standing.id == self._candidate
        self._candidate = views.standing.id
        self._views, self._form, files = views, form, views.files
        places = {file.name: index for index, file in enumerate(files)}
        self._pointers.children = [
            box("lead", *self._jump(places.get(lead.file or ""), lead.line), html("lead", lead.message))
            for lead in views.standing.leads
        ]
        if not files:
            hint = html("hint", "These files cannot be shown. `reviewkit verify` says why.")
            self.widget.children = [self._pointers, hint]
            return
        self._comments.children = [self._comment(event) for event in views.standing.comments]
        index = places.get(self._name, _first_to_read(views))
        self._open(index, as_source=self._as_source and is_same)
        editor = [form.comment.widget, self._status.widget, self._comments]
        self.widget.children = [self._pointers, self._bar, self._text, *editor]

    def _jump(self, index: int | None, line: int | None) -> list[w.Button]:
        if index is None or index >= len(self._views.files):
            return []
        label = printable(self._views.files[index].name + (f":{line}" if line else ""))
        return [self._status.button(label, functools.partial(self._open, index, line or 0, bool(line)))]

    def _comment(self, event: Event) -> w.Box:
        jump = self._jump(event.lines.index, event.lines.first) if event.lines else []
        text = markup(self._views.quoted(render("parts.comment", event)))
        return box("lead remark", *jump, text, *self._form.take_back(event, self._status))

    def _open(self, index: int, line: int = 0, as_source: bool = False) -> None:
        files = self._views.files
        labels = {
            str(place): printable(file.name) + ("" if file.changed else " (as handed out)")
            for place, file in sorted(enumerate(files), key=lambda each: not each[1].changed)
        }
        self._chooser.offer(labels, str(index))
        if index >= len(files):  # A click can arrive after the next candidate has been shown.
            return
        file = files[index]
        self._index, self._name, self._as_source = index, file.name, as_source
        self._form.comment.file = file.name
        has_both = is_document(file) and not is_opaque(file)
        self._switch.description = "Show it rendered" if as_source else "Show its lines"
        self._bar.children = [self._chooser.widget, *([self._switch] if has_both else [])]
        if not (as_source and has_both) and (document := self._views.document(index)):
            self._text.value = render("widgets.document", document)
        else:
            comments = [
                each for each in self._views.standing.comments if each.lines and each.lines.index == index
            ]
            listing = render("widgets.file", self._candidate, file, line, comments)
            self._text.value = self._views.quoted(listing)


def _first_to_read(views: CandidateViews) -> int:
    """The entry file or, for work without one, the first document that the candidate wrote."""
    files = views.files
    entry = views.cohort.packet.manifest.entry.find([file.name for file in files if file.changed])

    def order(index: int) -> tuple[bool, ...]:
        return files[index].name != entry, not files[index].changed, not is_document(files[index])

    return min(range(len(files)), key=order)
