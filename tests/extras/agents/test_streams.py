"""The vendors' own clients, through the relay."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from scripted import KEY, ROUTES, event, in_turn, model, model_events, serving, streamed

import reviewkit as rk
from reviewkit import Reply, Usage

USED = Usage(calls=1, input_tokens=7, output_tokens=3)
WORDS = ["one ", "two ", "three"]
ERRORS = {
    "chat": {"error": {"code": 502, "message": "Provider disconnected"}, "choices": []},
    "responses": {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
}


@contextlib.contextmanager
def relayed(script, wire="chat", most_tokens=2_000_000, timeout=30):
    with model(script, wire) as real:
        client = rk.ModelClient(real.url + "/v1", KEY, wire, timeout)
        with serving(rk.Relay(client, 20, most_tokens)) as relay:
            yield real, relay


def words(relay, wire="chat", question="Hello", **options):
    """What the official client yields, as it comes."""
    asked = {"model": "small", "messages": [{"role": "user", "content": question}]}
    if wire == "anthropic":
        with (
            anthropic.Anthropic(base_url=relay.url, api_key=relay.key) as client,
            client.messages.stream(max_tokens=99, **asked) as stream,
        ):
            yield from stream.text_stream
        return
    with openai.OpenAI(base_url=relay.base_url, api_key=relay.key) as client:
        if wire == "responses":
            for each in client.responses.create(model="small", input=question, stream=True):
                yield from [each.delta] if each.type == "response.output_text.delta" else []
        else:
            for each in client.chat.completions.create(stream=True, **asked, **options):
                yield from filter(None, [each.usage or each.choices[0].delta.content])


@pytest.mark.parametrize("wire", ROUTES)
def test_a_stream_passes_through_as_it_comes_and_is_counted(wire):
    heard, in_time = threading.Event(), []
    first, rest = model_events(wire, WORDS)
    with relayed(streamed(first, lambda: in_time.append(heard.wait(20)), rest), wire) as (real, relay):
        stream = words(relay, wire)
        assert next(stream) == "one "
        heard.set()
        assert list(stream) == WORDS[1:]
    assert in_time == [True] and real.requests[0].path == ROUTES[wire]
    assert (relay.usage, relay.answered, relay.failure) == (USED, 1, None)


def test_a_stream_may_outlast_the_timeout_but_a_silence_may_not():
    first, rest = model_events("chat", WORDS)
    pause, never = (lambda: threading.Event().wait(0.25)), threading.Event()
    script = in_turn(streamed(first, *[pause, [": busy\n\n"]] * 6, rest), streamed(first, never.wait))
    with relayed(script, timeout=1) as (_, relay):
        assert list(words(relay)) == WORDS and relay.failure is None
        with pytest.raises(Exception, match=r"(?i)incomplete|connection"):
            list(words(relay))
        never.set()
    assert "broke off" in relay.failure


def test_a_chat_stream_is_asked_for_its_tokens_and_obeys_the_cap():
    def script(request):
        counted = request.json().get("stream_options") == {"include_usage": True}
        return streamed(*model_events("chat", WORDS, counted))

    with relayed(script, most_tokens=15) as (real, relay):
        assert list(words(relay)) == WORDS
        assert list(words(relay, stream_options={"include_usage": True}))[-1].prompt_tokens == 7
        with pytest.raises(openai.APIStatusError, match="budget"):
            list(words(relay))
    assert (len(real.requests), relay.usage, relay.exhausted) == (2, USED + USED, True)


def test_a_server_that_will_not_count_still_works_and_cannot_escape_the_cap():
    def script(request):
        if "stream_options" in request.json():
            return Reply({"error": "Unknown field"}, 422)
        return streamed(*model_events("chat", WORDS, counted=False))

    with relayed(script, most_tokens=500) as (_, relay):
        assert list(words(relay, question="word " * 500)) == WORDS
        with pytest.raises(openai.APIStatusError, match="budget"):
            list(words(relay))
    assert (relay.usage, relay.failure) == (Usage(calls=1, uncounted=1), None)


def test_one_long_stream_does_not_hold_up_another():
    both = threading.Barrier(2, timeout=20)
    first, rest = model_events("chat", WORDS)
    with (
        relayed(lambda request: streamed(first, both.wait, rest)) as (_, relay),
        ThreadPoolExecutor() as pool,
    ):
        assert list(pool.map(lambda _: list(words(relay)), "12")) == [WORDS, WORDS]
    assert relay.usage == USED + USED


@pytest.mark.parametrize("wire", ROUTES)
def test_an_error_in_a_stream_is_the_endpoints_until_the_same_question_is_answered(wire):
    first, rest = model_events(wire, WORDS)
    script = in_turn(streamed(first, [event(ERRORS[wire])]), streamed(first, rest), streamed(first, rest))
    with relayed(script, wire) as (_, relay):
        with contextlib.suppress(openai.APIError, anthropic.APIError):
            assert list(words(relay, wire)) == WORDS[:1]
        code = {"chat": "502", "responses": "server_error", "anthropic": "overloaded_error"}[wire]
        assert relay.failure == f"The model endpoint reported an error inside its reply ({code})."
        assert list(words(relay, wire, "Another question")) == WORDS and relay.failure
        assert list(words(relay, wire)) == WORDS
    assert (relay.failure, relay.answered, relay.usage.uncounted) == (None, 2, 1)


@pytest.mark.parametrize("wire", ROUTES)
def test_a_stream_that_stops_short_is_not_passed_off_as_whole(wire):
    with relayed(streamed(model_events(wire, WORDS)[0]), wire) as (_, relay):
        with pytest.raises(Exception, match=r"(?i)incomplete|connection"):
            list(words(relay, wire))
        assert relay.failure == "The model endpoint broke off a stream."
    assert relay.usage.uncounted == 1


def test_the_key_is_masked_even_when_it_comes_in_two_pieces():
    (_, first), rest = model_events("chat", [KEY])
    middle = first.index(KEY) + 9
    pause = lambda: threading.Event().wait(0.1)  # noqa: E731
    with relayed(streamed([first[:middle]], pause, [first[middle:]], rest)) as (_, relay):
        assert list(words(relay)) == ["[credential]"]


def test_an_overloaded_endpoint_is_retried_unseen():
    busy = Reply(ERRORS["anthropic"], 529)
    script = in_turn(*[busy] * 4, streamed(*model_events("anthropic", WORDS)))
    with relayed(script, "anthropic") as (real, relay):
        assert list(words(relay, "anthropic")) == WORDS
    assert (len(real.requests), relay.usage, relay.failure) == (5, USED, None)
