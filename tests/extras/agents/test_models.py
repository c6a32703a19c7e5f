"""The model client and the relay, against scripted endpoints on loopback."""

import contextlib
import http.client
import math
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from random import Random

import pytest

from reviewkit import Endpoint, EndpointError, InputError, Reply, find_credentials, planted_key
from reviewkit.extras.models import client as models
from reviewkit.extras.models.client import Completion, ModelClient, Usage
from reviewkit.extras.models.outages import asked_wait
from reviewkit.extras.models.relay import Relay

KEY = planted_key(Random(1)) + "/a"
USED = Usage(calls=1, input_tokens=7, output_tokens=3)
TOKENS = {"input_tokens": 7, "output_tokens": 3}
CACHED = {"input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 4}
REPLIES = {
    "chat": {
        "choices": [{"message": {"content": "hi"}, "finish_reason": "length"}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3},
    },
    "responses": {
        "output": [{"type": "reasoning"}, {"content": [{"type": "output_text", "text": "hi"}]}],
        "status": "incomplete",
        "usage": TOKENS,
    },
    "anthropic": {
        "content": [{"type": "thinking"}, {"type": "text", "text": "hi"}],
        "stop_reason": "max_tokens",
        "usage": CACHED | {"output_tokens": 3},
    },
}


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(models, "_PAUSES", [0] * 8)
    with contextlib.ExitStack() as stack:

        def start(endpoint):
            endpoint.reservation.listen()
            stack.callback(endpoint.serve(endpoint.reservation))
            return endpoint

        yield start


@pytest.fixture
def relayed(serve):
    def start(script, most_calls=5, most_tokens=None):
        real = serve(Endpoint(script))
        return real, serve(Relay(ModelClient(real.url + "/v1", KEY), most_calls, most_tokens))

    return start


def ask(endpoint, wire="chat", path="", timeout=30):
    return ModelClient(endpoint.url + path, KEY, wire, timeout).complete("small", "Be brief.", "Hello", 9)


def call(relay, target="/v1/chat/completions", method="POST", headers=None, timeout=30):
    address = relay.url.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=timeout)) as connection:
        connection.request(method, target, b"{}", {"authorization": f"Bearer {relay.key}", **(headers or {})})
        response = connection.getresponse()
        return response.status, f"{response.headers}{response.read().decode()}"


@pytest.mark.parametrize(
    ("wire", "route"), [("chat", "chat/completions"), ("responses", "responses"), ("anthropic", "messages")]
)
def test_each_wire_format_is_spoken(serve, wire, route):
    real = serve(Endpoint(Reply(REPLIES[wire])))
    for path in ("", "/v1/", f"/v1/{route}"):
        assert ask(real, wire, path) == Completion("hi", True, USED)
    assert {request.path for request in real.requests} == {f"/v1/{route}"}
    assert KEY in real.requests[0].header("x-api-key" if wire == "anthropic" else "authorization")


def test_null_content_and_missing_usage_are_no_error(serve):
    real = serve(Endpoint(Reply({"choices": [{"message": {"content": None}}]})))
    assert ask(real) == Completion("", False, Usage(calls=1, uncounted=1))


def test_the_newer_name_for_the_token_limit_is_used_when_asked_for(serve):
    def script(request):
        old = "max_tokens" in request.json()
        return Reply("Use max_completion_tokens", 400) if old else Reply(REPLIES["chat"])

    assert ask(serve(Endpoint(script))).text == "hi"


@pytest.mark.parametrize("wire", REPLIES)
def test_a_malformed_reply_is_an_error(serve, wire):
    for body in ("<html>", [], {}, {"choices": [], "output": [1], "content": "text"}):
        with pytest.raises(EndpointError, match="format"):
            ask(serve(Endpoint(Reply(body))), wire)


@pytest.mark.parametrize(("status", "attempts"), [(500, 3), (529, 3), (429, 3), (401, 1), (400, 1)])
def test_retries_are_bounded_and_no_message_holds_the_key(serve, status, attempts):
    real = serve(Endpoint(Reply({"error": f"bad {KEY}"}, status)))
    with pytest.raises(EndpointError, match=str(status)) as caught:
        ask(real)
    assert len(real.requests) == attempts
    assert KEY not in str(caught.value)


def test_retry_after_is_obeyed_up_to_a_cap(serve):
    replies = iter([Reply(status=429, headers={"retry-after": "0.3"}), Reply(REPLIES["chat"])])
    real = serve(Endpoint(lambda request: next(replies)))
    assert ask(real).text == "hi"
    assert real.requests[1].time - real.requests[0].time >= 0.3
    assert 3 < asked_wait({"retry-after": formatdate(time.time() + 5, usegmt=True)}) <= 5
    texts = ("30", "nan", "", formatdate(0))
    assert [asked_wait({"retry-after": text}) for text in texts] == [30, None, None, 0]
    assert asked_wait({"retry-after": "1", "retry-after-ms": "250"}) == 0.25
    for headers in ({"retry-after": "9999"}, {"x-should-retry": "false"}):
        real = serve(Endpoint(Reply(status=429, headers=headers)))
        with pytest.raises(EndpointError, match="rate limit"):
            ask(real)
        assert len(real.requests) == 1


def test_listing_the_models_is_neither_an_answer_nor_an_outage(relayed):
    _, relay = relayed(lambda request: Reply({}, 200 if request.method == "GET" else 501))
    assert call(relay, "/v1/models", "GET")[0] == 200
    assert call(relay, "/v1/messages/count_tokens")[0] == 502
    assert (relay.answered, relay.failure, relay.usage) == (0, None, Usage(calls=2))


def test_a_stall_and_a_closed_port_are_errors(serve):
    with pytest.raises(EndpointError, match="timed out"):
        ask(serve(Endpoint(Reply(delay=math.inf))), timeout=0.1)
    with pytest.raises(EndpointError, match="could not be reached"):
        ask(Endpoint(None))


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("MODEL_BASE_URL", Endpoint(None).url)
    monkeypatch.setenv("MODEL_API", "anthropic")
    monkeypatch.setenv("MODEL_API_KEY", "")
    assert ModelClient.from_environment() is None
    monkeypatch.setenv("MODEL_API_KEY", KEY + "\n")
    client = ModelClient.from_environment()
    assert client.wire == "anthropic" and KEY not in repr(client)
    for name, value in [("MODEL_API_KEY", "a b"), ("MODEL_BASE_URL", "nowhere"), ("MODEL_API", "chatt")]:
        monkeypatch.setenv(name, value)
        with pytest.raises(InputError, match=f"{name} "):
            ModelClient.from_environment()


def test_the_relay_swaps_the_key_and_never_lets_it_back(relayed):
    echo = f"{KEY} " + KEY.replace("/", "\\/") + " " + KEY.replace("/", "%2F")
    real, relay = relayed(Reply(echo, headers={"x-echo": KEY, "content-type": f"text/{KEY}"}))
    status, text = call(relay, "/v1/messages?beta=true", headers={"cookie": "a", "accept": "text/plain"})
    assert status == 200 and KEY[:-2] not in text
    sent = real.requests[0]
    assert (sent.path, sent.header("authorization")) == ("/v1/messages?beta=true", f"Bearer {KEY}")
    assert (sent.header("cookie"), sent.header("accept")) == (None, "text/plain")
    assert relay.base_url == relay.url + "/v1" and not find_credentials(relay.key)
    assert (relay.answered, relay.failure, relay.usage) == (1, None, Usage(calls=1, uncounted=1))


def test_the_relay_forwards_only_what_is_under_the_base_url(relayed):
    real, relay = relayed(Reply({}))
    for target in ("/", "/v1x", "/v1/../a", "/v1/%2e%2e/a", "/v1/..;/a", "/v1\\..\\a", real.url + "/v1/a"):
        assert call(relay, target)[0] == 404, target
    assert call(relay, method="DELETE")[0] == 405
    assert call(relay, headers={"authorization": "Bearer other"})[0] == 401
    assert not real.requests and relay.usage == Usage()
    assert call(relay, "/v1", headers={"authorization": "", "x-api-key": relay.key})[0] == 200


@pytest.mark.parametrize(("status", "failed"), [(503, True), (403, True), (307, True), (400, False)])
def test_the_relay_tells_a_failed_endpoint_from_a_bad_request(relayed, status, failed):
    real, relay = relayed(Reply("its own words", status, {"location": "/elsewhere"}))
    got, text = call(relay)
    assert (got, bool(relay.failure), relay.answered) == (502 if failed else status, failed, 0)
    assert ("its own words" in text) != failed
    assert all(request.path != "/elsewhere" for request in real.requests)


def test_a_run_that_ends_waiting_for_its_first_answer_blames_the_endpoint(serve):
    real = serve(Endpoint(Reply({}, delay=1)))
    relay = Relay(ModelClient(real.url + "/v1", KEY), 1)
    relay.reservation.listen()
    stop = relay.serve(relay.reservation)
    with pytest.raises(TimeoutError):
        call(relay, timeout=0.4)
    stop()
    assert "had not answered" in relay.failure


@pytest.mark.parametrize(("most_calls", "most_tokens"), [(3, None), (99, 25)])
def test_caps_hold_under_concurrent_calls(relayed, most_calls, most_tokens):
    real, relay = relayed(Reply(REPLIES["chat"], delay=0.05), most_calls, most_tokens)
    with ThreadPoolExecutor(10) as pool:
        statuses = sorted(pool.map(lambda _: call(relay)[0], range(10)))
    assert statuses == [200] * 3 + [402] * 7
    assert len(real.requests) == 3 and relay.exhausted and relay.usage == USED + USED + USED
