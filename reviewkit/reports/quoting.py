"""Showing what people sent or wrote, in a way that can never cause a page to be withheld.

Their text is masked already, but a mask, a diff or a line break can spell a hidden value by chance.
"""

import re

from markupsafe import Markup

from reviewkit.leaks import Seal
from reviewkit.reports.rendering import View, render

_LINE = re.compile(r"(<div[^<>]*>)(?:(?!<div).)*?</div>")


def without_leaks(hidden: Seal, markup: Markup) -> Markup:
    """The markup less each line of code that shows a hidden value or, if that is not enough, a notice."""

    def leaks(part: str) -> bool:
        return hidden.leaks(".html", part) or hidden.holds(repr(View(part)))

    def without_leak(line: re.Match[str]) -> str:
        return f"{line[1]}[hidden]</div>" if leaks(line[0]) else line[0]

    body = str(markup).strip()
    if body and leaks(body) and leaks(body := _LINE.sub(without_leak, body)):
        return render(
            "parts.notice", "A part is left out here, since its text matches a hidden case.", "warn"
        )
    return Markup(body)
