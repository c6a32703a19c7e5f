"""Which submissions share code, however it was renamed or laid out. A match is a lead, never a score.

Code becomes tokens without names, comments or layout, and each short run of tokens becomes a hash.
Submissions are alike by the hashes that they share. One that most of the cohort has counts for little.
"""

import functools
import hashlib
import math
import re
import statistics
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import PurePosixPath

from reviewkit.records import Model

_RUN = 6
_FEWEST_HASHES = 20
_MOST_HASHES = 1024
_MOST_PER_FILE = 40_000
_MOST_CHARACTERS = 120_000
_MOST_PASSAGES = 12
_RUNNERS_UP = 5
_USUAL_SHARE = 0.3
"""How alike honest solutions tend to be. A small cohort cannot say, so its baseline leans on this."""


class Fingerprint(Model):
    """Hashes in rising order, each with the file and the lines where it first occurs."""

    hashes: list[int]
    files: list[int]
    firsts: list[int]
    lasts: list[int]


class Passage(Model):
    """Lines of one submission, and the lines of the other that match them. Lines count from 1."""

    file: int
    first: int
    last: int
    other_file: int
    other_first: int
    other_last: int


class Match(Model):
    one: str
    other: str
    share: float
    """How much of the smaller submission is in the larger, from 0 to 1."""
    flagged: bool
    passages: list[Passage]


class Similarity(Model):
    baseline: float
    """The share that a typical submission has with its nearest neighbour."""
    matches: list[Match]
    """The flagged pairs and a few of the next, best first. Each submission brings at most one."""


def fingerprint(files: Sequence[tuple[str, str]], handout: Sequence[tuple[str, str]] = ()) -> Fingerprint:
    """The Python and JavaScript among `files`, less the hand-out. A position names a file by its index."""
    given, untouched = _handout_hashes(tuple(handout)), {text for _, text in handout}
    places: dict[int, tuple[int, int, int]] = {}
    room = _MOST_CHARACTERS
    # Small files first, so that a bundle cannot crowd out the candidate's own work.
    for index, (name, text) in sorted(enumerate(files), key=lambda each: len(each[1][1])):
        if (language := _language(name)) and text not in untouched:
            start = text[: min(room, _MOST_PER_FILE)]
            room -= len(start)
            for value, first, last in _hashes(language, start):
                places.setdefault(value, (index, first, last))
    # The lowest hashes are a fair sample, and the same sample in a copy.
    kept = sorted(places.keys() - given)[:_MOST_HASHES]
    indexes, firsts, lasts = ([places[value][part] for value in kept] for part in range(3))
    return Fingerprint(hashes=kept, files=indexes, firsts=firsts, lasts=lasts)


def compare(prints: Mapping[str, Fingerprint]) -> Similarity:
    """Pair each submission with its nearest neighbour, and flag the pairs far above the cohort's baseline."""
    works, shares = _distinct_works(prints)
    _count_holders(works)
    nearest = []
    for work, neighbours in zip(works, _likely_neighbours(works), strict=True):
        share, other = max(work.shares(neighbours), default=(0.0, ""))
        nearest.append(share)
        if share:
            shares[min(work.name, other), max(work.name, other)] = share
    baseline = statistics.median([*nearest, *[_USUAL_SHARE] * 4])
    # Halfway from usual to identical. The cap is for a cohort in which copying is what is usual.
    threshold = min(max((1 + baseline) / 2, 0.6), 0.9)
    ranked = sorted(shares.items(), key=lambda each: (-each[1], each[0]))
    flagged = sum(share >= threshold for share in shares.values())
    matches = []
    for rank, ((one, other), share) in enumerate(ranked[: flagged + _RUNNERS_UP]):
        passages = _passages(prints[one], prints[other])
        matches.append(Match(one=one, other=other, share=share, flagged=rank < flagged, passages=passages))
    return Similarity(baseline=round(baseline, 3), matches=matches)


# From text to hashes. Every closing quote is optional, so that no text makes a pattern backtrack.

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_REST = r"(?P<word>\.?[^\W\d][\w$]*|\$[\w$]*)|(?P<sign>\d[\w.]*|[=!]==?|=>|&&|\|\||\.\.\.|[^\s;,()\\])"
_PYTHON = re.compile(
    r"(?P<comment>#[^\n]*|[rRfFbB]{0,2}(?P<triple>\"{3}|'{3}).*?(?:(?P=triple)|\Z))"
    rf"|[rRfFbBuU]{{0,2}}(?P<string>{_QUOTED})|{_REST}",
    re.DOTALL,
)
_JAVASCRIPT = re.compile(
    r"(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))"
    r"|(?:(?<=[=(,:!&|?>])|(?<=return))\s*+(?P<pattern>/(?![/*])(?:[^/\\\n]|\\.){1,200}+/)"
    rf"|(?P<string>{_QUOTED}|`(?:[^`\\]|\\.)*+`?)|{_REST}",
    re.DOTALL,
)
_LANGUAGES = {".py": _PYTHON} | dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx"), _JAVASCRIPT)
_IN_STRINGS = re.compile(r"""\$?\{[^{}]*\}|["'`\\]""")
_DEFINITIONS = {"def", "class", "function"}
_LAYOUT = {"{", "}", "const", "let", "var", "async", "export"}
# The words that no renaming can change. Every other name reads the same.
_FIXED = re.compile(
    r"and|as|assert|await|break|case|catch|class|continue|def|default|del|delete|do|elif|else|except|false"
    r"|finally|for|from|function|if|import|in|instanceof|is|lambda|new|not|null|of|or|pass|raise|require"
    r"|return|static|switch|this|throw|true|try|typeof|undefined|while|with|yield|None|True|False"
    r"|Array|Boolean|Date|Error|JSON|Map|Math|Number|Object|Promise|RegExp|Set|String|console|module|process"
    r"|all|any|dict|enumerate|int|isinstance|len|open|print|range|sorted|str|sum|zip"
    r"|\.(?:add|append|call|decode|dumps|encode|ends[wW]ith|entries|every|exit|exports|filter|find|freeze|get"
    r"|has|hasOwn|hasOwnProperty|includes|indexOf|isArray|items|join|keys|length|loads|log|map|match|parse"
    r"|push|read|reduce|replace|slice|some|sort|split|starts[wW]ith|stringify|strip|test|then|values|write)"
)


def _language(name: str) -> re.Pattern[str] | None:
    path = PurePosixPath(name)
    installed = {"node_modules", "site-packages"}.intersection(path.parts) or path.name.endswith(".min.js")
    return None if installed else _LANGUAGES.get(path.suffix.lower())


@functools.lru_cache(maxsize=4)
def _handout_hashes(handout: tuple[tuple[str, str], ...]) -> frozenset[int]:
    code = ((language, text) for name, text in handout if (language := _language(name)))
    return frozenset(value for language, text in code for value, _, _ in _hashes(language, text))


def _hashes(language: re.Pattern[str], text: str) -> Iterator[tuple[int, int, int]]:
    """The hash of each run of tokens, with its first and last line."""
    for tokens, lines in _blocks(language, text):
        for start in range(len(tokens) - _RUN + 1):
            run = " ".join(tokens[start : start + _RUN])
            yield zlib.crc32(run.encode(errors="replace")), lines[start], lines[start + _RUN - 1]


def _blocks(language: re.Pattern[str], text: str) -> Iterator[tuple[list[str], list[int]]]:
    """Tokens and their lines, cut between definitions so that the order of those does not matter."""
    tokens: list[str] = []
    lines: list[int] = []
    line, position, depth = 1, 0, 0
    for found in language.finditer(text):
        kind = found.lastgroup or 0
        token = found[kind]
        line += text.count("\n", position, found.start(kind))
        position = found.start(kind)
        depth += (token == "{") - (token == "}")
        if token in _DEFINITIONS or (depth == 0 and token in ("}", "const", "let", "var")):
            yield tokens, lines
            tokens, lines = [], []
        if kind == "comment" or token in _LAYOUT:
            continue
        if kind == "string":
            token = '"' + _IN_STRINGS.sub("", token)
        elif kind == "word" and not _FIXED.fullmatch(token):
            token = ".name" if token.startswith(".") else "name"
        tokens.append(token)
        lines.append(line)
    yield tokens, lines


# From hashes to pairs. Only packed arrays are kept, so a large cohort fits in a few megabytes.


@dataclass(eq=False)
class _Work:
    """One distinct submission."""

    name: str
    hashes: "array[int]"
    holders: "array[int]" = field(default_factory=lambda: array("I"))
    """For each hash, how many works have it."""
    weights: "array[float]" = field(default_factory=lambda: array("f"))

    def shares(self, others: Sequence["_Work"]) -> Iterator[tuple[float, str]]:
        weight_of = dict(zip(self.hashes, self.weights, strict=True))
        for other in others:
            # A sampled work says nothing of the hashes above its last.
            sampled = [work.hashes[-1] for work in (self, other) if len(work.hashes) == _MOST_HASHES]
            ceiling = min(sampled, default=1 << 32)
            smaller = min(sum(work.weights[: bisect_right(work.hashes, ceiling)]) for work in (self, other))
            yield round(sum(map(weight_of.get, other.hashes, repeat(0.0))) / smaller, 3), other.name

    def rarest_shared(self) -> list[int]:
        shared = (each for each in zip(self.holders, self.hashes, strict=True) if each[0] > 1)
        return [value for _, value in sorted(shared)[:24]]


def _distinct_works(prints: Mapping[str, Fingerprint]) -> tuple[list[_Work], dict[tuple[str, str], float]]:
    """Identical submissions count once, or they would make their code look common. Each joins the first."""
    works: dict[bytes, _Work] = {}
    identical = {}
    for name in sorted(prints, key=lambda name: (name != "reference", name)):
        hashes = array("I", prints[name].hashes)
        if len(hashes) >= _FEWEST_HASHES:
            first = works.setdefault(hashlib.sha256(hashes).digest(), _Work(name, hashes)).name
            if first != name:
                identical[min(first, name), max(first, name)] = 1.0
    return list(works.values()), identical


def _count_holders(works: Sequence[_Work]) -> None:
    """Fill in holders and weights, one slice of the hashes at a time to keep the counter small."""
    step = 1 << 27
    for low in range(0, 1 << 32, step):
        slices = [w.hashes[bisect_left(w.hashes, low) : bisect_left(w.hashes, low + step)] for w in works]
        counts = Counter(chain.from_iterable(slices))
        for work, hashes in zip(works, slices, strict=True):
            work.holders.extend(map(counts.__getitem__, hashes))
    # What only a pair has weighs 1, and what everybody has next to nothing.
    weights = [1 - math.log(max(count - 1, 1), len(works) + 2) for count in range(len(works) + 1)]
    for work in works:
        work.weights.extend(map(weights.__getitem__, work.holders))


def _likely_neighbours(works: Sequence[_Work]) -> Iterator[list[_Work]]:
    """For each work, the few that have most of its rarest code. This spares comparing every pair."""
    rarest = [array("I", work.rarest_shared()) for work in works]
    holders: dict[int, list[_Work]] = {value: [] for values in rarest for value in values}
    for work in works:
        for value in filter(holders.__contains__, work.hashes):
            if len(holders[value]) < 12:
                holders[value].append(work)
    for work, values in zip(works, rarest, strict=True):
        votes = Counter(chain.from_iterable(holders[value] for value in values))
        del votes[work]
        yield [other for other, _ in votes.most_common(6)]


def _passages(one: Fingerprint, other: Fingerprint) -> list[Passage]:
    """The longest stretches of shared hashes that lie together in both submissions."""
    theirs = dict(zip(other.hashes, zip(other.files, other.firsts, other.lasts, strict=True), strict=True))
    ours = zip(one.hashes, one.files, one.firsts, one.lasts, strict=True)
    shared = sorted({(*place, *theirs[value]) for value, *place in ours if value in theirs})
    stretches: list[dict[str, int]] = []
    for place in shared:
        piece = dict(zip(Passage.model_fields, place, strict=True))
        if stretch := next((each for each in stretches[-4:] if _continues(each, piece)), None):
            stretch["last"] = max(stretch["last"], piece["last"])
            stretch["other_first"] = min(stretch["other_first"], piece["other_first"])
            stretch["other_last"] = max(stretch["other_last"], piece["other_last"])
        else:
            stretches.append(piece)
    longest = sorted(stretches, key=lambda each: each["first"] - each["last"])[:_MOST_PASSAGES]
    return [Passage(**each) for each in sorted(longest, key=lambda each: (each["file"], each["first"]))]


def _continues(stretch: dict[str, int], piece: dict[str, int]) -> bool:
    gap = 4
    return (
        (stretch["file"], stretch["other_file"]) == (piece["file"], piece["other_file"])
        and piece["first"] <= stretch["last"] + gap
        and stretch["other_first"] - gap <= piece["other_first"] <= stretch["other_last"] + gap
    )
