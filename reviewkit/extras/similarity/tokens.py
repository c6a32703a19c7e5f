"""Source code in any language as tokens that renaming and reformatting leave unchanged."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from pygments.lexer import Lexer
from pygments.token import Comment, Keyword, Name, Operator, String, string_to_tokentype

from reviewkit.reports.highlighting import lexer_of, tokens_of

# Pygments' modules for data and prose. Generated files, such as locks, would make everyone look alike.
_NOT_CODE = {"configs", "data", "diff", "html", "markup", "special", "textfmts"}
_INSTALLED = {"node_modules", "site-packages", "vendor"}
_READ_AS = {".mod": "", ".ipynb": ".py"}
_INTERPOLATION, _DOCSTRING = map(string_to_tokentype, ("String.Interpol", "String.Doc"))
_LONGEST_LINE = 400
_DEFINITIONS = {"def", "class", "function", "fn", "func", "fun"}
_DECLARATIONS = {"const", "let", "var"}
_LAYOUT = {"{", "}", "(", ")", ";", ",", "\\", "async", "export", *_DECLARATIONS}
_IN_STRINGS = re.compile(r"""^[rRfFbBuU]{0,2}(?=["'])|\$?\{[^{}]*\}|["'`\\]""")
_WORD_OR_SIGN = re.compile(r"[\w$]+|\S")


class Token(NamedTuple):
    kind: Literal["name", "string", "fixed"]
    text: str
    line: int


def lexer_for(name: str) -> Lexer | None:
    """None for a file that is not the candidate's own code."""
    path = PurePosixPath(name)
    if (
        not _INSTALLED.isdisjoint(path.parts)
        or path.stem.endswith(".min")
        or path.stem in ("mvnw", "gradlew")
    ):
        return None
    lexer = lexer_of("a" + _READ_AS.get(path.suffix.lower(), path.suffix))
    return lexer if lexer and type(lexer).__module__.rpartition(".")[2] not in _NOT_CODE else None


def blocks(lexer: Lexer, source: str) -> Iterator[list[Token]]:
    """The tokens, cut between definitions so that the order of those does not matter."""
    tokens = list(_read(lexer, source))
    chosen = _chosen_names(tokens)
    block: list[Token] = []
    depth = 0
    for token in tokens:
        if token.kind == "string":
            block.append(token._replace(text='"' + _IN_STRINGS.sub("", token.text)))
            continue
        depth += (token.text == "{") - (token.text == "}")
        if token.text in _DEFINITIONS or (depth == 0 and (token.text == "}" or token.text in _DECLARATIONS)):
            yield block
            block = []
        if token.text == "." or token.text in _LAYOUT:
            continue
        block.append(token._replace(text="name") if token.kind == "name" and token.text in chosen else token)
    yield block


def _chosen_names(tokens: list[Token]) -> set[str]:
    """The names that the author could change. One only ever seen after `other.` is a library's."""
    texts = ["", "", *(token.text for token in tokens)]
    return {
        token.text
        for token, owner, before in zip(tokens, texts, texts[1:], strict=False)
        if token.kind == "name" and (before != "." or owner in ("self", "this"))
    }


def _read(lexer: Lexer, source: str) -> Iterator[Token]:
    """Without comments, and with each string whole, however many pieces the lexer makes of it."""
    # Minified code is nobody's own, and some lexers take very long over a long line.
    source = "\n".join(line if len(line) <= _LONGEST_LINE else "" for line in source.split("\n"))
    line, string, inside = 1, None, 0
    for kind, text in tokens_of(lexer, source):
        if kind is _INTERPOLATION:
            inside = max(0, inside + text.count("{") - text.count("}"))
        elif kind in String and kind is not _DOCSTRING and not inside:
            string = (
                Token("string", string.text + text, string.line) if string else Token("string", text, line)
            )
        elif not inside:
            if string:
                yield string
                string = None
            if kind in Keyword or kind in Name.Builtin or kind in Operator:
                yield from (Token("fixed", word, line) for word in text.split())
            elif kind not in Comment and kind is not _DOCSTRING:
                for word in _WORD_OR_SIGN.findall(text):
                    yield Token("name" if word.isidentifier() else "fixed", word, line)
        line += text.count("\n")
    if string:
        yield string
