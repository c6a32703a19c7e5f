"""How the grader loads a function, calls it, and turns its value into JSON. A self-check does the same.

In the sandbox this is a program, which answers one row a line on the channel. It starts for every candidate,
and `json` and `collections` would nearly double the time for that, so it uses the modules underneath them.
"""

from __future__ import annotations

import _json
import importlib.machinery
import os
import sys
from _collections_abc import ItemsView, Iterator, KeysView, Mapping, ValuesView

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

LISTS = (list, tuple, KeysView, ValuesView, ItemsView)
MOST_ITEMS = 1_000_000
"""Taken from an iterator, which may never end."""


class NotJson(Exception):
    """A returned value has no one JSON form."""


class JsonSettings:
    """Those of `json.loads`."""

    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


def loads(text: str) -> Any:
    return _json.make_scanner(JsonSettings)(text, 0)[0]  # type: ignore[arg-type]


def dumps(value: Any) -> str:
    def refuse(item: object) -> None:
        raise TypeError(f"a value of type {type(item).__name__} is not JSON")

    sort_keys = skip_keys = allow_nan = False
    escape = _json.encode_basestring_ascii
    encoder = _json.make_encoder({}, refuse, escape, None, ":", ",", sort_keys, skip_keys, allow_nan)
    return "".join(encoder(value, 0))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:2000]


def load(file: str, name: str) -> Any:
    path = os.path.abspath(file)  # noqa: PTH100 (pathlib is slow to import)
    folder, _, leaf = path.rpartition("/")
    root = os.getcwd()  # noqa: PTH109
    sys.argv, sys.path[:1] = [path], [folder, root]
    dotted = file.removesuffix(".py").replace("/", ".")
    if "/" in file and file.count(".") == 1 and os.path.exists(f"{folder}/__init__.py"):  # noqa: PTH110
        sys.path[:2] = [root, folder]
        return getattr(importlib.import_module(dotted), name)
    # Loaded by path, since its name might be taken by the standard library.
    dotted = dotted if file.count(".") == 1 else leaf.partition(".")[0]
    loader = importlib.machinery.SourceFileLoader(dotted, path)
    spec = importlib.machinery.ModuleSpec(dotted, loader, origin=path)
    module = sys.modules[dotted] = type(sys)(dotted)
    vars(module).update(__file__=path, __loader__=loader, __spec__=spec, __package__=spec.parent)
    loader.exec_module(module)
    return getattr(module, name)


class SharedLoop:
    """One event loop for all rows, because a lock or a queue belongs to the first loop that uses it."""

    def __init__(self) -> None:
        self._loop: Any = None

    def finish(self, value: Any) -> Any:
        if not (hasattr(value, "__await__") or hasattr(value, "__anext__")):
            return value
        import asyncio  # Slow to import, so only when it is needed.

        if self._loop is None or self._loop.is_closed():
            try:
                self._loop = asyncio.get_event_loop()  # The module may have made one while loading.
            except RuntimeError:
                self._loop = None
        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(self._awaited(value))

    @staticmethod
    async def _awaited(value: Any) -> Any:
        value = await value if hasattr(value, "__await__") else value
        if not hasattr(value, "__anext__"):
            return value
        items = []
        async for item in value:
            items.append(item)
            if len(items) > MOST_ITEMS:
                break
        return iter(items)


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance`, without importing a module that the candidate does not use."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def plain(value: Any) -> Any:
    """A value in its one obvious JSON form."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {key if isinstance(key, tuple) else plain(key): plain(item) for key, item in value.items()}
    if is_a(value, "numpy", "ndarray", "generic") and value.dtype.kind in "biufUTO":
        return plain((value.astype(float) if value.dtype.kind == "f" else value).tolist())
    if is_a(value, "decimal", "Decimal"):
        is_whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_whole else float(value)
    if hasattr(type(value), "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(value)
        return {field.name: plain(getattr(value, field.name)) for field in fields}
    if isinstance(value, LISTS) or is_a(value, "collections", "deque"):
        return [plain(item) for item in value]
    if isinstance(value, (range, Iterator)):
        from itertools import islice

        items = [plain(item) for item in islice(value, MOST_ITEMS + 1)]
        if len(items) > MOST_ITEMS:
            raise NotJson(f"a {type(value).__name__} of more than {MOST_ITEMS:,} items is too long")
        return items
    raise NotJson(f"a value of type {type(value).__name__} is not JSON")


def encode(value: Any) -> str:
    try:
        return dumps(value)
    except (TypeError, ValueError, RecursionError):
        pass
    try:
        value = plain(value)  # This runs generators, so any other error is one that the function threw.
    except RecursionError:
        raise NotJson("the value is too deep, or contains itself") from None
    try:
        return dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise NotJson(describe(error)) from None


class Tracer:
    """Notes the lines of the submission that one call runs."""

    def __init__(self) -> None:
        import threading
        import traceback

        self._root = os.getcwd() + "/"  # noqa: PTH109
        self._threading, self._traceback = threading, traceback
        self.lines: dict[str, set[int]] = {}

    def start(self, row: str) -> None:
        for stream in (sys.stdout, sys.stderr):
            print(row, end="", file=stream, flush=True)  # The grader cuts the streams at these.
        self.lines = {}
        self._threading.settrace(self._note)
        sys.settrace(self._note)

    def stop(self) -> dict[str, list[int]]:
        sys.settrace(None)
        sys.stdout.flush()
        return {file: sorted(lines) for file, lines in self.lines.copy().items()}

    def print_error(self, error: BaseException) -> None:
        frames = self._traceback.extract_tb(error.__traceback__)
        own = self._traceback.format_list([frame for frame in frames if frame.filename != __file__][-20:])
        print("".join(own).replace(self._root, "") + describe(error), file=sys.stderr, flush=True)

    def _note(self, frame: FrameType, event: str, _: object) -> Any:
        file = frame.f_code.co_filename
        if not file.startswith(self._root):
            return None
        if event == "line":
            self.lines.setdefault(file[len(self._root) :], set()).add(frame.f_lineno)
        return self._note


def serve(file: str, name: str, mode: str, requests_descriptor: str, replies_descriptor: str) -> None:
    requests = os.fdopen(int(requests_descriptor), "rb")
    replies = os.fdopen(int(replies_descriptor), "wb")
    owner, loop, tracer = os.getpid(), SharedLoop(), Tracer() if mode == "trace" else None

    def send(row: str, what: str, text: str) -> None:
        if os.getpid() != owner:  # A forked copy must not answer too.
            os._exit(0)
        replies.write(f"\n{row} {what} {text}\n".encode())
        replies.flush()

    try:
        function = load(file, name)
    except BaseException as error:
        send("load", "threw", dumps(describe(error)))
        return
    send("load", "value", "null")
    for line in requests:
        request = loads(line.decode())
        if tracer:
            tracer.start(request["row"])
        try:
            what, text = "value", encode(loop.finish(function(*request["args"])))
        except SystemExit:
            raise
        except NotJson as error:
            what, text = "unsendable", dumps(str(error))
        except BaseException as error:
            what, text = "threw", dumps(describe(error))
            if tracer:
                tracer.print_error(error)
        if tracer:
            send(request["row"], "lines", dumps(tracer.stop()))
        send(request["row"], *((what, text) if len(text) <= request["most"] else ("long", "null")))


# A process pool that spawns its workers imports this file again in each of them.
if __name__ == "__main__":
    sys.set_int_max_str_digits(0)
    serve(*sys.argv[1:])
    os._exit(0)
