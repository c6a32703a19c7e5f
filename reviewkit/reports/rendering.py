"""Templates, and the views that they make."""

import contextlib
import functools
import html
import re
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from reviewkit.files import printable
from reviewkit.grading.example import Sample
from reviewkit.leaks import Seal
from reviewkit.packet.rubric import shown_points
from reviewkit.reports.highlighting import highlight
from reviewkit.reports.statistics import model_rate
from reviewkit.version import __version__

if TYPE_CHECKING:
    import jinja2

_TEMPLATES = Path(__file__).parent / "templates"
_CODE = re.compile(r"`+([^`]+)`+")
_LINE = re.compile(r"(<div[^<>]*>)(?:(?!<div).)*?</div>")
_TAGS_AS_TEXT = {
    re.compile(r"<style>[^<]*</style>"): "",
    re.compile(r"(?s)<details[^<>]*><summary.*?</summary>|(?<!\s)\s*\n\s*"): " ",
    re.compile(r"</(?:p|tr|li|h\d|div|dd|pre|section)>|(?<=</code>)\s*<pre[^<>]*>"): "\n",
    re.compile(r"</(?:t[dh]|dt|small)>|<br>"): "  ",
    re.compile(r"<[^<>]*>"): "",
}


@functools.cache
def stylesheet() -> Markup:
    return Markup(re.sub(r"\s*\n\s*", "", (_TEMPLATES / "style.css").read_text(encoding="utf-8")))


@functools.cache
def environment() -> "jinja2.Environment":
    import jinja2

    class BesideTheSource(jinja2.FileSystemBytecodeCache):
        """Compiled templates are kept as Python keeps its own, where the folder can be written."""

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with contextlib.suppress(OSError):
                super().dump_bytecode(bucket)

    made = jinja2.Environment(
        bytecode_cache=BesideTheSource(str(_TEMPLATES.parent / "__pycache__"), f"{__version__}-%s.jinja"),
        loader=jinja2.FileSystemLoader([_TEMPLATES, Path(__file__).parents[1]]),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    made.filters |= {
        "claim": _with_code,
        "counted": _counted,
        "given": Sample.given,
        "highlight": highlight,
        "measured": _measured,
        "median": statistics.median,
        "model_rate": model_rate,
        "on_scale": _on_scale,
        "percent": _percent,
        "points": shown_points,
    }
    made.globals["stylesheet"] = stylesheet
    return made


def render(macro: str, *args: Any, **kwargs: Any) -> Markup:
    """Call a macro, named as `file.macro`. Every value that it shows is escaped.

    A file outside `templates/` is named by its path in the package, as in `extras/part/file.macro`.
    """
    file, name = macro.split(".")
    return Markup(getattr(environment().get_template(f"{file}.html").module, name)(*args, **kwargs))


def _percent(share: float | None) -> str:
    """Never rounded to none or to all."""
    if share is None:
        return "\N{EN DASH}"
    return f"{share if share in (0, 1) else min(max(share, 0.01), 0.99):.0%}"


def _measured(value: float) -> str:
    """A metric to four figures, and never in powers of ten unless it is tiny or huge."""
    return (
        f"{value:,.0f}"
        if 1000 <= abs(value) < 1e15
        else f"{value:.3f}"
        if 0.1 <= abs(value) <= 1
        else f"{value:.4g}"
    )


def _on_scale(points: float, scale: Mapping[float, str]) -> str:
    """A mark in the words of its scale."""
    if points in scale:
        return scale[points]
    below = max((level for level in scale if level < points), default=None)
    above = min((level for level in scale if level > points), default=None)
    words = [f"\u201c{scale[level]}\u201d" for level in (below, above) if level is not None]
    where = "Below" if below is None else "Above" if above is None else "Between"
    return f"{where} {' and '.join(words)}" if words else ""


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _with_code(text: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", html.escape(printable(text))))


class View:
    """Something to look at: HTML in a notebook or a widget, and plain text elsewhere."""

    def __init__(self, body: str, in_report: bool = False) -> None:
        self.body = Markup(body)
        self._in_report = in_report
        """Whether reports make this part afresh themselves, with the latest marks."""

    def __html__(self) -> str:
        return self.body

    def _repr_html_(self) -> str:
        return f'<style>{stylesheet()}</style><div class="rk">{self.body}</div>'

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, bool]]:
        return {"text/html": self._repr_html_()}, {"reviewkit": True} if self._in_report else {}

    def __repr__(self) -> str:
        text = str(self.body)
        for tags, replacement in _TAGS_AS_TEXT.items():
            text = tags.sub(replacement, text)
        return "\n".join(line.strip() for line in html.unescape(text).split("\n") if line.strip())


def without_leaks(hidden: Seal, markup: Markup) -> Markup:
    """The markup less each line of code that shows a hidden value or, if that is not enough, a notice.

    People's text is masked already, but a mask, a diff or a line break can spell a hidden value by chance.
    """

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
