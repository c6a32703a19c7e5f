"""What the workbench and the panel are both made of."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import ipywidgets as w

from reviewkit.errors import ReviewkitError
from reviewkit.reports.rendering import View, render

Action = Callable[[], object]


@functools.cache
def _plain() -> w.Layout:
    """A layout is a widget too, and each one slows the page's opening, so most share this."""
    return w.Layout()


def box(style: str, *children: w.Widget) -> w.Box:
    """A container, laid out by the rule `.rk-<word>` in widgets.css for each word of `style`."""
    return w.Box(children, layout=_plain(), _dom_classes=[f"rk-{word}" for word in style.split()])


def html(macro: str, *args: object) -> w.HTML:
    return markup(render(f"widgets.{macro}", *args))


def markup(body: str = "") -> w.HTML:
    """For HTML that a template has made, since the widget itself escapes nothing."""
    return w.HTML(body, layout=_plain())


def joined(*views: View, otherwise: str = "") -> str:
    return "".join(view.body for view in views).strip() or str(render("widgets.hint", otherwise))


def field(label: str, control: w.Widget) -> w.Box:
    return box("field", html("label", label), control)


def text_box(placeholder: str, rows: int = 1) -> w.Widget:
    # Sent whole on leaving the box. Keystrokes queue in the browser, where a click on Save can overtake them.
    if rows == 1:
        return w.Text(placeholder=placeholder, continuous_update=False, layout=_plain())
    return w.Textarea(placeholder=placeholder, rows=rows, continuous_update=False, layout=_plain())


class Status:
    """A line for messages. Controls act through it, so that a mistake is a sentence and not a traceback."""

    def __init__(self) -> None:
        self.widget = w.HTML(layout=_plain(), _dom_classes=["rk-status"])

    def say(self, text: str, tone: str = "") -> None:
        self.widget.value = render("widgets.status", text, tone) if text else ""

    @contextlib.contextmanager
    def reporting(self, lead: str = "") -> Iterator[None]:
        self.say("")
        try:
            yield
        except ReviewkitError as error:
            self.say(f"{lead}{error}", "fail")
        except OSError as error:
            self.say(f"{lead}{error.strerror or error}. Check the cohort's folder, and try again.", "fail")
        except Exception as error:
            self.say(f"{lead}reviewkit failed with {type(error).__name__}. Reload, and try again.", "fail")
            raise

    def button(self, label: str, action: Action, style: str = "", key: str = "") -> w.Button:
        """`key` is the one that presses it, such as `n` or `control-s`."""
        return _button(label, self.reporting()(action), style, key)

    def saving_button(self, label: str, action: Action, style: str = "", key: str = "") -> w.Button:
        """Inside a `saving` box, the page says "Not saved" for as long as the kernel does not answer this."""
        return _button(label, self.reporting("Not saved. ")(action), style, key).add_class("rk-saves")

    def watch(self, control: w.Widget, action: Action, trait: str = "value") -> None:
        control.observe(self.reporting()(lambda _: action()), trait)


def _button(label: str, action: Action, style: str, key: str) -> w.Button:
    classes = [f"rk-key-{key}"] if key else []
    button = w.Button(description=label, button_style=style, layout=_plain(), _dom_classes=classes)
    button.on_click(lambda _: action())
    return button


class Chooser:
    """A drop-down list whose options can be replaced without that counting as a choice."""

    def __init__(self, status: Status, chosen: Action) -> None:
        self.widget, self._updating = w.Dropdown(), False
        act = status.reporting()(chosen)
        self.widget.observe(lambda _: self._updating or act(), "value")

    def offer(self, labels: dict[str, str], value: str | None) -> None:
        self._updating = True
        with self.widget.hold_sync():
            self.widget.options = [(label, key) for key, label in labels.items()]
            self.widget.value = value if value in labels else None
        self._updating = False


class Screen:
    """Something that a notebook displays. A saved notebook keeps its name, and none of its content."""

    def __init__(self, *children: w.Widget) -> None:
        self.widget = box("screen", html("styles"), *children).add_class("rk")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: run this cell in JupyterLab to use it>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        return {"application/vnd.jupyter.widget-view+json": view}
