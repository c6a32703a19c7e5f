"""A model that says what a check tells it to, in whichever format it is asked."""

import base64
import math
import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from reviewkit.extras.models.conversations import Prompt, conversation
from reviewkit.extras.models.speaking import Speech, ToolCall, Turn, error_reply
from reviewkit.extras.models.variables import client_variables
from reviewkit.extras.models.wires import route_of
from reviewkit.graders.endpoints import Endpoint, Reply, Request
from reviewkit.graders.findings import Failure, Sentence
from reviewkit.graders.transcript import ModelStep, TranscriptStep

Cue = str | int | ToolCall | Turn | Reply

_NAME = "scripted"
_DIMENSIONS = 1536


class ModelEndpoint(Endpoint):
    """One that the usual clients find by themselves, and whose requests are read as a conversation."""

    def __init__(self, script: Callable[[Request], Reply]) -> None:
        super().__init__(script)
        self.variables = client_variables(self.url)

    def steps(self, first: int) -> Iterator[TranscriptStep]:
        yield from super().steps(first)
        answered = [(each.path, each.body, each.reply) for each in self.requests[first:] if each.reply]
        turns = conversation((path, body, it.status, it.content) for path, body, it in answered)
        yield ModelStep(url=self.url, turns=turns)


class ScriptedModel(ModelEndpoint):
    """Answers each request with the script's next line, and then with its last for ever.

    A line is text, a `ToolCall`, a `Turn`, an error's status, a raw `Reply`, or a function from a `Prompt`
    to one of those. Pass the model in `endpoints`, and the usual clients find it by themselves.
    """

    def __init__(self, *script: Cue | Callable[[Prompt], Cue]) -> None:
        if not script:
            raise TypeError("a scripted model needs at least one line")
        super().__init__(self._respond)
        self._lines, self._turn_taking = script, threading.Lock()
        self.prompts: list[Prompt] = []
        """What it was asked to answer, in order."""

    def was_sent(self, text: str) -> bool:
        """Whether any request held this text, even one for embeddings. Spacing is ignored."""
        return any(text in Prompt.of(request.body) for request in self.requests)

    def _respond(self, request: Request) -> Reply:
        route = route_of(request.path)
        if route == "models":
            return models_reply(request.path, [_NAME])
        if route is None or request.method != "POST":
            return error_reply(404, "A scripted model has no such path.")
        if not isinstance(body := request.json(), dict):
            raise Failure(Sentence("A request to the model was not a JSON object."))
        if route == "count":
            return count_reply(request.body)
        if route == "embeddings":
            return _embeddings(body)
        with self._turn_taking:
            number = len(self.prompts)
            self.prompts.append(prompt := Prompt(body))
        line = self._lines[min(number, len(self._lines) - 1)]
        line = line(prompt) if callable(line) else line
        if isinstance(line, Reply):
            return line
        if isinstance(line, int):
            return error_reply(line, f"The model answered with status {line}.", {"retry-after-ms": "1"})
        turn = Turn(line) if isinstance(line, str) else line
        return Speech(Turn(tool_calls=[turn]) if isinstance(turn, ToolCall) else turn, body, number).reply(
            route
        )


def models_reply(path: str, names: list[str]) -> Reply:
    """The list of models, or one of them, as either vendor gives it."""
    listed = [{"id": name, "object": "model", "type": "model", "created": 0} for name in names]
    is_list = path.partition("?")[0].rstrip("/").endswith("/models")
    return Reply({"object": "list", "data": listed, "has_more": False} if is_list else listed[0])


def count_reply(body: bytes) -> Reply:
    """An estimate of a request's tokens."""
    return Reply({"input_tokens": len(body) // 4})


def _embeddings(request: dict[str, Any]) -> Reply:
    """Vectors of hashed words, so that texts which share words lie near each other."""
    given, size = request.get("input"), request.get("dimensions")
    texts = given if isinstance(given, list) and given and not isinstance(given[0], int) else [given]
    size = size if isinstance(size, int) and 0 < size <= 4 * _DIMENSIONS else _DIMENSIONS
    data = []
    for index, text in enumerate(texts[:2048]):
        vector = [0.0] * size
        for word in set(re.findall(r"\w+", str(text).casefold())) or {""}:
            vector[zlib.crc32(word.encode()) % size] += 1
        length = math.hypot(*vector)
        vector = [each / length for each in vector]
        packed = base64.b64encode(struct.pack(f"<{size}f", *vector)).decode()
        embedding = packed if request.get("encoding_format") == "base64" else vector
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(str(given)) // 4)
    return Reply({"object": "list", "model": request.get("model"), "data": data, "usage": usage})
