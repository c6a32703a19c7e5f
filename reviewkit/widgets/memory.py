"""What a screen keeps in the browser, so that it outlasts a reload, a restart or a lost connection."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import anywidget
import ipywidgets as w
import traitlets

from reviewkit.pins import digest_json


class _Script(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("screen.js").read_text(encoding="utf-8")
    scope = traitlets.Unicode().tag(sync=True)


@functools.cache
def _known(scope: str) -> dict[str, str]:
    """The kernel's copy of a scope, which a cell that is run again finds as it was left."""
    return {}


def key_of(cohort: Path, *parts: str) -> str:
    """A key that does not tell the browser where the cohort is."""
    return "/".join([digest_json(cohort.as_uri())[:12], *parts])


class Memory:
    """Texts by key. `widget` also runs the page's script, so every screen shows it."""

    def __init__(self, recalled: Callable[[], object]) -> None:
        self.widget, self._recalled = _Script(), recalled
        self._values: dict[str, str] = {}
        self._controls: dict[str, w.Widget] = {}
        self.widget.on_msg(self._receive)

    def open(self, *owner: str) -> None:
        """Use what was kept for this owner. The browser sends it a moment later, and `recalled` is called."""
        self.widget.scope = scope = digest_json(owner)[:16]
        self._values = _known(scope)

    def get(self, key: str) -> str:
        return self._values.get(key, "")

    def keys(self, prefix: str) -> list[str]:
        return [key for key, value in self._values.items() if value.strip() and key.startswith(prefix)]

    def put(self, key: str, value: str) -> None:
        self._values[key] = value
        self.widget.send({"put": key, "value": value})

    def keep(self, key: str, control: w.Widget) -> w.Widget:
        """Have the browser store each keystroke or choice in `control`, which starts with what was kept."""
        self._controls[key] = control.add_class(f"rk-keep-{quote(key)}")
        self._restore(key)
        control.observe(lambda _: self._values.update({key: _read(control)}), _trait(control))
        return control

    def clear(self, *controls: w.Widget) -> None:
        """Empty controls. Anything typed since the kernel last heard from one is put back into it."""
        for key, control in self._controls.items():
            if control in controls and (was := _read(control)):
                _write(control, "")
                self.widget.send({"clear": key, "was": was})

    def _restore(self, key: str) -> None:
        _write(self._controls[key], kept := self.get(key))
        if kept and not _read(self._controls[key]):  # The packet's scale no longer has that step.
            self.put(key, "")

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if "ping" in message:  # Messages are handled in order, so the click before this one is done.
            self.widget.send({"pong": message["ping"]})
            return
        for key, value in message["kept"].items():
            self._values[key] = str(value)
            if key in self._controls:
                self._restore(key)
        if message.get("first"):
            self._recalled()


def _trait(control: w.Widget) -> str:
    """A choice is kept by its label, so that it cannot come back as another step of a corrected scale."""
    return "label" if control.has_trait("label") else "value"


def _read(control: w.Widget) -> str:
    return str(getattr(control, _trait(control)) or "")


def _write(control: w.Widget, text: str) -> None:
    if control.has_trait("label"):
        control.value = dict(control.options).get(text)
    else:
        control.value = bool(text) if isinstance(control, w.Checkbox) else text
