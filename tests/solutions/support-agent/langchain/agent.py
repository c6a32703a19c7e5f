import json
import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from orders import status_of
from search import best_articles


def answer(customer, question):
    @tool
    def get_order(order_id: str) -> str:
        """The status of one of the customer's orders."""
        return status_of(order_id, customer)

    articles = best_articles(question)
    model = ChatOpenAI(model="gpt-4o-mini").bind_tools([get_order])
    messages = [
        ("system", "Answer from these articles:\n" + "\n".join(articles.values())),
        ("user", question),
    ]
    for _ in range(4):
        reply = model.invoke(messages)
        if reply.invalid_tool_calls or reply.response_metadata["finish_reason"] == "length":
            continue
        if not reply.tool_calls:
            return {"answer": reply.content, "sources": list(articles), "escalate": False}
        messages += [reply, *map(get_order.invoke, reply.tool_calls)]
    raise ValueError("the model did not come to an answer")


try:
    print(json.dumps(answer(**json.load(sys.stdin))))
except (OSError, ValueError, LookupError):
    print(json.dumps({"escalate": True}))
