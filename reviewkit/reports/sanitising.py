"""Other people's Markdown and HTML, with no script and nothing that a browser would fetch."""

import contextlib
import functools
import html
import re
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

from markupsafe import Markup

from reviewkit.files import printable
from reviewkit.leaks import Span, mask
from reviewkit.reports.highlighting import COLOURED, highlight

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_TEAM_STYLES = {"width", "left", "height", "color", "background-color", "font-weight", "text-align"}
_MASK_BEFORE_SYNTAX = re.compile(r"(\[(?:name|email|hidden|credential)\])(?=[:(])")
_IMAGE = re.compile(r"<img\b([^<>]*)>")
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_TAG = re.compile(r"(<[^<>]*>)")
_TAG_NAME = re.compile(r"<(/?)(\w+)")
_SHOWN_ATTRIBUTE = re.compile(r' (href|alt)="([^"]*)"')
_MATHS_TAGS = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mstyle", "mpadded", "mphantom", "menclose"),
    *("mfrac", "msqrt", "mroot", "msub", "msup", "msubsup", "munder", "mover", "munderover"),
    *("mtable", "mtr", "mtd"),
}
_MATHS_ATTRIBUTES = {
    *("display", "displaystyle", "mathvariant", "stretchy", "fence", "form", "accent", "movablelimits"),
    *("columnalign", "linethickness", "width"),
}
_INLINE = {"a", "b", "strong", "i", "em", "u", "s", "span", "code", "mark", "small", "ins", *_MATHS_TAGS}
_NEED_NO_END = {"br", "hr", "img", "p", "li", "tr", "td", "th", "dt", "dd", "input", "meta", "link", "option"}
_DEEPEST = 2000
_LONGEST_FORMULA = 4000
_MOST_FORMULA_BLOCKS = 500
# A macro can expand without end.
_DEFINES_MACRO = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def|let|DeclareMathOperator)\b")
_NUMBERING = re.compile(r"\\(?:begin|end)\{(?:equation|gather)\*?\}|\\label\{[^{}]*\}")


def from_markdown(text: str, in_notebook: bool = False) -> str:
    """HTML that is not yet sanitised. A notebook's formulas may have spaces inside their dollar signs."""
    # The search for a formula's end takes longer with each that has none.
    has_maths = text.count("$") + text.count("\\begin{") > 0 and (
        text.count("$$") + text.count("\\begin{") <= _MOST_FORMULA_BLOCKS
    )
    parser, found = _markdown(has_maths, in_notebook), dict[str, object]()
    # A word joiner keeps "[name]: done" from being read as a link's definition, and so from vanishing.
    tokens = parser.parse(_MASK_BEFORE_SYNTAX.sub("\\1\N{WORD JOINER}", text), found)
    # One long definition that is referred to many times would make a small file a huge page.
    links = (value for token in tokens for child in token.children or () for value in child.attrs.values())
    if sum(len(str(value)) for value in links) > 10 * len(text) + 10_000:
        return f"<pre>{html.escape(text)}</pre>"
    for token in tokens:
        if token.type == "fence" and token.info == "math":
            token.type, token.content = "html_block", _formula(token.content, "block")
        elif token.type == "front_matter":
            token.type, token.info, token.hidden = "fence", "yaml", False
    return str(parser.renderer.render(tokens, parser.options, found))


@functools.cache
def _markdown(has_maths: bool, in_notebook: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.amsmath import amsmath_plugin
    from mdit_py_plugins.anchors import anchors_plugin
    from mdit_py_plugins.dollarmath import dollarmath_plugin
    from mdit_py_plugins.footnote import footnote_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin

    class AnyAddress(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return True  # The sanitiser decides, for Markdown and raw HTML alike.

    def coloured(code: str, language: str, _attributes: str) -> str:
        return "\n".join(highlight(code, language=language.strip("{},")))

    def formula(tex: str, options: Mapping[str, object]) -> str:
        return _formula(tex, "block" if options["display_mode"] else "inline")

    parser = AnyAddress("commonmark", {"highlight": coloured}).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False).use(anchors_plugin, max_level=6)
    if not in_notebook:
        parser.use(front_matter_plugin)
    if has_maths:
        # These options keep "$5 or $10" as text.
        prices = {"allow_digits": False, "allow_space": in_notebook}
        parser.use(dollarmath_plugin, **prices, allow_labels=False, double_inline=True, renderer=formula)
        parser.use(amsmath_plugin, renderer=lambda tex: _formula(tex, "block"))
    return parser


def _formula(tex: str, display: str) -> str:
    """MathML, which browsers draw without a script, or else the TeX as it was written."""
    from latex2mathml.converter import convert

    if len(tex) <= _LONGEST_FORMULA and not _DEFINES_MACRO.search(tex):
        with contextlib.suppress(Exception):  # Its errors have no class in common.
            return convert(_NUMBERING.sub("", tex).replace("{aligned}", "{align*}"), display=display)
    return f"<code>{html.escape(tex)}</code>"


def team_html(markup: str) -> Markup:
    """What the team's own notebook shows. It may use the report's classes, and pictures that are inline."""
    import nh3

    def allowed(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "src":
            return value if value.startswith("data:image/") else None
        return None if attribute == "href" and "data:" in value.lower() else value

    return Markup(
        nh3.clean(
            printable(markup),
            tags=nh3.ALLOWED_TAGS | _MATHS_TAGS | {"section", "tfoot"},
            attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"class", "style", "title"}}
            | dict.fromkeys(_MATHS_TAGS, _MATHS_ATTRIBUTES),
            attribute_filter=allowed,
            filter_style_properties=_TEAM_STYLES,
            url_schemes={"http", "https", "data"},
        )
    )


def candidate_html(markup: str, anchor: Callable[[str], str], link: Callable[[str], str | None]) -> str:
    """What a candidate wrote. It cannot dress up as part of the report. Pass it through `with_pictures`.

    `anchor` gives what an id becomes, and `link` where an address leads that is not another site's.
    """
    import nh3

    def allowed(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "id":
            return anchor(value)
        if attribute == "href" and not value.startswith(("http://", "https://")):
            return link(value)
        if attribute == "class" and not COLOURED.fullmatch(value):
            return None
        return re.sub("[<>]", " ", value)  # So that a pattern for a tag can only match a real one.

    cells = {"colspan", "rowspan", "style"}
    cleaned = nh3.clean(
        printable(f"<pre>{html.escape(markup)}</pre>" if _is_too_deep(markup) else markup),
        tags=(nh3.ALLOWED_TAGS | _MATHS_TAGS | {"tfoot"}) - {"area", "map", "nav"},
        clean_content_tags={"script", "style", "title", "svg", "annotation"},
        attributes={"a": {"href", "id"}, "img": {"src", "alt"}, "ol": {"start"}, "span": {"class"}}
        | {"td": cells, "th": cells, "*": set()}
        | {tag: {"id"} for tag in ("li", "h1", "h2", "h3", "h4", "h5", "h6")}
        | dict.fromkeys(_MATHS_TAGS, _MATHS_ATTRIBUTES),
        attribute_filter=allowed,
        filter_style_properties={"text-align"},
        url_schemes={"http", "https", "data"},
    )
    return re.sub(r'<a (?=[^<>]*href="http)', '<a target="_blank" ', cleaned)


def _is_too_deep(markup: str) -> bool:
    """The time to parse HTML grows with the square of its depth."""
    depth, opened = 0, Counter[str]()
    for closes, name in _TAG_NAME.findall(markup.lower()):
        step = 0 if name in _NEED_NO_END else -bool(opened[name]) if closes else 1
        opened[name] += step
        if (depth := depth + step) > _DEEPEST:
            return True
    return False


def with_pictures(cleaned: str, picture: Callable[[str, str], Markup]) -> Markup:
    """Each image is replaced by what `picture` makes of its address and its description."""

    def replaced(image: re.Match[str]) -> str:
        attributes = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(image[1])}
        return picture(attributes.get("src", "").strip(), attributes.get("alt", ""))

    return Markup(_IMAGE.sub(replaced, cleaned))


def _texts(cleaned: str) -> list[tuple[int, str]]:
    """What sanitised HTML shows, each with its place in `_TAG.split`: its text, and then its attributes."""
    shown, attributes = [], []
    for place, piece in enumerate(_TAG.split(cleaned)):
        if not (tag := _TAG_NAME.match(piece)):
            shown.append((place, html.unescape(piece)))
            continue
        if tag[2] not in _INLINE:
            shown.append((-1, "\n"))
        for _, value in _SHOWN_ATTRIBUTE.findall(piece):
            attributes += [(-1, "\n|\n"), (place, unquote(html.unescape(value)))]
    return shown + attributes


def html_text(cleaned: str) -> str:
    """The text to search for what must be masked. A tag in the middle of a word does not split it."""
    return "".join(text for _, text in _texts(cleaned))


def masked_html(cleaned: str, spans: Sequence[Span]) -> str:
    """Mask sorted spans of `html_text`. A tag with one in its address or its description loses those."""
    pieces, start, reached, waiting = _TAG.split(cleaned), 0, 0, deque(spans)
    for place, text in _texts(cleaned):
        end, covered = start + len(text), max(reached - start, 0)
        own = []
        while waiting and waiting[0].start < end:
            first, last, kind = waiting.popleft()
            if first - start < covered:
                covered = max(covered, last - start)
            else:
                own.append(Span(first - start, last - start, kind))
            reached = max(reached, last)
        if place >= 0 and (own or covered):
            if pieces[place].startswith("<"):
                pieces[place] = _SHOWN_ATTRIBUTE.sub("", pieces[place])
            else:
                rest = [Span(first - covered, last - covered, kind) for first, last, kind in own]
                pieces[place] = html.escape(mask(text[covered:], rest))
        start = end
    return "".join(pieces)
