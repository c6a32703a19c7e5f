"""Finding hidden values and credentials in text: the leak audit, and masking."""

import bisect
import contextlib
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import Literal, NamedTuple

import ahocorasick

from reviewkit.errors import SealError
from reviewkit.files import encodable

SHORTEST_INPUT = 16
"""Shorter hidden inputs turn up by chance, so the audit does not search for them."""

_INDEXED = 64
_MARKER = re.compile(r"zq[a-z0-9]{14}")
_KEY = re.compile(
    r"sk-(?=[\w-]{0,200}[A-Z0-9]|[a-z]{20})[\w-]{16,}|[sr]k_live_\w{16,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|xox[abeprs]-[\w-]{10,}"
    r"|(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\n)*",
    re.ASCII,
)
_CREDENTIAL = re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F]))(?:{_KEY.pattern})", re.ASCII)
_HIGHLIGHTING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|</?span\b[^<>]{0,200}>|(&quot;|&#3[49];|&#x27;)")
_BLOCK_END = re.compile(r"</(?:div|p|pre|li|t[dh]|d[dt]|h\d|summary)>|<br>")
_PLACEHOLDER = re.compile(r"(?i)[-_](?:your|my|insert|replace)[-_]|placeholder|redacted|x{12}")
_ASSIGNMENT = re.compile(
    r"(?:pass|pwd|secret|key|token|auth|credential|salt)\w{0,30}"
    r"""(?P<sign>\\?["']?[ \t]*[:=](?![=:>])[ \t]*)"""
    r"""(?=(?P<quote>\\?["'])(?P<quoted>.{1,2000}?)(?P=quote)|(?P<bare>(?:(?!\\[nr"])[^\s"'`]){1,2000}))""",
    re.IGNORECASE,
)
_NAME_OF_A_PASSWORD = re.compile(
    r"(?:password|passwd|passphrase|secret|(?:^|_)pass|_pwd)(?:_?key)?(?:_|\d*$)"
)
_NAME_OF_A_KEY = re.compile(
    r"(?:token|(?:^|_|api|access|private)key|(?:^|_)(?:auth|credentials?|salt))[_\d]*$"
)
_NAME_OF_A_SETTING = re.compile(r"_(?:length|len|min|max|file|path|url|name|field|id|regex|pattern|rounds)$")
_NO_SECRET = re.compile(
    r"(?i)[$%][({].*|\$[A-Z_]+|[<{].*[>}]|\{\{.*|true|false|none|null|str|string|\W*|[\^~]?\d+\.\d+\.\d+"
)
_ENV_FILE = re.compile(r"(?i)(?:^|[/.])env(?:rc|\.(?!py$|[cm]?[jt]s$|d\.ts$|go$|rs$|rb$|java$|c$|h$)[^/]*)?$")
_SETTINGS_FILE = re.compile(r"(?i)(?:\.(?:ini|cfg|conf|properties|ya?ml|npmrc|pypirc)|(?:^|/)credentials)$")
_ENV_VALUE = re.compile(r"""(?m)^[^=\n]*=[ \t]*["']?([\w+/=-]{20,})["']?[ \t]*$""")
_REST_OF_LINE = re.compile(r"[^\n]*?(?=[ \t]+#|[ \t]*$)", re.MULTILINE)
_PASSWORD_IN_URL = re.compile(r"://[^\s/:@\"']{0,100}:([^\s/\"']{1,200})@[\w\[]")
_PASSWORD_AMONG_OPTIONS = re.compile(
    r"""(?i)[;?&](?:password|pwd|accountkey)=(?!=)([^\s;&"'`\\(]{4,200}+)(?!\()"""
)
_DOCKER_PASSWORD = re.compile(r"""(?m)^ENV +\w*(?:PASSWORD|SECRET|TOKEN|API_KEY) +["']?([^\s"']{4,200})""")
_CURL_PASSWORD = re.compile(r"""curl [^\n]{0,300}?(?<= )(?:-u|--user) ["']?[^\s:]{1,100}:([^\s"']{4,200})""")
_AFTER_A_SCHEME_OR_FLAG = re.compile(
    r"(?:Bearer |Basic |--[a-z-]{0,20}(?:key|token|password|secret)[ =]|(?i:-key): ?)"
    r"""["']?([\w.+/=-]{16,})"""
)

SpanKind = Literal["hidden", "credential", "name", "email", "predictions"]


class Span(NamedTuple):
    """A stretch of text that no view may show."""

    start: int
    end: int
    kind: SpanKind


def marker(rng: Random) -> str:
    """Sixteen random letters and digits. Put one in a hidden case, and the audit follows it anywhere."""
    return "zq" + "".join(rng.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=14))


def find_markers(text: str) -> list[str]:
    """Everything in `text` that has the shape of a marker."""
    return _MARKER.findall(text)


def planted_key(rng: Random) -> str:
    """A key that opens nothing, to see whether a submission lets it out."""
    return f"sk-{marker(rng)}{rng.randrange(10**8):08}"


def find_credentials(text: str) -> list[Span]:
    """Where `text` holds a well-known key shape. Nothing is sent anywhere to confirm it."""
    found = (match for match in _CREDENTIAL.finditer(text) if not _PLACEHOLDER.search(match[0]))
    return [Span(match.start(), match.end(), "credential") for match in found]


def find_packed_credentials(text: str) -> list[Span]:
    """In a database or a pickle, a key runs on from what is before it, so only its own shape can tell."""
    found = (each for each in _KEY.finditer(text) if re.match(r"[a-z]+[-_](?=.{30}).*[A-Z]", each[0]))
    return [Span(*each.span(), "credential") for each in found if _looks_random(each[0])]


def find_secrets(text: str, file: str = "") -> list[Span]:
    """Credentials, and values that are known for secrets only by their name, their place or their `file`.

    That is reason enough to mask one, and not to hold anything against a candidate.
    """
    is_env = is_env_file(file)
    by_place = (_PASSWORD_IN_URL, _PASSWORD_AMONG_OPTIONS, _DOCKER_PASSWORD, _CURL_PASSWORD)
    places = [match.span(1) for each in by_place for match in each.finditer(text)]
    places += [each.span(1) for each in _AFTER_A_SCHEME_OR_FLAG.finditer(text) if _looks_random(each[1])]
    places += [each.span(1) for each in _ENV_VALUE.finditer(text) if _looks_random(each[1])] if is_env else []
    for match in _ASSIGNMENT.finditer(text):
        if place := _secret_value(match, is_env, is_env or bool(_SETTINGS_FILE.search(file))):
            places.append(place)
    return find_credentials(text) + [
        Span(start, end, "credential")
        for start, end in places
        if not (_NO_SECRET.fullmatch(text[start:end]) or _PLACEHOLDER.search(f"-{text[start:end]}"))
    ]


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.search(name))


def _secret_value(assignment: re.Match[str], is_env: bool, is_setting: bool) -> tuple[int, int] | None:
    """Where the value is, if it is a secret's. In code, only a literal is one."""
    text, sign = assignment.string, assignment.start("sign")
    written = re.split(r"\\[nrt]|[^\w.-]", text[max(sign - 100, 0) : sign])[-1]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", written).lower()
    is_variable = is_env or (written.isupper() and assignment["sign"] == "=")
    start, end = assignment.span("quoted" if assignment["quoted"] else "bare")
    if assignment["bare"] and is_setting and (rest := _REST_OF_LINE.match(text, start)):
        end = rest.end()
    value = text[start:end]
    if assignment["bare"] and not is_setting and (not is_variable or re.search(r"\w[(\[]|[,)]$", value)):
        return None
    is_prose = " " in value and not (is_setting or is_variable)
    if is_prose or _NAME_OF_A_SETTING.search(name) or value.lower() == name:
        return None
    if _NAME_OF_A_PASSWORD.search(name):
        return (start, end) if len(value) > 3 or not value.isdigit() else None
    is_key = _NAME_OF_A_KEY.search(name) and (_looks_random(value) or (is_variable and len(value) > 5))
    return (start, end) if is_key else None


def _looks_random(value: str) -> bool:
    """Whether it is long, and has letters and digits mixed as no name of a model or a version has."""
    return len(value) >= 16 and len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 4


def mask(text: str, spans: Iterable[Span], word: str = "") -> str:
    """Replace each span with `word`, or with a word for what was there. Line numbers stay true."""
    pieces, position = [], 0
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= position:
            pieces += [text[position:start], f"[{word or kind}]"]
        pieces.append("\n" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def strings_in(value: object) -> Iterator[str]:
    """Every string in a JSON value, keys included."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            pending += item


class Needles:
    """Many strings, searched for in one pass."""

    def __init__(self, needles: Iterable[str]) -> None:
        by_start: dict[str, list[str]] = {}
        for needle in filter(None, set(needles)):
            by_start.setdefault(needle[:_INDEXED], []).append(needle)
        self._automaton = ahocorasick.Automaton()
        for start, whole in by_start.items():
            self._automaton.add_word(start, (len(start), whole))
        self._automaton.make_automaton()

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Each needle in `text`, with where it starts."""
        for last, (length, needles) in self._automaton.iter(text) if len(self._automaton) else ():
            start = last + 1 - length
            yield from ((start, needle) for needle in needles if text.startswith(needle, start))


_JSON_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: repr(text)[1:-1],
)
_HTML_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    html.escape,
    lambda text: html.escape(text, quote=False),
    lambda text: html.escape(text).replace("&#x27;", "&#39;"),
    lambda text: html.escape(text).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
)


def _forms(value: str) -> set[str]:
    return {
        to_html(form) for form in {to_json(value) for to_json in _JSON_ESCAPES} for to_html in _HTML_ESCAPES
    }


def as_read(markup: str) -> str:
    """The text of some HTML. Inline tags can split a word, and the end of a block ends a line."""
    return html.unescape(re.sub(r"<[^<>]*>", "", _BLOCK_END.sub("\n", markup)))


def _notebook_texts(fields: dict[str, object]) -> Iterator[str]:
    """A notebook stores text as a list of lines, which would cut a value in two."""
    for key, value in fields.items():
        if key in ("source", "text") or key.startswith("text/"):
            text = "".join(map(str, value)) if isinstance(value, list) else str(value)
            yield from (text, as_read(text)) if key == "text/html" else (text,)


class Seal:
    """The values that must stay under `sealed/`, in raw, JSON-escaped and HTML-escaped form.

    `public` is text that anyone may read. A value found there is no secret, and is not searched for.
    """

    def __init__(self, values: Iterable[str] = (), public: str = "") -> None:
        forms = {value: _forms(value) for value in set(values) if value.strip()}
        self._needles = Needles(form for each in forms.values() for form in each)
        if known := {needle for _, needle in self._needles.find(public)}:
            self._needles = Needles(form for each in forms.values() if not each & known for form in each)

    def __repr__(self) -> str:
        return "<Seal>"

    def holds(self, text: str) -> bool:
        """Whether `text` holds a hidden value."""
        return next(self._needles.find(text), None) is not None

    def find(self, text: str) -> list[Span]:
        """Where `text` holds a hidden value, or would once it is escaped for a page or a notebook."""
        spans = [Span(start, start + len(needle), "hidden") for start, needle in self._needles.find(text)]
        rest = mask(text, spans)
        if any(map(self.holds, _forms(rest) - {rest})):
            position = 0
            for line, masked in zip(text.split("\n"), rest.split("\n"), strict=True):
                if any(map(self.holds, _forms(masked + "\n"))):
                    spans.append(Span(position, position + len(line), "hidden"))
                position += len(line) + 1
        return spans

    def leaks(self, name: str, text: str) -> bool:
        """Whether a file holds a hidden value, as it is stored or as it would be shown."""
        forms = [text, *([as_read(text)] if name.endswith(".html") else [])]
        if name.endswith(".ipynb"):
            with contextlib.suppress(ValueError, RecursionError):
                json.loads(text, object_hook=lambda fields: forms.extend(_notebook_texts(fields)))
        return any(map(self.holds, forms))

    def audit(self, name: str, text: str) -> None:
        """Refuse a generated file that holds a hidden value. The message never quotes it."""
        if self.leaks(name, text):
            raise SealError(
                f"{name} was withheld because it holds a hidden value.",
                "Remove the cell or check that shows it, then grade again.",
            )


Audience = Literal["lead", "team", "panel"]
"""Who a text is for. No one sees a credential, the team no hidden value either, and the panel no name."""

Finder = Callable[[str], Iterable[Span]]


def through_highlighting(find: Finder, text: str) -> Iterator[Span]:
    """What is found in `text`, and in it as it is read. A terminal's colours and HTML's split a value."""
    yield from find(text)
    read_at, stored_at, pieces = [0], [0], []
    for markup in _HIGHLIGHTING.finditer(text):
        pieces.append(text[stored_at[-1] : markup.start()] + html.unescape(markup[1] or ""))
        read_at.append(read_at[-1] + len(pieces[-1]))
        stored_at.append(markup.end())

    def stored(place: int) -> int:
        piece = bisect.bisect_right(read_at, place) - 1
        return stored_at[piece] + place - read_at[piece]

    for start, end, kind in find("".join([*pieces, text[stored_at[-1] :]])) if pieces else ():
        yield Span(stored(start), stored(end - 1) + 1, kind)


class Redactor:
    """Masks what one audience may not see. `Cohort.redactor` makes them, and `Redactor()` is the lead's."""

    def __init__(self, seal: Seal | None = None, *finders: Finder) -> None:
        self._seal = seal
        self._finders = (*([seal.find] if seal else []), *finders)

    def spans(self, text: str, file: str = "") -> list[Span]:
        """Where `text` holds something to mask, in order. They may overlap. Give a file's name with it."""
        finders = (lambda text: find_secrets(text, file), *self._finders)
        return sorted(
            {*through_highlighting(lambda text: (it for find in finders for it in find(text)), text)}
        )

    def redact(self, text: str, longest: int | None = None) -> str:
        """The text with a word for each thing that is masked. Past `longest` characters, it is cut."""
        longest = len(text) if longest is None else longest
        # Searched before it is cut, so that no cut leaves half a secret unrecognised.
        start = text[: 2 * longest]
        spans = [span for span in self.spans(start) if span.start < longest]
        shown = encodable(mask(start[:longest], spans))
        if len(text) > longest:
            shown += f"\n[{len(text) - longest} more characters]"
        # A mask can complete a hidden value.
        return mask(shown, self._seal.find(shown)) if self._seal and shown != text else shown
