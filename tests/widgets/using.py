"""A person at a screen, without a browser. It keeps drafts as the page's script does."""

import json
import secrets

import ipywidgets
from bs4 import BeautifulSoup


def _values(form):
    found = {}
    for control in form.select("[name]"):
        if control.name == "textarea":
            found[control["name"]] = control.text.removeprefix("\n")
        elif control.name == "select":
            found[control["name"]] = _value(control.option)
        elif control["type"] not in ("radio", "checkbox") or control.has_attr("checked"):
            found[control["name"]] = control.get("value", "")
    return found


def _value(option):
    return option.get("value", option.text)


class User:
    """Sees and uses only what is in view. Give `drafts` to be the same browser after a reload."""

    def __init__(self, screen, drafts=None):
        self.screen, self.drafts = screen, drafts or {}
        self._read()

    def _read(self):
        def regions(widget):
            if isinstance(widget, ipywidgets.HTML) and not widget.value.startswith("<style>"):
                yield widget.value
            for child in getattr(widget, "children", ()):
                yield from regions(child)

        self.markup = " ".join(regions(self.screen.widget))
        self.page = BeautifulSoup(self.markup, "html.parser")
        self.state = json.loads(self.page.select_one("[data-state]")["data-state"])
        self.text = " ".join(self.page.get_text().split())

    def send(self, do, on=""):
        self.screen.press(do=do, on=on, subject=self.state["subject"], drafts=self.drafts)
        self._read()
        self.drafts = {
            key: each for key, each in self.drafts.items() if each["id"] not in self.state["stored"]
        }
        for key, basis in self.state["rebased"].items():
            self.drafts[key]["basis"] = basis
        self.drafts |= {key: {"id": "filled", "values": values} for key, values in self.state["fill"].items()}

    def _fill(self, form, **changes):
        blank = {"basis": form.get("data-basis", ""), "values": _values(form)}
        old = self.drafts.get(form["data-key"], blank)
        self.drafts[form["data-key"]] = old | {"id": secrets.token_hex(12), "values": old["values"] | changes}
        if form.has_attr("data-live"):
            self.send(form["data-live"])

    @property
    def listed(self):
        return [each.text for each in self.page.select(".id") if each.text.startswith("c-")]

    @property
    def queue(self):
        return [each["value"] for each in self.page.select("[data-do=go] option")]

    @property
    def tabs(self):
        return [each.text for each in self.page.select("[role=tab]")]

    def _box(self, label):
        return self.page.find(placeholder=label) or self.page.find(attrs={"name": label})

    def typed(self, label):
        form = self._box(label).find_parent("form")
        return self.drafts.get(form["data-key"], {"values": _values(form)})["values"][
            self._box(label)["name"]
        ]

    def type(self, label, text):
        box = self._box(label)
        self._fill(box.find_parent("form"), **{box["name"]: text})

    def click(self, label, nth=0):
        button = [each for each in self.page.select("button") if each.text == label][nth]
        form = button.find_parent("form")
        if form and button["data-do"] == "save":
            if form["data-key"] not in self.drafts:
                self._fill(form)
            self.send("save", form["data-key"])
        else:
            self.send(button["data-do"], button.get("data-on", ""))

    tab = click

    def choose(self, label, nth=0):
        offered = [*self.page.select("option"), *(each.parent for each in self.page.select("[type=radio]"))]
        chosen = [each for each in offered if label in each.text][nth]
        control = chosen.parent if chosen.name == "option" else chosen.input
        value = _value(chosen) if chosen.name == "option" else control["value"]
        if control.has_attr("data-do"):
            self.send(control["data-do"], value)
        else:
            self._fill(control.find_parent("form"), **{control["name"]: value})
