"""Pinning files and URLs."""

import contextlib
import hashlib
import math
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from reviewkit import Endpoint, EndpointError, InputError, ModelClient, PinError, Reply, hosted
from reviewkit.hosted import fetch, pin

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def host():
    with contextlib.ExitStack() as stack:

        def start(script):
            endpoint = Endpoint(script)
            endpoint.reservation.listen()
            stack.callback(endpoint.serve(endpoint.reservation))
            return endpoint

        yield start


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_a_file_and_a_url_are_hashed_as_exact_bytes(tmp_path, host):
    data = BOM + "{ é }\r\n".encode()
    (tmp_path / "a").write_bytes(data)
    url = host(Reply(data)).url + "/a?version=2"
    assert pin(tmp_path / "a", sha256(data).upper()).size == len(data)
    assert fetch(url) == (hosted.Pin(source=url, sha256=sha256(data), size=len(data)), data)


def test_nothing_is_answered_from_a_cache(host):
    bodies = iter([b"one", b"two"])
    server = host(lambda request: Reply(next(bodies), headers={"cache-control": "max-age=999"}))
    first = pin(server.url)
    with pytest.raises(PinError, match=sha256(b"two")) as caught:
        pin(server.url, first.sha256)
    assert "only by" not in str(caught.value)
    assert server.requests[0].header("cache-control") == "no-cache"


@pytest.mark.parametrize(
    ("pinned", "found", "difference"),
    [
        (b"a\nb", b"a\nb\n", "an added final newline"),
        (b"a\nb\n", b"a\nb", "a missing final newline"),
        (b"a\r\nb", b"a\r\nb\r\n", "an added final newline"),
        (b"a\nb\n", b"a\r\nb\r\n", "CRLF in place of LF"),
        (b"a\r\nb\r\n", b"a\nb\n", "LF in place of CRLF"),
        (b"a", BOM + b"a", "an added BOM"),
        (BOM + b"a", b"a", "a missing BOM"),
        (b"a\nb", BOM + b"a\r\nb\r\n", "an added BOM and CRLF in place of LF and an added final newline"),
    ],
)
def test_a_near_miss_is_named(tmp_path, pinned, found, difference):
    (tmp_path / "a").write_bytes(found)
    with pytest.raises(PinError, match=f"only by {difference}\\."):
        pin(tmp_path / "a", sha256(pinned))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(status=404), "status 404"),
        (Reply(b"part", status=206), "status 206"),
        (Reply(b"x" * 101), "more than 100 bytes"),
        (Reply(status=302, headers={"location": "/"}), "no whole reply"),
        (Reply(delay=math.inf), "timed out"),
    ],
)
def test_a_bad_host_fails_closed(host, monkeypatch, reply, cause):
    monkeypatch.setattr(hosted, "_FETCH_SECONDS", 0.3 if reply.delay else 30)
    with pytest.raises(PinError, match=cause):
        fetch(host(reply).url, most_bytes=100)


def test_dripping_headers_do_not_outlast_the_deadline(monkeypatch):
    monkeypatch.setattr(hosted, "_FETCH_SECONDS", 0.5)
    done = threading.Event()

    def drip():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nslow: ")
            while not done.wait(0.05):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        started = time.monotonic()
        with pytest.raises(PinError, match="timed out"):
            pin(f"http://127.0.0.1:{listener.getsockname()[1]}")
        done.set()
    assert time.monotonic() - started < 5


def test_credentials_are_sent_and_never_recorded(host):
    server, closed = host(Reply(b"a")), Endpoint(None)
    signed = "/a?v=1&token=hush#hush"
    assert pin(server.url.replace("//", "//me:hush@") + signed).source == server.url + "/a?v=1&token=..."
    assert server.requests[0].header("authorization") and "hush" in server.requests[0].path
    with pytest.raises(PinError, match="could not be reached") as caught:
        pin(closed.url.replace("//", "//me:hush@") + signed)
    assert "hush" not in str(caught.value)


def test_bad_input_is_told_apart_from_a_broken_pin(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    for source, expect in [("missing", None), (".", None), ("a", "abc"), ("a", "")]:
        with pytest.raises(InputError):
            pin(tmp_path / source, expect)
    for url in ("ftp://", "http://"):
        with pytest.raises(InputError, match="well-formed"):
            pin(url)
    with pytest.raises(PinError, match="more than 2 bytes"):
        fetch(str(tmp_path / "a"), most_bytes=2)


@pytest.fixture
def secure(tmp_path):
    """An https server on loopback, and its certificate, which it signed itself."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    words = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(words, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", certificate
        server.shutdown()


def test_a_certificate_failure_is_named_and_ssl_cert_file_mends_it(secure, host, monkeypatch):
    url, certificate = secure
    client = ModelClient(url, "local")
    with pytest.raises(PinError, match=r"certificate that is not trusted \(self.signed.*SSL_CERT_FILE"):
        pin(url)
    with pytest.raises(EndpointError, match="certificate that is not trusted"):
        client.send("GET", "/", {}, b"")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert fetch(url)[1] == client.send("GET", "/", {}, b"").body == b"ok"
    with pytest.raises(PinError, match="TLS handshake"):
        pin(host(Reply()).url.replace("http", "https"))
    monkeypatch.setenv("SSL_CERT_FILE", f"{certificate}.absent")
    with pytest.raises(PinError, match="SSL_CERT_FILE names no file"):
        pin(url)


def test_a_proxy_is_used_or_else_named_as_the_fault(host, monkeypatch):
    proxy = host(Reply(b"ok"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    assert fetch("http://fixture.test/a")[1] == b"ok"
    for scheme, cause in {"socks5": "SOCKS proxy.*socksio", "socks4": "proxy that cannot be used"}.items():
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
        with pytest.raises(PinError, match=cause):
            pin("http://fixture.test/a")
        assert fetch(proxy.url)[1] == b"ok"
