"""Small changes to Python, JavaScript and TypeScript source, each like a slip that a person might make."""

import ast
import difflib
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String

Rules = dict[str, str | Callable[[re.Match[str]], str]]
"""For each pattern, what to put in its place."""

LANGUAGES = {
    ".py": "python",
    **dict.fromkeys([".js", ".mjs", ".cjs"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
}


def _swaps(before: str, after: str, *pairs: str) -> Rules:
    """Each word of a pair for the other, wherever it stands between `before` and `after`."""
    both_ways = [each for pair in map(str.split, pairs) for each in (pair, pair[::-1])]
    return {f"{before}{re.escape(old)}{after}": new for old, new in both_ways}


_NO_SIGN_BEFORE, _NO_SIGN_AFTER = r"(?<![-+*/<>=!&|])", r"(?![-+*/<>=&|])"
_NUMBER_STARTS = r"(?<![\w.])(?<!timeout=)(?<!indent=)"  # No case could notice one more of those two.
_ANY_LANGUAGE: Rules = {
    **_swaps(_NO_SIGN_BEFORE, _NO_SIGN_AFTER, "== !=", "+ -", "+= -=", "*= /="),
    **_swaps("(?<= )", "(?= )(?! as | from )", "* /"),
    r"\bcontinue\b": "break",
    **_swaps(r"\b", r"(?=\()", "min max", "floor ceil"),
    _NUMBER_STARTS + r"(0|[1-9][\d_]{0,30})(?![\w.])": lambda number: str(int(number[0]) + 1),
    _NUMBER_STARTS + r"[1-9][\d_]{0,30}(?![\w.])": lambda number: str(int(number[0]) - 1),
    r"\.([lr]?strip|lower|upper|casefold|copy|trim|to(Lower|Upper)Case|sort|reverse)\(\)": "",
}
_PYTHON: Rules = {
    **_swaps(_NO_SIGN_BEFORE, _NO_SIGN_AFTER, "< <=", "> >="),
    **_swaps(r"\b", r"\b", "and or", "True False"),
    r"\bbreak\b": "continue",
    **_swaps(r"\b", r"(?=\()", "any all", "startswith endswith"),
    r"//": "/",
    r"\bnot ": "",
    r"\bsorted(?=\()": "list",
    r"\babs(?=\()": "",
    r"^( *(?:el)?if ).*:(?= *$)": r"\1False:",
    r"^( *)(raise\b.*|[\w.]+\(.*\))(?= *$)": r"\1pass",
}
_JAVASCRIPT: Rules = {
    # Without spaces, these could be the brackets of a type.
    **_swaps("(?<= )", "(?= )", "< <=", "> >="),
    **_swaps(_NO_SIGN_BEFORE, "(?!=)", "=== !==", "&& ||", "++ --"),
    **_swaps(r"\b", r"\b", "true false"),
    **_swaps(r"\b", r"(?=\()", "some every", "startsWith endsWith"),
    r"(?<![\w)\]])!(?=[\w(!])": "",
    r"\bif ?\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)": "if (false)",
    r"^( *)(throw\b.*|[\w.]+\([^{}\n]*\));(?= *$)": r"\1;",
}
_IN_A_PATTERN: Rules = {
    r"(?<![\[\\])\^|(?<!\\)\$": "",
    r"(?<=[{,])\d{1,9}(?=[,}])": lambda number: str(int(number[0]) + 1),
    r"(?<=[{,])[1-9]\d{0,8}(?=[,}])": lambda number: str(int(number[0]) - 1),
    r"(?<=[\])dsw])\+": "*",
}


@dataclass(frozen=True)
class Mutation:
    """A file with one small change."""

    path: str
    original: str = field(repr=False)
    start: int
    end: int
    replacement: str

    @property
    def source(self) -> str:
        return self.original[: self.start] + self.replacement + self.original[self.end :]

    @property
    def diff(self) -> str:
        old, new = (text.removesuffix("\n").split("\n") for text in (self.original, self.source))
        return "\n".join(difflib.unified_diff(old, new, self.path, self.path, n=1, lineterm=""))


def mutations(path: str, source: str) -> list[Mutation]:
    """Every change to one file, in order of place. Comments and the text of strings are left alone."""
    language, source = LANGUAGES[PurePosixPath(path).suffix], source.replace("\r\n", "\n")
    code, patterns = _code_and_patterns(language, source)
    own = _PYTHON if language == "python" else _JAVASCRIPT
    edits = {*_edits(_ANY_LANGUAGE | own, code), *_edits(_IN_A_PATTERN, patterns)}
    return [Mutation(path, source, *edit) for edit in sorted(edits) if source[edit[0] : edit[1]] != edit[2]]


def is_well_formed(mutation: Mutation) -> bool:
    """A change that breaks the syntax says nothing about the cases. Those to JavaScript seldom do."""
    if not mutation.path.endswith(".py"):
        return True
    return _parses(mutation.source) or not _parses(mutation.original)  # It may be for a newer Python.


def _parses(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError):
        return False
    return True


def _code_and_patterns(language: str, source: str) -> tuple[str, str]:
    """The source twice, at its own offsets: with only its code, and with only its regular expressions."""
    code, patterns, is_raw = [], [], False
    for _, kind, text in get_lexer_by_name(language).get_tokens_unprocessed(source):
        is_raw = text == "r" if kind in String.Affix else is_raw and kind in String
        blank = re.sub(r".", " " if kind in Comment else '"', text)
        code.append(blank if kind in String or kind in Comment else text)
        patterns.append(text if is_raw or kind in String.Regex else blank)
    return "".join(code), "".join(patterns)


def _edits(rules: Rules, text: str) -> Iterator[tuple[int, int, str]]:
    for pattern, new in rules.items():
        for found in re.finditer(pattern, text, re.MULTILINE):
            yield found.start(), found.end(), found.expand(new) if isinstance(new, str) else new(found)
