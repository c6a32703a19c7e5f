"""What a reviewer's copy gets in place of a submitted file that holds what only the lead may read."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from reviewkit.cohort.archived import Unsearchable, files_inside
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import is_agent_log, keeps_document_back, secrets_in, withheld_notice
from reviewkit.cohort.typesetting import typeset_spans
from reviewkit.extensions import extension
from reviewkit.files import Tree, as_text, decode, to_bytes
from reviewkit.intake.converting import pdf_text
from reviewkit.leaks import (
    Span,
    as_read,
    find_credentials,
    find_packed_credentials,
    find_secrets,
    is_env_file,
    through_highlighting,
)
from reviewkit.notebooks import COLOURS, read_cells
from reviewkit.packet.hidden_predictions import TOKEN
from reviewkit.pins import digest_bytes

_BINARY = "\0"
_MOST_TYPESET = 2_000_000
_OFFICE_PART = re.compile(r"(?:(?:word|ppt|xl)/.*|content|styles)\.xml")
_OFFICE_BREAK = re.compile(r"</(?:\w+:p|text:h|si|c)>|<\w+:(?:br|tab)\b[^<>]*>")
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_KINDS = {"credential": "a credential", "hidden": "a hidden value", "predictions": "predictions"}


class StandIn(NamedTuple):
    text: str
    """As long as the file's own, line by line, so that its masks and comments still point rightly."""
    why: str


class Blanker:
    """Searches the files of one attempt, and the archives among them."""

    def __init__(self, cohort: Cohort, files: Tree) -> None:
        self._seal = cohort.seal
        self._predictions = cohort.sealed.materials.predictions if cohort.has_sealed else None
        self._handed_out = {*map(decode, cohort.handout.values())}
        self._known = secrets_in({name: data for name, data in files.items() if is_env_file(name)})
        self.secrets: set[str] = set()
        """The credentials that were found so far."""
        self.kept_back: set[str] = set()
        """The hashes of the files that may not go, in archives too, since one may have been installed."""

    def stand_in(self, name: str, data: bytes) -> StandIn | None:
        """None if the file may go as it is."""
        if decode(data) in self._handed_out:
            return None
        if shape := self._withheld(name, data):
            self.kept_back.add(digest_bytes(data))
            return StandIn(withheld_notice(shape), "holds predictions")
        inside, binaries = set[str](), {digest_bytes(data)}
        try:
            for inner, content in files_inside(name, data):
                inside |= self._kinds_in(inner, content)
                if as_text(content) is None:
                    binaries.add(digest_bytes(content))
        except Unsearchable as fault:
            self.kept_back |= binaries
            return StandIn(_BINARY, f"is an archive that cannot be searched, since {fault}")
        if not (kinds := inside | self._kinds_in(name, data)):
            return None
        self.kept_back |= binaries
        why = f"holds {' and '.join(_KINDS[kind] for kind in sorted(kinds))}"
        if inside or (text := as_text(data)) is None or _is_pdf(data):
            return StandIn(_BINARY, why)
        by_parts = self._by_parts(name, data)
        blanked = by_parts(name, data, []) if by_parts else _blank(text, self._spans(name, text))
        return StandIn(blanked, f"{why}, so it goes with that blanked")

    def _withheld(self, name: str, data: bytes) -> str:
        return self._predictions.withheld(name, data) if self._predictions and not is_agent_log(data) else ""

    def _kinds_in(self, name: str, data: bytes) -> set[str]:
        if (text := decode(data)) in self._handed_out:
            return set()
        if self._withheld(name, data):
            spans = [Span(0, len(text), "predictions")]
        elif _is_pdf(data):
            pages = [*found.pages, found.rest] if (found := pdf_text(data)) else []
            spans = [*self._in_binary(name, text), *self._in_document("\n".join(pages))]
        elif _OFFICE_PART.fullmatch(name):
            spans = find_credentials(text) + self._in_document(as_read(_OFFICE_BREAK.sub("\n", text)))
        elif as_text(data) is None:
            spans = self._in_binary(name, text)
        elif by_parts := self._by_parts(name, data):
            spans = []
            by_parts(name, data, spans)
        else:
            spans = self._spans(name, text)
        if spans:
            self.kept_back.add(digest_bytes(data))
        return {span.kind for span in spans}

    def _in_binary(self, name: str, text: str) -> list[Span]:
        """No page shows its bytes, so what they would be once escaped does not matter."""
        hidden = [Span(0, len(text), "hidden")] if self._seal.holds(text) else []
        return [*self._secrets(name, text), *find_packed_credentials(text), *hidden]

    def _in_document(self, text: str) -> list[Span]:
        def surely(typed: str) -> list[Span]:
            """With its lines joined, an empty `API_KEY=` would seem to have a value."""
            return [*find_credentials(typed), *self._known(typed), *self._seal.find(typed)]

        spans = [*self._spans("", text), *typeset_spans(surely, text[:_MOST_TYPESET])]
        return [*filter(keeps_document_back, spans)]

    def _secrets(self, name: str, text: str) -> list[Span]:
        spans = [*find_secrets(text, name), *self._known(text)]
        self.secrets.update(text[span.start : span.end] for span in spans)
        return spans

    def _spans(self, name: str, text: str) -> list[Span]:
        found = through_highlighting(lambda text: [*self._secrets(name, text), *self._seal.find(text)], text)
        return [*found, *(self._predictions.find(text) if self._predictions else ())]

    def _by_parts(self, name: str, data: bytes) -> Callable[[str, bytes, list[Span]], str] | None:
        """JSON splits and escapes the texts that masks point into, so each is blanked by itself."""
        return self._log if is_agent_log(data) else self._notebook if read_cells(name, data) else None

    def _log(self, name: str, data: bytes, spans: list[Span]) -> str:
        known = extension("agent_log_report").secrets_in_log(data)

        def in_text(text: str) -> str:
            spans.extend(own := [*self._spans(name, text), *through_highlighting(known, text)])
            return _blank(text, own)

        @functools.lru_cache(maxsize=1000)  # Keys and folders come again on every line.
        def in_string(literal: str) -> str:
            try:
                text = json.loads(literal)
            except ValueError:  # The log is cut off here.
                return in_text(literal)
            shown = in_json(text) if text.startswith('{"') else in_text(text)  # Such as a tool's arguments.
            return literal if shown == text else json.dumps(shown)

        def in_json(text: str) -> str:
            text = _JSON_STRING.sub(lambda literal: in_string(literal[0]), text)
            by_key = (each for each in self._secrets(name, text) if "\\" not in text[each.start : each.end])
            spans.extend(own := [*by_key, *self._seal.find(text)])
            return _blank(text, own)

        return in_json(decode(data))

    def _notebook(self, name: str, data: bytes, spans: list[Span]) -> str:
        def blanked(text: str) -> str:
            spans.extend(own := self._spans(name, text))
            return _blank(text, own)

        def in_fields(fields: dict[str, Any]) -> dict[str, Any]:
            for key, value in fields.items():
                if key.endswith("json"):  # A table or a chart for a script to draw, which no view shows.
                    fields[key] = value if blanked(text := json.dumps(value)) == text else {}
                elif key == "traceback":
                    fields[key] = [blanked(str(line)) for line in value or ()]
                elif isinstance(value, str | list) and not re.fullmatch(r"image/(?!svg).*", key):
                    with contextlib.suppress(TypeError):  # It is a list of cells or of outputs.
                        text = "".join(value)
                        fields[key] = value if (shown := blanked(text)) == text else shown
            return fields

        return json.dumps(json.loads(decode(data), object_hook=in_fields), indent=1, ensure_ascii=False)


def without_predictions(cohort: Cohort, files: Tree) -> Tree:
    """The files that a reviewer's commands run on. With hidden labels, they are those of a copy."""
    if not (cohort.has_sealed and cohort.sealed.materials.predictions):
        return files
    blanker = Blanker(cohort, files)
    stand_ins = {name: blanker.stand_in(name, data) for name, data in files.items()}
    return files | {name: to_bytes(each.text) for name, each in stand_ins.items() if each}


def _is_pdf(data: bytes) -> bool:
    return data.startswith(b"%PDF")


def _blank(text: str, spans: Iterable[Span]) -> str:
    """Letters of x in each span's place. What views leave out stays: colours, and a table's markup."""
    pieces, position = [], 0
    for start, end, kind in sorted(spans):
        if end > position:
            start = max(start, position)
            secret = text[start:end]
            if kind == "predictions":
                secret = TOKEN.sub(lambda token: "x" * len(token[0]) if token["word"] else token[0], secret)
            else:
                secret = re.sub(rf"({COLOURS.pattern})|[^\r\n]", lambda each: each[1] or "x", secret)
            pieces += [text[position:start], secret]
            position = end
    return "".join([*pieces, text[position:]])
