"""What the workbench and the panel are both made of.

The kernel draws HTML, and the page's script sends back what was pressed, with all that is unsaved.
Nothing goes to the script directly, since anywidget drops those messages if the browser was slow to start.
"""

import contextlib
import functools
import importlib
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.reviews.standings import standings
from reviewkit.errors import InputError, ReviewkitError
from reviewkit.pins import digest_json
from reviewkit.records import Model
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews

_MOST_PARTS = 4


class FormDraft(Model):
    """What is typed into one form. Each change gives it a new id, under which it is stored at most once."""

    id: str
    earlier: tuple[str, ...] = ()
    """The ids under which it was sent before it changed again."""
    basis: str = ""
    """What the form showed when the typing began."""
    label: str = ""
    values: dict[str, str]


class Press(Model):
    """One action in the browser."""

    id: str = ""
    do: str = ""
    on: str = ""
    subject: str = ""
    """The cohort and the candidate that were in view."""
    drafts: dict[str, FormDraft] = {}  # noqa: RUF012 (pydantic copies it)
    kept: dict[str, str] = {}  # noqa: RUF012
    """What earlier answers asked the browser to keep."""

    def values(self, key: str) -> dict[str, str]:
        return self.drafts[key].values if key in self.drafts else {}


@dataclass
class ScreenAnswer:
    """What the script learns from a press."""

    press: str = ""
    message: str = ""
    tone: str = ""
    stored: list[str] = field(default_factory=list)
    """The ids of drafts that the cohort holds, or that are of someone who was forgotten."""
    rebased: dict[str, str] = field(default_factory=dict)
    """For each draft that was refused because something had changed: the basis that is now shown."""
    fill: dict[str, dict[str, str]] = field(default_factory=dict)
    keep: dict[str, str] = field(default_factory=dict)
    reveal: tuple[str, int] | None = None
    """A line, a page or a step to scroll to."""

    def say(self, message: str, tone: str = "") -> None:
        self.message, self.tone = message, tone


Actions = Mapping[str, Callable[[Press], object]]


class _Script(anywidget.AnyWidget):
    _esm = "\n".join(
        path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("scripts").glob("*.js"))
    )


@functools.cache
def _plain() -> w.Layout:
    """A layout is a widget too, and each one slows the page's opening, so all share this."""
    return w.Layout()


def _box(name: str, *children: w.Widget) -> w.Box:
    return w.Box(children, layout=_plain(), _dom_classes=[f"rk-{name}"])


def _region(name: str, body: str = "") -> w.HTML:
    return w.HTML(body, layout=_plain(), _dom_classes=[f"rk-{name}"])


def joined(*views: View, otherwise: str = "") -> str:
    return "".join(view.body for view in views).strip() or str(render("widgets.hint", otherwise))


@functools.cache
def tag_of(cohort: Path) -> str:
    """What stands for a cohort in the browser, which is not told where it is."""
    return digest_json(cohort.as_uri())[:12]


def warm_up(cohorts: Sequence[str]) -> None:
    """Do ahead of time what a page's first answers would wait for. Whatever fails is met again there."""
    with contextlib.suppress(Exception):
        for name in ("workbench", "panel", *(["trying"] if sys.platform == "linux" else [])):
            importlib.import_module(f"reviewkit.widgets.{name}")
        render("widgets.styles")
        for cohort in map(Cohort.open, cohorts):
            for shown in standings(cohort)[:1]:
                CandidateViews(cohort, shown).sheet()


class Screen(ABC):
    """Something that a notebook displays. A saved notebook keeps its name, and none of its content."""

    def __init__(self) -> None:
        self._owner: tuple[str, ...] = ()
        """Whose drafts the browser is to use."""
        self._subject, self._answer = "", ScreenAnswer()
        self._regions = {name: _region(name) for name in ("top", "tabs", "aside", "actions", "status")}
        self._parts = [_region("part") for _ in range(_MOST_PARTS)]
        script, regions = _Script(layout=_plain(), _dom_classes=["rk-script"]), self._regions
        script.on_msg(lambda _widget, content, _buffers: self.press(**content))
        self.widget = _box(
            "screen",
            _region("styles", render("widgets.styles")),
            regions["top"],
            _box("split", _box("main", regions["tabs"], *self._parts), regions["aside"]),
            _box("bar", regions["status"], script, regions["actions"]),
        ).add_class("rk")

    @abstractmethod
    def _actions(self) -> Actions: ...

    @abstractmethod
    def _draw(self, press: Press) -> None: ...

    def press(self, **sent: Any) -> None:
        """Act, and draw the screen as the cohort now is. Only what has changed is sent to the browser."""
        press = Press.parse(sent, "The page's message")
        self._answer = answer = ScreenAnswer(press.id)
        try:
            with self._reporting("Not saved. " if press.do.startswith("save") else ""):
                if press.do and press.do not in self._actions():
                    raise InputError("This page cannot do that.", "Reload it.")
                if press.do:
                    self._actions()[press.do](press)
            with self._reporting():
                self._draw(press)
        finally:
            scope = digest_json(self._owner)[:16] if self._owner else ""
            state = json.dumps(asdict(answer) | {"scope": scope, "subject": self._subject})
            self._regions["status"].value = render("widgets.answer", answer, state)

    def _show(self, parts: Sequence[str], **regions: str) -> None:
        """The HTML comes from templates, since the widgets themselves escape nothing."""
        for name in ("top", "tabs", "aside", "actions"):
            self._regions[name].value = regions.get(name, "")
        for place, widget in enumerate(self._parts):
            widget.value = parts[place] if place < len(parts) else ""

    @contextlib.contextmanager
    def _reporting(self, lead: str = "") -> Iterator[None]:
        """A mistake is a sentence and not a traceback. Of two, the first is the cause."""

        def fail(message: str) -> None:
            if self._answer.tone != "fail":
                self._answer.say(lead + message, "fail")

        try:
            yield
        except ReviewkitError as error:
            fail(str(error))
        except OSError as error:
            fail(f"{error.strerror or error}. Check the cohort's folder, and try again.")
        except Exception as error:
            fail(f"reviewkit failed with {type(error).__name__}. Reload, and try again.")
            raise

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: run this cell in JupyterLab to use it>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        return {"application/vnd.jupyter.widget-view+json": view}
