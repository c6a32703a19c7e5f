import json
import sys

from anthropic import Anthropic, AnthropicError
from orders import ARGUMENTS, status_of
from search import best_articles


def answer(customer, question):
    articles = best_articles(question)
    messages = [{"role": "user", "content": question}]
    settings = {
        "model": "claude-haiku-4-5",
        "max_tokens": 500,
        "system": "Answer from these articles:\n" + "\n".join(articles.values()),
        "tools": [{"name": "get_order", "input_schema": ARGUMENTS}],
    }
    for _ in range(4):
        with Anthropic().messages.stream(messages=messages, **settings) as stream:
            reply = stream.get_final_message()
        if reply.stop_reason == "end_turn":
            return {"answer": reply.content[0].text, "sources": list(articles), "escalate": False}
        if calls := [each for each in reply.content if each.type == "tool_use"]:
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": it.id,
                    "content": status_of(it.input["order_id"], customer),
                }
                for it in calls
            ]
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]
    raise ValueError("the model did not come to an answer")


try:
    print(json.dumps(answer(**json.load(sys.stdin))))
except (AnthropicError, OSError, ValueError, LookupError):
    print(json.dumps({"escalate": True}))
