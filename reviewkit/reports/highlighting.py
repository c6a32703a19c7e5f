"""Source code as tokens, and as coloured lines."""

import functools
import html
import json
import re
import time
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from reviewkit.derived import derived
from reviewkit.files import printable

if TYPE_CHECKING:
    from pygments.lexer import Lexer
    from pygments.token import _TokenType

COLOURED = re.compile(r"[kscm]\w?|n[fcbt]|ow|g[idu]")
"""Those of Pygments' classes that the style sheet colours."""

# Lexers are regular expressions, and a candidate's file must not be able to stall one.
_LONGEST_HIGHLIGHTED = 60_000
_LONG_LINE = re.compile(r"^.{1000}", re.MULTILINE)
_MOST_SECONDS = 2
_PROSE = {"markdown", "text", "restructuredtext"}
# Where Pygments' first choice for a suffix is another language, or where it has none.
_READ_AS = {".r": "r", ".pl": "perl", ".h": "cpp", ".jsx": "js", ".tsx": "ts", ".mts": "ts", ".cts": "ts"}


def highlight(text: str, name: str = "", language: str | None = None) -> list[Markup]:
    """Each line as HTML, coloured by `language`, which may be a suffix, or else by the file's name."""
    text = printable(text).removesuffix("\n")
    lines = text.split("\n")
    lexer = (_lexer(language.lower()) or lexer_of(f"a.{language}")) if language else lexer_of(name)
    if lexer and len(text) <= _LONGEST_HIGHLIGHTED and not _LONG_LINE.search(text):
        pieces = []
        for kind, word in tokens_of(lexer, text + "\n"):
            escaped, start = html.escape(word, quote=False), _start_tag(kind)
            pieces.append(
                start + escaped.replace("\n", f"</span>\n{start}") + "</span>" if start else escaped
            )
        coloured = "".join(pieces).split("\n")[:-1]
        if len(coloured) == len(lines):
            return [Markup(line) for line in coloured]
    return [escape(line) for line in lines]


def tokens_of(lexer: "Lexer", text: str) -> list[tuple["_TokenType", str]]:
    """The page and the similarity fingerprint share them, so that a file is lexed once."""
    import pygments

    text = text.removesuffix("\n") + "\n"
    stored = derived(
        [pygments.__version__, lexer.name, text],
        lambda: {"tokens": json.dumps([*_lex(lexer, text)]).encode()},
    )
    return [(_token_type(*kind), word) for kind, word in json.loads(stored["tokens"])]


def _lex(lexer: "Lexer", text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """What is left when the time is up is plain text."""
    deadline, position = time.thread_time() + _MOST_SECONDS, 0
    for count, (kind, word) in enumerate(lexer.get_tokens(text), start=1):
        yield kind, word
        position += len(word)
        if count % 16 == 0 and time.thread_time() > deadline:  # Reading that clock is a system call.
            yield ("Text",), text[position:]
            return


@functools.cache
def _token_type(*names: str) -> "_TokenType":
    from pygments.token import string_to_tokentype

    return string_to_tokentype(".".join(names))


@functools.cache
def _start_tag(kind: "_TokenType") -> str:
    from pygments.token import STANDARD_TYPES

    name = next(STANDARD_TYPES[each] for each in reversed(kind.split()) if each in STANDARD_TYPES)
    return f'<span class="{name}">' if COLOURED.fullmatch(name) else ""


@functools.cache
def _languages() -> dict[str, list[str]]:
    """Pygments' languages by file pattern. Its own look-up tries every pattern and plug-in for each file."""
    from pygments.lexers import get_all_lexers

    found: dict[str, list[str]] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns if aliases else ():
            found.setdefault(pattern, []).append(aliases[0])
    return found


def lexer_of(name: str) -> "Lexer | None":
    """None for prose, and for a file of no known language."""
    path = PurePosixPath(name)
    if (suffix := path.suffix.lower()) in _READ_AS:
        return _lexer(_READ_AS[suffix])
    pattern = path.name if path.name in _languages() else f"*{suffix}"
    claimants = _languages().get(pattern, [""])
    return _lexer(claimants[0] if len(claimants) == 1 else _likeliest(pattern))


@functools.cache
def _likeliest(pattern: str) -> str | None:
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(pattern.replace("*", "a"))
    return found.aliases[0] if found and found.aliases else None


@functools.lru_cache(maxsize=256)
def _lexer(language: str | None) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    known = (aliases for _, aliases, _, _ in get_all_lexers(plugins=False) if _PROSE.isdisjoint(aliases))
    if language and any(language in aliases for aliases in known):
        return get_lexer_by_name(language, stripnl=False)
    return None
