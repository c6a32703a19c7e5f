"""Finding what no view may show, and showing a submission without it."""

import fnmatch
import itertools
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reviewkit.cohort.candidates import Person
from reviewkit.cohort.names import Names, Vocabulary, find_users
from reviewkit.cohort.results import FileMask
from reviewkit.extensions import extension
from reviewkit.files import Tree, as_text, decode
from reviewkit.graders.findings import Lead
from reviewkit.leaks import Finder, Needles, Redactor, Seal, Span, SpanKind, find_secrets, mask
from reviewkit.notebooks import read_cells
from reviewkit.packet.hidden_predictions import HiddenPredictions
from reviewkit.packet.manifest import LeadRule

SHOWN = 200_000
"""Characters of one file that views show, and that are searched for names and leads."""

_MOST_LEADS = 40
_SHORTEST_PREDICTIONS = 100
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.[^\W\d_]{2,24}")


def shown_text(name: str, data: bytes, as_cells: bool = True) -> str | None:
    """The text that views show of a file, and that masks point into. None for a binary file."""
    if as_cells and is_agent_log(data):
        return str(extension("agent_log_text")(data))
    cells = read_cells(name, data) if as_cells else None
    return cells.text if cells else as_text(data)


def is_agent_log(data: bytes) -> bool:
    """Such a file is never shown as source, but as steps, in a section of its own."""
    return bool(extension("agent_log_files").is_log(data))


def keeps_document_back(span: Span) -> bool:
    """A PDF or a Word file cannot be blanked, so reviewers get the file itself whole or not at all."""
    if span.kind == "predictions":  # A write-up's own small table of figures can look like a few.
        return span.end - span.start > _SHORTEST_PREDICTIONS
    return span.kind in ("hidden", "credential")


def find_emails(text: str, among: Container[str] | None = None) -> list[Span]:
    """Where any address is, or with `among`, one of those, which are in lower case."""
    found = _EMAIL.finditer(text) if "@" in text else ()
    return [Span(*each.span(), "email") for each in found if among is None or each[0].casefold() in among]


class Masker:
    """Knows a cohort's hidden values and its people. One serves every candidate."""

    def __init__(
        self,
        seal: Seal,
        people: Mapping[str, Person],
        vocabulary: Vocabulary,
        predictions: HiddenPredictions | None = None,
    ) -> None:
        self._seal, self._names, self._predictions = seal, Names(people, vocabulary), predictions
        self._emails = {person.email.casefold() for person in people.values()}

    def redactor(self, candidate: str | None, *also: Finder) -> Redactor:
        """The panel's. In anyone's words but a candidate's own, one word is left, since it may be no name."""
        if candidate is None:
            return Redactor(self._seal, self._names.whole, lambda text: find_emails(text, self._emails))
        own: list[Finder] = [find_emails, find_users, lambda text: self._names.parts(text, candidate), *also]
        own += [self._predictions.find] if self._predictions else []
        return Redactor(self._seal, self._names.whole, *own)

    def file_masks(
        self, files: Tree, redactor: Redactor, handout: Tree, kept: Sequence[FileMask] = ()
    ) -> list[FileMask]:
        """`kept` are earlier masks of the same files, which know where a forgotten person's name lies."""
        masks, ours = [], {*map(decode, handout.values())} if self._predictions else ()
        for (name, data), earlier in itertools.zip_longest(files.items(), kept):
            shown_name = redactor.redact(earlier.name if earlier else name)
            is_ours, is_log = bool(ours) and decode(data) in ours, is_agent_log(data)
            predictions = None if is_ours or is_log else self._predictions
            if predictions and (shape := predictions.withheld(name, data)):
                masks.append(FileMask(name=shown_name, withheld=shape))
                continue
            has_parts = is_log or read_cells(name, data) is not None
            as_cells = earlier.as_cells if earlier and earlier.spans else has_parts
            text = shown_text(name, data, as_cells) or ""
            if is_log and as_cells:  # Its steps are masked by `masked_in`, which needs each word once.
                found = [*{text[span.start : span.end]: span for span in redactor.spans(text)}.values()]
            else:
                found = [span for span in redactor.spans(text[: SHOWN + 20_000], name) if span.start < SHOWN]
            spans = {span for span in found if not (is_ours and span.kind == "predictions")}
            spans.update(earlier.spans if earlier else ())
            masks.append(
                FileMask(
                    name=shown_name,
                    spans=tuple(sorted(spans)),
                    as_cells=as_cells,
                    has_predictions=any(span.kind == "predictions" for span in spans),
                )
            )
        return masks


def secrets_in(files: Tree) -> Finder:
    """Finds the secrets of some files again where nothing names them, as when a program prints one."""
    return secrets_among((name, (as_text(data) or "")[:SHOWN]) for name, data in files.items())


def secrets_among(texts: Iterable[tuple[str, str]]) -> Finder:
    """The same, for texts that each come after the name of their file."""
    return _again((text, span) for name, text in texts for span in find_secrets(text, name))


def masked_in(files: Tree, masks: Sequence[FileMask]) -> Finder:
    """Finds what is masked in a candidate's files, for a copy that has neither the names nor the cases."""
    masked = ((file, its) for file, its in zip(files.items(), masks, strict=False) if its.spans)
    texts = ((shown_text(*file, its.as_cells) or "", its.spans) for file, its in masked)
    find = _again((text, span) for text, spans in texts for span in spans)
    return lambda text: [*find(text), *find_users(text)]


def _again(found: Iterable[tuple[str, Span]]) -> Finder:
    kinds: dict[str, SpanKind] = {}
    for text, (start, end, kind) in found:
        # A password such as "postgres" is a plain word anywhere else.
        if kind != "credential" or not re.fullmatch(r"[A-Za-z]{0,11}|.{0,5}", text[start:end]):
            kinds[text[start:end]] = kind
    needles = Needles(kinds)
    return lambda text: [Span(at, at + len(word), kinds[word]) for at, word in needles.find(text)]


def _cut_and_mask(text: str, spans: Sequence[Span], longest: int) -> str:
    return mask(text[:longest], (span for span in spans if span.start < longest))


@dataclass(frozen=True)
class SourceFile:
    """A submitted file, fit to show."""

    name: str
    text: str | None
    """None for a binary file."""
    size: int
    cut: bool
    original: str | None
    """The hand-out's file of this name."""
    changed: bool
    """Whether it differs from the hand-out's."""
    data: bytes = field(default=b"", repr=False)
    """As it was sent, and not masked: for pictures and documents."""
    as_cells: bool = False
    """Whether `text` is a notebook's cells, and not its JSON."""
    is_log: bool = False
    """Whether it is a coding agent's log. It then has no `text`."""
    withheld: str = ""
    """The shape of a file of predictions. Its `text` then says so, and its `data` is empty."""


def withheld_notice(shape: str) -> str:
    return f"This file has {shape}. It is not shown, since good predictions are the hidden labels."


def masked_files(files: Tree, masks: Sequence[FileMask], handout: Tree) -> list[SourceFile]:
    shown = []
    for (name, data), its in zip(files.items(), masks, strict=True):
        if is_agent_log(data):
            changed = data != handout.get(name)
            shown.append(SourceFile(its.name, None, len(data), False, None, changed, is_log=True))
            continue
        if shape := its.withheld:
            notice = withheld_notice(shape)
            shown.append(SourceFile(its.name, notice, len(data), False, None, True, withheld=shape))
            continue
        text = shown_text(name, data, its.as_cells)
        original = shown_text(name, handout[name], its.as_cells) if name in handout else None
        changed = data != handout.get(name) and (text is None or text != original)
        masked = None if text is None else _cut_and_mask(text, its.spans, SHOWN)
        cut = len(text or "") > SHOWN
        shown.append(SourceFile(its.name, masked, len(data), cut, original, changed, data, its.as_cells))
    return shown


def find_leads(
    files: Tree, masks: Sequence[FileMask], handout: Tree, rules: Sequence[LeadRule]
) -> list[Lead]:
    """Lines that a reviewer should see. Whatever we handed out is not the candidate's doing."""
    ours = {line for file in handout.items() for line in (shown_text(*file) or "").split("\n")}

    def leads() -> Iterator[Lead]:
        yield from extension("agent_log_leads")(files, masks, handout)
        for (name, data), its in zip(files.items(), masks, strict=True):
            if is_agent_log(data):
                continue
            text = "" if its.withheld else (shown_text(name, data, its.as_cells) or "")[:SHOWN]
            messages = {
                "hidden": "This matches a hidden case, and is masked.",
                "credential": "A credential, masked here.",
            }
            for span in [span for span in its.spans if span.kind in messages][:_MOST_LEADS]:
                yield Lead(
                    message=messages[span.kind], file=its.name, line=text.count("\n", 0, span.start) + 1
                )
            if "[hidden]" in its.name:
                yield Lead(
                    message="This file's name matches a hidden case, and is masked.", file=its.name, line=1
                )
            for rule in (rule for rule in rules if fnmatch.fnmatch(name, rule.files)):
                for number, line in enumerate(text.split("\n"), start=1):
                    if line not in ours and re.search(rule.pattern, line[:5000]):
                        yield Lead(message=rule.message, file=its.name, line=number)

    return list(dict.fromkeys(leads()))[:_MOST_LEADS]
