"""The pictures and downloads of a view: inside it, or in files beside its page."""

import base64
import re
import secrets

from markupsafe import Markup

from reviewkit.files import Tree
from reviewkit.leaks import Seal, find_credentials
from reviewkit.pins import digest_bytes

PICTURES = {
    **{f".{kind}": f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
}

_MOST_IN_A_VIEW = 20_000_000
_MOST_WITH_FILES = 100_000_000
_PICTURES_IN_A_PAGE = 1_000_000
_DOWNLOADS_IN_A_PAGE = 4_000_000
_ASCII_AS_A = bytes.maketrans(bytes(range(32, 127)), b"a" * 95)
_RUN = re.compile(b"a" * 12 + b"+")


class Embedder:
    """One allowance for all that a view embeds. With a `folder`, large parts go into `files`."""

    def __init__(self, hidden: Seal, folder: str | None = None) -> None:
        self.files: Tree = {}
        self._hidden, self._folder = hidden, folder
        self._room = _MOST_WITH_FILES if folder else _MOST_IN_A_VIEW
        self._room_in_page = {"picture": _PICTURES_IN_A_PAGE, "download": _DOWNLOADS_IN_A_PAGE}
        self._token, self._addresses = secrets.token_hex(8), list[str]()

    def add(self, data: bytes, suffix: str) -> str | None:
        """What stands for its address until `fill`. None if it is too large, or plainly holds a secret."""
        if len(data) > self._room:
            return None
        self._room -= len(data)
        if self._holds_a_secret(data) or not (address := self._address(data, suffix)):
            return None
        self._addresses.append(address)
        return f"{self._token}{len(self._addresses) - 1}{self._token}"

    def fill(self, markup: str) -> Markup:
        """Put the addresses in. They come last, so that no search of the markup has to read them."""
        pieces = str(markup).split(self._token)
        pieces[1::2] = [self._addresses[int(place)] for place in pieces[1::2]]
        return Markup("".join(pieces))

    def _holds_a_secret(self, data: bytes) -> bool:
        # A credential is a run of ASCII. Compressed data has few, so only those get the slower search.
        runs = b"\n".join(data[slice(*run.span())] for run in _RUN.finditer(data.translate(_ASCII_AS_A)))
        return self._hidden.holds(data.decode(errors="replace")) or bool(find_credentials(runs.decode()))

    def _address(self, data: bytes, suffix: str) -> str | None:
        kind = "picture" if suffix in PICTURES else "download"
        # An SVG file that is opened by itself can run a script.
        folder = None if suffix == ".svg" else self._folder
        if folder is None or len(data) <= self._room_in_page[kind]:
            self._room_in_page[kind] -= len(data)
            media_type = PICTURES.get(suffix, "application/octet-stream")
            url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
            # Base64 can spell a hidden value, such as a run of one letter.
            if not self._hidden.holds(url):
                return url
        if folder is None:
            return None
        self.files[name := digest_bytes(data)[:16] + suffix] = data
        return f"{folder}/{name}"
