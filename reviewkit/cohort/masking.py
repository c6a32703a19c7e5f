"""Finding, at grading time, what no view may show; and showing a submission without it."""

import fnmatch
import itertools
import keyword
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from reviewkit.cohort.candidates import Person
from reviewkit.cohort.results import FileMask
from reviewkit.files import Tree, as_text, decode, to_bytes
from reviewkit.graders.findings import Lead
from reviewkit.leaks import HiddenValues, Needles, Span, find_credentials, mask
from reviewkit.packet.manifest import LeadRule
from reviewkit.packet.packet import Packet

SHOWN = 200_000
"""Characters of one file that views show, and that are searched for names and leads."""

_MOST_LEADS = 40
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.[^\W\d_]{2,24}")
_WORD = re.compile(r"[^\W\d_]+")
# Folders are often named for what is in them, and masking such a word would garble the code.
_COMMON = (
    "await case catch const default export function let new switch this throw var json main test "
    "solution submission final code src lib app index data result value error text name file path"
)
_CODE_WORDS = {*keyword.kwlist, *_COMMON.split()}


def _spellings(name: str) -> set[str]:
    """As given, with decomposed accents, and without accents."""
    decomposed = unicodedata.normalize("NFD", name)
    return {name, decomposed, "".join(each for each in decomposed if not unicodedata.combining(each))}


def is_unspaced(word: str) -> bool:
    """Scripts without spaces give a name no edges, and write a whole name as one word."""
    return word >= "\u2e80"


class Masker:
    """Knows a cohort's hidden values and its people. One serves every candidate."""

    def __init__(self, seal: HiddenValues, people: Mapping[str, Person], packet: Packet) -> None:
        self._seal, self._people = seal, people
        self._emails = {person.email.casefold() for person in people.values()}
        files = [*packet.public_files.values(), *packet.sealed_files.values()]
        self._words = {word for data in files for word in _WORD.findall(decode(data))} | _CODE_WORDS
        self._whole_names = Needles(
            spelling.lower()
            for person in people.values()
            for words in [_WORD.findall(person.name)]
            for letters in ["".join(words)]
            if (len(letters) > 1 if is_unspaced(letters) else len(words) > 1 and len(letters) > 3)
            and not self._words.issuperset(words)
            for ordered in (words, words[::-1])
            for joint in (" ", "-", "_", ".", ", ", "")
            for spelling in _spellings(joint.join(ordered))
        )

    def spans(self, text: str, candidate: str) -> list[Span]:
        """Hidden values, credentials, emails, anyone's whole name, and each part of this candidate's."""
        spans = [*self._seal.find(text), *find_credentials(text)]
        spans += [Span(*match.span(), "email") for match in _EMAIL.finditer(text)] if "@" in text else []
        spans += self._named_in(text)
        if pattern := self._own_name(candidate):
            spans += [Span(*match.span(), "name") for match in pattern.finditer(text) if self._is_name(match)]
        return sorted(spans)

    def without_people(self, text: str) -> str:
        """A reviewer's words, less whole names and emails. A lone word is theirs to have written."""
        emails = (match for match in _EMAIL.finditer(text) if match[0].casefold() in self._emails)
        return mask(text, [*self._named_in(text), *(Span(*match.span(), "email") for match in emails)])

    def _named_in(self, text: str) -> Iterator[Span]:
        lowered = text.replace("İ", "i").lower()  # The one letter that grows when lowered.
        for start, name in self._whole_names.find(lowered):
            end = start + len(name)
            # "an ton" must not be found in "canton", but "AnTon" is in "byAnTon".
            starts_word = start == 0 or not (text[start - 1].isalpha() and text[start].islower())
            if starts_word and not text[end : end + 1].islower():
                yield Span(start, end, "name")

    def _is_name(self, match: re.Match[str]) -> bool:
        """Not a word of the packet, a call such as max(...), or a short word unless it is capitalised."""
        word = match[0]
        is_call = word.islower() and match.string.startswith("(", match.end())
        return not (
            word in self._words or is_call or (len(word) < 3 and word.isascii() and not word.istitle())
        )

    def _own_name(self, candidate: str) -> re.Pattern[str] | None:
        if (person := self._people.get(candidate)) is None:
            return None
        words = _WORD.findall(person.name)
        # A folder named for what is in it, such as leaks-the-prompt, has no name to hide.
        if not person.email and person.name.islower() and self._words.issuperset(words):
            return None
        words += [person.name, person.email.partition("@")[0]]
        parts = {each for word in words for each in _spellings(word) if len(word) > 1}
        edged = (
            re.escape(part) if is_unspaced(part) else rf"(?<![^\W\d_]){re.escape(part)}(?![^\W\d_])"
            for part in sorted(parts, key=len, reverse=True)
        )
        return re.compile("|".join(edged), re.IGNORECASE) if parts else None

    def masked(self, text: str, candidate: str, longest: int = 20_000) -> str:
        """The start of a text about one candidate, fit to show."""
        shown = masked_start(text, lambda start: self.spans(start, candidate), longest)
        # A mask can complete a hidden value.
        return mask(shown, self._seal.find(shown)) if shown != text else shown

    def file_masks(self, files: Tree, candidate: str, kept: Sequence[FileMask] = ()) -> list[FileMask]:
        """`kept` are earlier masks of the same files, which know where a forgotten person's name lies."""
        masks = []
        for (name, data), earlier in itertools.zip_longest(files.items(), kept):
            spans = self.spans((as_text(data) or "")[: SHOWN + 20_000], candidate)
            shown = sorted(
                {*(span for span in spans if span.start < SHOWN), *(earlier.spans if earlier else ())}
            )
            shown_name = self.masked(earlier.name if earlier else name, candidate)
            masks.append(FileMask(name=shown_name, spans=tuple(shown)))
        return masks


def masked_start(text: str, find_spans: Callable[[str], Sequence[Span]], longest: int) -> str:
    """Masked first and cut afterwards, so that no cut leaves half a secret unrecognised."""
    start = to_bytes(text[: 2 * longest]).decode()
    shown = _cut_and_mask(start, find_spans(start), longest)
    return shown if len(start) <= longest else f"{shown}\n[{len(text) - longest} more characters]"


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


def masked_files(files: Tree, masks: Sequence[FileMask], handout: Tree) -> list[SourceFile]:
    shown = []
    for (name, data), its in zip(files.items(), masks, strict=True):
        text, original = as_text(data), as_text(handout[name]) if name in handout else None
        changed = data != handout.get(name) and (text is None or text != original)
        masked = None if text is None else _cut_and_mask(text, its.spans, SHOWN)
        shown.append(SourceFile(its.name, masked, len(data), len(text or "") > SHOWN, original, changed))
    return shown


def find_leads(
    files: Tree, masks: Sequence[FileMask], handout: Tree, rules: Sequence[LeadRule]
) -> list[Lead]:
    """Lines that a reviewer should see. Whatever we handed out is not the candidate's doing."""
    ours = {line for data in handout.values() for line in decode(data).split("\n")}

    def leads() -> Iterator[Lead]:
        for (name, data), its in zip(files.items(), masks, strict=True):
            text = (as_text(data) or "")[:SHOWN]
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
