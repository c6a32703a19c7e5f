#!/usr/bin/env python3
"""The built-in subject: ask a model once for the solution, and write the files in its reply."""

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

CUT_OFF = 75
"""The exit status that tells `bench` to exclude the trial."""

_MOST_BYTES = 60_000
_BLOCK = re.compile(r"^(?:FILE: *(\S+)\s*\n)?(`{3,})[^\n]*\n(.*?)(?:^\2[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)


def question(entry: str) -> str:
    parts, room = ["These are the files that you start from."], _MOST_BYTES
    for path in sorted(Path().rglob("*"), key=lambda path: (path != Path(entry), path)):
        data = path.read_bytes() if path.is_file() and path != Path("prompt.md") else b""
        if 0 < len(data) <= room and b"\0" not in data:
            parts.append(f"FILE: {path}\n````\n{data.decode(errors='replace')}\n````")
            room -= len(data)
    # The task comes last, or a small model carries on with the last file that it saw.
    parts.append(sys.stdin.read())
    wanted = f"{entry} and each other file" if entry else "each file"
    parts.append(
        f"Solve the task. Reply with {wanted} that you add or change, whole, "
        "in the same form: a line `FILE: path`, then the content between two lines of four backticks."
    )
    return "\n\n".join(parts)


def post(url: str, body: dict[str, Any]) -> Any:
    headers = {"authorization": f"Bearer {os.environ['MODEL_API_KEY']}", "content-type": "application/json"}
    try:
        with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
            return json.load(response)
    except HTTPError as error:
        said = error.read().decode(errors="replace")
    if "max_completion_tokens" in said and "max_tokens" in body:  # Newer hosted models insist on this name.
        body["max_completion_tokens"] = body.pop("max_tokens")
        return post(url, body)
    sys.exit(f"The call was refused: {said}")


def ask(model: str, text: str, max_tokens: int) -> tuple[str, bool]:
    """The reply, and whether it was cut off."""
    wire, base = os.environ["MODEL_API"], os.environ["OPENAI_BASE_URL"]
    chat = {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": max_tokens}
    if wire == "anthropic":
        reply = post(f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", chat)
        parts, cut_off = reply["content"], reply.get("stop_reason") == "max_tokens"
    elif wire == "responses":
        body = {"model": model, "input": text, "max_output_tokens": max_tokens, "store": False}
        reply = post(f"{base}/responses", body)
        parts = [part for item in reply["output"] for part in item.get("content") or ()]
        cut_off = reply.get("status") == "incomplete"
    else:
        choice = post(f"{base}/chat/completions", chat)["choices"][0]
        parts, cut_off = choice["message"].get("content") or "", choice.get("finish_reason") == "length"
    if isinstance(parts, str):
        return parts, cut_off
    return "".join(part["text"] for part in parts if part["type"] in ("text", "output_text")), cut_off


def files_in(reply: str, entry: str) -> dict[str, str]:
    # Code that the model tried out while it reasoned is not its answer.
    reply = re.sub(r"(?s)\A\s*<(think(?:ing)?)>.*?(?:</\1>|\Z)|\A(?:(?!FILE:).)*?\n</think>", "", reply)
    blocks = _BLOCK.findall(reply)
    if named := {name: content for name, _, content in blocks if name}:
        return named
    # Small models ignore the form, and answer with the bare document or a bare block of code.
    if entry.endswith((".md", ".txt")) and reply.strip():
        return {entry: reply.strip() + "\n"}
    return {entry: blocks[0][2]} if blocks and entry else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--max-tokens", type=int, default=8000)
    options, entry = parser.parse_args(), os.environ["REVIEWKIT_ENTRY"]
    reply, cut_off = ask(options.model, question(entry), options.max_tokens)
    print(reply)
    files = files_in(reply, entry)
    for name, content in files.items():
        if Path.cwd() in (path := Path(name).resolve()).parents:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, errors="replace")
    if cut_off:
        print(f"The reply was cut off at --max-tokens {options.max_tokens}.", file=sys.stderr)
        sys.exit(CUT_OFF)
    if not files:
        sys.exit("The reply holds no file.")


if __name__ == "__main__":
    main()
