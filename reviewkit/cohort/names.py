"""Finding people's names in text, without mistaking the words of the task for them."""

import contextlib
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from reviewkit.cohort.candidates import Person
from reviewkit.files import decode
from reviewkit.leaks import Needles, Span
from reviewkit.packet.packet import Packet

_WORD = re.compile(r"[^\W\d_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_JOINT = r"(?:[-_.,']|[^\w!-~]){0,2}"

# Masking one of these would garble the code.
_CODE_WORDS = (
    "await case catch const default export function let new switch this throw var json main test "
    "solution submission final code src lib app index data result value error text name file path"
)
# People put these in a folder's name, beside their own.
_FOLDER_WORDS = "take home takehome assignment assessment challenge coding exercise task solution submission"


_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257")
_CODE_PAGES_OF_PAIRS = ("cp932", "cp949", "gb18030", "big5", "utf-8")

_USER = r"[^\W\d][\w.@-]{0,63}(?<!\.)"
_HOME_FOLDER = re.compile(
    rf"(?:(?<![\w.}})/-])|(?<=\\[nrt])|(?<=file://)|(?<=/c)|(?<=/var)|(?<=-[IL]))\\?/(?:home|Users)\\?/({_USER})"
    rf"|\b(?i:[a-z](?::|%3A)[\\/]+Users)[\\/]+({_USER}(?: {_USER}){{0,2}}(?=[\\/])|{_USER})"
    r"|(?:(?<![\w-])|(?<=[A-Z]-)|(?<=-mnt-c))-(?:home|Users)-([^\W\d]\w*)"
    rf"|/pytest-of-({_USER})|\A(?:home|Users)/({_USER})/(?=(?:Desktop|Documents|Downloads)/)"
)
_NOBODYS_HOMES = {
    "app",
    "appuser",
    "jovyan",
    "linuxbrew",
    "node",
    "public",
    "runner",
    "shared",
    "ubuntu",
    "user",
}


def find_users(text: str) -> list[Span]:
    """Where the path of a home folder names its owner, even with dashes for slashes."""
    found = _HOME_FOLDER.finditer(text) if "home" in text or "sers" in text or "-of-" in text else ()
    places = (match.span(match.lastindex or 0) for match in found)
    return [
        Span(start, end, "name") for start, end in places if text[start:end].lower() not in _NOBODYS_HOMES
    ]


def _readings(name: str) -> set[str]:
    """As given, and as it would be if its roster was read in the wrong code page."""
    readings = {name}
    if name.isascii():
        return readings
    for read_as, saved_as in itertools.product(_CODE_PAGES, _CODE_PAGES + _CODE_PAGES_OF_PAIRS):
        with contextlib.suppress(UnicodeError):
            readings.add(name.encode(read_as).decode(saved_as))
    return readings


def _spellings(name: str) -> set[str]:
    """As given, with decomposed accents, without accents, and as a file that is not UTF-8 shows them."""
    decomposed = unicodedata.normalize("NFD", name)
    plain = "".join(each for each in decomposed if not unicodedata.combining(each))
    unread = re.sub(r"[^ -~]", "\ufffd", name)
    return {name, decomposed, plain, *([unread] if 2 * unread.count("\ufffd") < len(name) else [])}


def _lowered(text: str) -> str:
    return text.replace("İ", "i").lower()  # That is the one letter that grows when lowered.


def _is_unspaced(word: str) -> bool:
    """Scripts without spaces give a name no edges, and write a whole name as one word."""
    return word >= "\u2e80"


def _alone(word: str) -> str:
    return re.escape(word) if _is_unspaced(word) else rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])"


def _stem(word: str) -> str:
    return word.casefold().removesuffix("s")


def _stems(words: Iterable[str]) -> set[str]:
    return {_stem(part) for word in words for part in (word, *_HUMP.split(word))}


class Vocabulary:
    """The words of a packet."""

    def __init__(self, packet: Packet) -> None:
        files, manifest = [*packet.public_files.values(), *packet.sealed_files.values()], packet.manifest
        self.words = {word for data in files for word in _WORD.findall(decode(data))}
        self.words |= {*keyword.kwlist, *_CODE_WORDS.split()}
        self._stems = _stems(self.words)
        titles = [manifest.name, manifest.title, manifest.entry.file, manifest.entry.function or ""]
        self._title_stems = _stems(_WORD.findall(" ".join([*titles, _FOLDER_WORDS])))

    def name_words(self, person: Person) -> list[str]:
        """The words of a name. One taken from a folder loses those that name the task, at either end."""
        words: list[str] = _WORD.findall(person.name)
        if person.email or len(words) <= 2:
            return words
        words = [word for word in words if _stem(word) not in self._title_stems] or words
        if " " in person.name:
            return words
        leading, trailing = (
            len([*itertools.takewhile(lambda word: _stem(word) in self._stems, ordered)])
            for ordered in (words, words[::-1])
        )
        return (
            words[: max(2, len(words) - trailing)]
            if trailing >= leading
            else words[min(leading, len(words) - 2) :]
        )


class Names:
    """The names of some people."""

    def __init__(self, people: Mapping[str, Person], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._people = {
            candidate: [person.replace(name=name) for name in _readings(person.name)]
            for candidate, person in people.items()
        }
        everyone = itertools.chain(*self._people.values())
        self._patterns: dict[str, set[str]] = {}
        for words in (words for person in everyone for words in self._whole_forms(person)):
            for spelling in (*_spellings(" ".join(words)), *_spellings(" ".join(words[::-1]))):
                lowered = _lowered(spelling)
                pattern = _JOINT.join(map(re.escape, lowered.split(" ")))
                self._patterns.setdefault("".join(_WORD.findall(lowered)), set()).add(pattern)
        self._letters = Needles(self._patterns)

    def _whole_forms(self, person: Person) -> Iterator[list[str]]:
        """A whole name has two words or more, not all of them the packet's, or is in an unspaced script."""
        for words in (_WORD.findall(person.name), self._vocabulary.name_words(person)):
            letters = "".join(words)
            enough = len(letters) > 1 if _is_unspaced(letters) else len(words) > 1 and len(letters) > 3
            if enough and not self._vocabulary.words.issuperset(words):
                yield words

    def whole(self, text: str) -> list[Span]:
        """Where anyone's whole name is: in either order, in any case, and however its words are joined."""
        if not self._patterns:
            return []
        lowered = _lowered(text)
        # One quick pass over the letters alone says which of thousands of names are worth looking for.
        present = {letters for _, letters in self._letters.find("".join(_WORD.findall(lowered)))}
        patterns = (pattern for letters in present for pattern in self._patterns[letters])
        spans = set()
        for start, end in (match.span() for each in patterns for match in re.finditer(each, lowered)):
            # "an ton" must not be found in "canton", but "AnTon" is in "byAnTon".
            starts_word = start == 0 or not (text[start - 1].isalpha() and text[start].islower())
            if starts_word and not text[end : end + 1].islower():
                spans.add(Span(start, end, "name"))
        return sorted(spans)

    def parts(self, text: str, candidate: str) -> list[Span]:
        """Where any one word of this candidate's name is."""
        return [span for person in self._people.get(candidate, ()) for span in self._parts(text, person)]

    def _parts(self, text: str, person: Person) -> list[Span]:
        words, known = self._vocabulary.name_words(person), self._vocabulary.words
        # A folder named for what is in it, such as leaks-the-prompt, has no name to hide.
        if not person.email and person.name.islower() and known.issuperset(words):
            return []
        # In a folder's name, a third word is as likely to be about the work as to be a surname.
        doubtful = set() if person.email or " " in person.name else {word.lower() for word in words[2:]}
        given = [*words, person.name, person.email.partition("@")[0]]
        parts = sorted({each for word in given for each in _spellings(word) if len(word) > 1}, key=len)

        def is_name(match: re.Match[str]) -> bool:
            word = match[0]
            is_call = word.islower() and text.startswith("(", match.end())
            needs_capital = (len(word) < 3 and word.isascii()) or word.lower() in doubtful
            return not (word in known or is_call or (needs_capital and not word.istitle()))

        found = re.finditer("|".join(map(_alone, parts[::-1])), text, re.IGNORECASE) if parts else ()
        return [Span(*match.span(), "name") for match in found if is_name(match)]
