"""Where a server listens, and the address by which people reach it."""

import contextlib
import ipaddress
import re
import socket
import zlib
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from reviewkit.errors import InputError, log

LOOPBACK = "127.0.0.1"
_USUAL_PORTS = range(20_000, 32_000)  # Below those that systems hand out by themselves.
# The browser itself refuses any other origin, whatever a notebook or an extension asks for.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"


@dataclass(frozen=True)
class Address:
    port: int
    """On loopback."""
    origin: str
    """The scheme, host and port, as a browser sends them."""
    prefix: str
    """The path that every page is under, with a slash at each end."""

    @classmethod
    def choose(cls, purpose: str, port: int | None, public_url: str | None) -> "Address":
        """One `purpose` gets the same port each time, since links and the browser's drafts depend on it."""
        origin, prefix = _split_public(public_url) if public_url is not None else ("", "/")
        chosen = _usual_port(purpose) if port is None else _free_port(port)
        return cls(chosen, origin or f"http://{LOOPBACK}:{chosen}", prefix)

    @property
    def public(self) -> str:
        return self.origin + self.prefix

    @property
    def local(self) -> str:
        return f"http://{LOOPBACK}:{self.port}{self.prefix}"

    @property
    def cookie_options(self) -> dict[str, Any]:
        # The server cannot tell by itself that a proxy speaks TLS for it.
        return {"samesite": "Lax"} | ({"secure": True} if self.origin.startswith("https:") else {})

    @property
    def tornado_settings(self) -> dict[str, Any]:
        """Answer under the public name as well as on loopback, and under no other."""
        host = urlsplit(self.origin).hostname or ""
        return {
            "headers": {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin"},
            "allow_origin": self.origin,
            "local_hostnames": ["localhost", host],
            # Jupyter's list takes only names, so a proxy that is known by its IP address needs the check off.
            "allow_remote_access": _is_outside_ip(host),
        }


def _split_public(url: str) -> tuple[str, str]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        # Jupyter puts the prefix into regular expressions as it is.
        is_plain = re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", parts.path, re.ASCII)
        extras = parts.query or parts.fragment or "@" in parts.netloc or " " in parts.netloc
        if parts.scheme in ("http", "https") and parts.hostname and is_plain and not extras:
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname.encode("idna").decode()
            is_default = parts.port in (None, 443 if parts.scheme == "https" else 80)
            origin = f"{parts.scheme}://{host}{'' if is_default else f':{parts.port}'}"
            return origin, parts.path.removesuffix("/") + "/"
    raise InputError(
        f"{url!r} cannot be the public address.",
        "Write it like https://hiring.example.org/spring/, with only letters, digits and -._~ in the path.",
    )


def _is_outside_ip(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _usual_port(purpose: str) -> int:
    usual = _USUAL_PORTS[zlib.crc32(purpose.encode()) % len(_USUAL_PORTS)]
    try:
        return _free_port(usual)
    except InputError:
        log.warning("The usual port, %s, is in use, so the address is another this time.", usual)
        return _free_port(0)


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        cause = f"Port {wanted} is in use, or is not allowed."
        raise InputError(cause, "Choose another with --port, or leave it out.") from None
