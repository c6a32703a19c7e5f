"""Other people's Markdown and HTML, with no script and nothing that a browser would fetch."""

import functools
import html
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from markupsafe import Markup

from reviewkit.files import printable
from reviewkit.reports.highlighting import highlight

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_TEAM_STYLES = {"width", "left", "height", "color", "background-color", "font-weight", "text-align"}
_MASK_BEFORE_SYNTAX = re.compile(r"(\[(?:name|email|hidden|credential)\])(?=[:(])")
_IMAGE = re.compile(r"<img\b([^<>]*)>")
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_TOKEN_CLASS = re.compile(r"[kscm]\w?|n[fcbt]|ow|g[idu]")


def from_markdown(text: str) -> str:
    """HTML that is not yet sanitised."""
    # A word joiner keeps "[name]: done" from being read as a link's definition, and so from vanishing.
    parser = _markdown()
    tokens = parser.parse(_MASK_BEFORE_SYNTAX.sub("\\1\N{WORD JOINER}", text))
    # One long definition that is referred to many times would make a small file a huge page.
    links = (value for token in tokens for child in token.children or () for value in child.attrs.values())
    if sum(len(str(value)) for value in links) > 10 * len(text) + 10_000:
        return f"<pre>{html.escape(text)}</pre>"
    return str(parser.renderer.render(tokens, parser.options, {}))


@functools.cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class AnyAddress(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return True  # The sanitiser decides, for Markdown and raw HTML alike.

    def coloured(code: str, language: str, _attributes: str) -> str:
        return "\n".join(
            highlight(code, f"a.{language}") if len(language) < 4 else highlight(code, "", language)
        )

    return AnyAddress("commonmark", {"highlight": coloured}).enable(["table", "strikethrough"])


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
            tags=nh3.ALLOWED_TAGS | {"section", "tfoot"},
            attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"class", "style", "title"}},
            attribute_filter=allowed,
            filter_style_properties=_TEAM_STYLES,
            url_schemes={"http", "https", "data"},
        )
    )


def candidate_html(markup: str, picture: Callable[[str, str], Markup]) -> Markup:
    """What a candidate wrote. It cannot dress up as part of the report.

    Each image is replaced by what `picture` makes of its address and its description.
    """
    import nh3

    def allowed(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "href" and not value.startswith(("http://", "https://")):
            return None
        if attribute == "class" and not _TOKEN_CLASS.fullmatch(value):
            return None
        return re.sub("[<>]", " ", value)  # So that `_IMAGE` can only match a real tag.

    def replaced(image: re.Match[str]) -> str:
        attributes = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(image[1])}
        return picture(attributes.get("src", "").strip(), attributes.get("alt", ""))

    cells = {"colspan", "rowspan", "style"}
    cleaned = nh3.clean(
        printable(markup),
        tags=(nh3.ALLOWED_TAGS | {"tfoot"}) - {"area", "map", "nav"},
        attributes={"a": {"href"}, "img": {"src", "alt"}, "ol": {"start"}, "span": {"class"}}
        | {"td": cells, "th": cells},
        attribute_filter=allowed,
        filter_style_properties={"text-align"},
        set_tag_attribute_values={"a": {"target": "_blank"}},
        url_schemes={"http", "https", "data"},
    )
    return Markup(_IMAGE.sub(replaced, cleaned))
