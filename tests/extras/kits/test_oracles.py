"""Finding an oracle's assert values in prompts, files and requests."""

import json
from pathlib import Path

import pytest

from reviewkit import InputError, Request, find_leaks

ORACLE = {"limited": {"status": 429, "headers": {"retry-after": "1"}, "cached": False, "note": None}}


def request(body: bytes = b"{}", path: str = "/", **headers: str) -> Request:
    return Request(
        "POST", path, [(name.replace("_", "-"), value) for name, value in headers.items()], body, 0
    )


def test_assert_values_leave_out_field_names_and_trivial_values() -> None:
    leaks = find_leaks(ORACLE, {"a": "Give 1 status and headers; false if limited."})
    assert leaks.searched == ["429", "retry-after"]
    assert not leaks
    assert "No case holds any of: 429, retry-after" in repr(leaks)


@pytest.mark.parametrize(
    "text", ["429", "HTTP 429.", "id-429", "(429)", "send RETRY-AFTER", "x-retry-afters"]
)
def test_a_leak(text: str) -> None:
    assert find_leaks(ORACLE, {"a": text})


@pytest.mark.parametrize("text", ["14290", "id_429", "429th", "é429", "00.429Z", "retry after"])
def test_no_leak(text: str) -> None:
    assert not find_leaks(ORACLE, {"a": text})


@pytest.mark.parametrize(
    "sent",
    [
        request(path="/?want=%20429"),
        request(x_hint="429"),
        request(retry_after="0"),
        request(b'{"a": [{"b": 429}]}'),
        request(b'{"429": true}'),
        request(rb'{"a": "line\n\u003429"}'),
        request(b'{"a": 429, "a": 0}'),
        request(b"not JSON \xff 429"),
        request(b"[" * 100_000 + b"429"),
    ],
)
def test_every_part_of_a_request_is_searched(sent: Request) -> None:
    assert find_leaks(ORACLE, {"a": [request(), sent]})


def test_the_connection_headers_are_not_searched() -> None:
    assert not find_leaks(ORACLE, {"a": request(Host="localhost:429", Content_Length="429")})


def test_files_messages_and_shared_values(tmp_path: Path) -> None:
    (tmp_path / "oracle.json").write_text(json.dumps(ORACLE))
    (tmp_path / "prompt.txt").write_text("For example, 429 with Retry-After.")
    prompts = {"file": tmp_path / "prompt.txt", "chat": [{"content": "Say 429."}], "clean": "Decide."}
    leaks = find_leaks(str(tmp_path / "oracle.json"), prompts)
    assert leaks.cases == {"429": ["file", "chat"], "retry-after": ["file"]}
    assert leaks.shared == {"429": ["file", "chat"]}
    assert "- file holds 429 (oracle.limited.status): 'For example, 429 with" in repr(leaks)
    assert "429 is shared by file, chat." in repr(leaks)
    assert find_leaks(ORACLE, prompts, ignore=[429]).cases == {"retry-after": ["file"]}


def test_a_search_that_could_find_nothing_is_refused(tmp_path: Path) -> None:
    (tmp_path / "cut.json").write_text("{")
    for oracle in ({"ok": True}, tmp_path / "cut.json", tmp_path / "missing.json"):
        with pytest.raises(InputError):
            find_leaks(oracle, {"a": "text"})
    with pytest.raises(InputError):
        find_leaks(ORACLE, {})
