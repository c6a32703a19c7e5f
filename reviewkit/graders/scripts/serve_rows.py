"""Inside the sandbox: load the candidate's function, and answer one row a line on the channel."""

import importlib.util
import os
import sys
from json import dumps, loads
from typing import Any

file, name, requests_descriptor, replies_descriptor = sys.argv[1:]
requests = os.fdopen(int(requests_descriptor), "rb")
replies = os.fdopen(int(replies_descriptor), "wb")
owner = os.getpid()


def send(text: str) -> None:
    if os.getpid() != owner:  # A forked copy must not answer too.
        os._exit(0)
    replies.write(b"\n" + text.encode() + b"\n")
    replies.flush()


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:2000]


def load() -> Any:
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
    spec = importlib.util.spec_from_file_location(dotted, path)
    assert spec and spec.loader
    module = sys.modules[dotted] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def call(function: Any, args: list[Any]) -> Any:
    value = function(*args)
    if hasattr(value, "__await__"):
        import asyncio

        async def awaited() -> Any:
            return await value

        return asyncio.run(awaited())
    return value


sys.set_int_max_str_digits(0)
try:
    function = load()
except BaseException as error:
    send(dumps({"row": "load", "threw": describe(error)}))
    os._exit(1)
send(dumps({"row": "load", "value": None}))

for line in requests:
    request = loads(line)
    try:
        reply = {"value": call(function, request["args"])}
    except Exception as error:
        reply = {"threw": describe(error)}
    try:
        send(dumps({"row": request["row"], **reply}, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        send(dumps({"row": request["row"], "unsendable": describe(error)}))
os._exit(0)
