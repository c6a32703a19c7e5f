"""Source code as coloured lines."""

import functools
import itertools
import re
import time
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from reviewkit.files import printable

if TYPE_CHECKING:
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexer import Lexer

# Lexers are regular expressions, and a candidate's file must not be able to stall one.
_LONGEST_HIGHLIGHTED = 60_000
_LONG_LINE = re.compile(r"^.{1000}", re.MULTILINE)
_MOST_SECONDS = 2
_PROSE = {"markdown", "text", "restructuredtext"}


def highlight(text: str, name: str = "", language: str | None = None) -> list[Markup]:
    """Each line as HTML, coloured by `language` or else by the file's name."""
    text = printable(text).removesuffix("\n")
    lines = text.split("\n")
    lexer = _lexer(language or _language_of(PurePosixPath(name).name))
    if lexer and len(text) <= _LONGEST_HIGHLIGHTED and not _LONG_LINE.search(text):
        import pygments

        deadline = time.thread_time() + _MOST_SECONDS
        tokens = itertools.takewhile(lambda _: time.thread_time() < deadline, lexer.get_tokens(text + "\n"))
        coloured = pygments.format(tokens, _formatter()).removesuffix("\n").split("\n")
        if time.thread_time() < deadline and len(coloured) == len(lines):
            return [Markup(line) for line in coloured]
    return [escape(line) for line in lines]


@functools.cache
def _languages() -> dict[str, list[str]]:
    """Pygments' languages by file pattern. Its own look-up tries every pattern and plug-in for each file."""
    from pygments.lexers import get_all_lexers

    found: dict[str, list[str]] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns if aliases else ():
            found.setdefault(pattern, []).append(aliases[0])
    return found


def _language_of(name: str) -> str | None:
    pattern = name if name in _languages() else f"*{PurePosixPath(name).suffix.lower()}"
    claimants = _languages().get(pattern, [None])
    return claimants[0] if len(claimants) == 1 else _likeliest(pattern)


@functools.cache
def _likeliest(pattern: str) -> str | None:
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(pattern.replace("*", "a"))
    return found.aliases[0] if found and found.aliases else None


@functools.cache
def _lexer(language: str | None) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name

    known = any(language in each for each in _languages().values())
    return (
        get_lexer_by_name(language, stripnl=False) if language and known and language not in _PROSE else None
    )


@functools.cache
def _formatter() -> "HtmlFormatter[str]":
    from pygments.formatters.html import HtmlFormatter

    return HtmlFormatter(nowrap=True)
