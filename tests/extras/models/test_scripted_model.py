"""The scripted model, as the vendors' own clients hear it."""

import json
import math

import anthropic
import openai
import pytest
from scripted import serving

from reviewkit.extras.models.scripted import ScriptedModel
from reviewkit.extras.models.speaking import ToolCall, Turn

ASKED = [{"role": "user", "content": "Where is\n  order 7?"}]


def chat(url, stream):
    completions = openai.OpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0).chat.completions
    if stream:
        with completions.stream(model="any", messages=ASKED) as events:
            choice = events.until_done().current_completion_snapshot.choices[0]
    else:
        choice = completions.create(model="any", messages=ASKED).choices[0]
    calls = [(each.function.name, each.function.arguments) for each in choice.message.tool_calls or ()]
    return choice.message.content or "", calls, choice.finish_reason == "length"


def responses(url, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0).responses
    if stream:
        with client.stream(model="any", input=ASKED) as events:
            reply = list(events)[-1].response
    else:
        reply = client.create(model="any", input=ASKED)
    calls = [(each.name, each.arguments) for each in reply.output if each.type == "function_call"]
    return reply.output_text, calls, reply.status == "incomplete"


def messages(url, stream):
    client = anthropic.Anthropic(base_url=url, api_key="x", max_retries=0).messages
    if stream:
        with client.stream(model="any", messages=ASKED, max_tokens=9) as events:
            reply = events.get_final_message()
    else:
        reply = client.create(model="any", messages=ASKED, max_tokens=9)
    calls = [(each.name, json.dumps(each.input)) for each in reply.content if each.type == "tool_use"]
    text = "".join(each.text for each in reply.content if each.type == "text")
    return text, calls, reply.stop_reason == "max_tokens"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [chat, responses, messages])
def test_one_script_is_spoken_in_every_format(ask, stream):
    model = ScriptedModel(
        429,
        ToolCall("find", '{"id": '),
        Turn("I will look.", [ToolCall("find", {"id": 7}), ToolCall("log")]),
        Turn("It is in", cut_off=True),
        lambda prompt: prompt.said_by("user").upper(),
    )
    with serving(model):
        with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)):
            ask(model.url, stream)
        heard = [ask(model.url, stream) for _ in range(5)]

    assert heard[:3] == [
        ("", [("find", "{}" if ask is messages else '{"id": ')], False),
        ("I will look.", [("find", '{"id": 7}'), ("log", "{}")], False),
        ("It is in", [], True),
    ]
    assert heard[3] == heard[4] == ("WHERE IS\n  ORDER 7?", [], False)
    assert "is order 7" in model.prompts[0] and model.was_sent("Where is order")
    assert not model.was_sent("order 8")
    turns = [turn for turn in list(model.steps(0))[-1].turns if turn[0] != "again"]
    assert [role for role, _ in turns[:3]] == ["user", "error", "tool call"]
    assert turns[3:5] == [("assistant", "I will look."), ("tool call", 'find {"id": 7}')]
    assert turns[6:8] == [("assistant", "It is in"), ("error", "The reply was cut off.")]


def test_embeddings_put_texts_that_share_words_together_and_take_no_turn():
    with serving(ScriptedModel("First.", "Second.")) as model:
        client = openai.OpenAI(base_url=model.variables["OPENAI_BASE_URL"], api_key="x")
        texts = ["how do refunds work", "Refunds work like this", "shipping is free"]
        asked, near, far = (each.embedding for each in client.embeddings.create(model="e", input=texts).data)
        assert math.dist(asked, near) < math.dist(asked, far)
        assert chat(model.url, False)[0] == "First."
    assert model.was_sent("shipping is free") and len(model.prompts) == 1
