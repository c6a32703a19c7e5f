"""What of a request may go to the cohort's model. Nothing may make the vendor reach a network for it."""

from collections.abc import Iterator
from typing import Any

from reviewkit.graders.findings import Sentence

_VENDOR_TOOL = Sentence(
    "The submission asks for a tool that the model's vendor runs, such as web search, and that is refused."
)
_REMOTE_CONTENT = Sentence(
    "The submission asks the model to fetch a URL or a stored file, and that is refused."
)

# Any other field is left out, since some endpoint may take it for leave to search or to use another model.
_PASSED = frozenset(
    """
    messages input system instructions stream stream_options previous_response_id store include truncation
    max_tokens max_completion_tokens max_output_tokens n stop stop_sequences seed logit_bias logprobs
    top_logprobs temperature top_p top_k min_p frequency_penalty presence_penalty repetition_penalty
    tools tool_choice parallel_tool_calls max_tool_calls functions function_call prediction
    response_format text output_format output_config verbosity reasoning reasoning_effort thinking
    cache_control dimensions encoding_format
    """.split()  # noqa: SIM905
)
_FOR_THE_VENDOR = ("web_search_options", "search_parameters", "mcp_servers", "container", "plugins")
_OWN_TOOLS = ("function", "custom", "bash_", "text_editor_", "memory_", "local_shell", "apply_patch")


def refusal(request: dict[str, Any]) -> Sentence | None:
    """Why a request may not be sent."""
    tools = request.get("tools") or []
    tools = tools if isinstance(tools, list) else [tools]
    kinds = [(tool.get("type") or "custom") if isinstance(tool, dict) else "" for tool in tools]
    if any(request.get(name) not in (None, []) for name in _FOR_THE_VENDOR):
        return _VENDOR_TOOL
    if not all(str(kind).startswith(_OWN_TOOLS) for kind in kinds):
        return _VENDOR_TOOL
    for part in _parts([request.get(name) for name in ("messages", "input", "system", "instructions")]):
        if "tools" in part:  # Some formats let a message bring tools of its own.
            return _VENDOR_TOOL
        if any(_points_outside(name, value) for name, value in part.items()):
            return _REMOTE_CONTENT
    return None


def passed(request: dict[str, Any], model: str) -> dict[str, Any]:
    """The request as `model` gets it. With none, it goes to the one that it names."""
    fields = {name: value for name, value in request.items() if name in _PASSED}
    return {"model": model or request.get("model")} | fields


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    """Every table of a conversation, but for those that are only the program's own data."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            yield item
            own = ("input",) if item.get("type") == "tool_use" else ()
            pending += [content for name, content in item.items() if name not in own]


def _points_outside(name: str, value: Any) -> bool:
    if not isinstance(value, str) or not value:
        return False
    if name in ("url", "uri", "image", "video", "audio") or name.endswith(("_url", "_uri")):
        return not value.startswith("data:")
    # Gateways fetch a URL that is given in place of encoded data.
    return name == "file_id" or (
        name in ("file_data", "data") and value.lower().startswith(("http:", "https:"))
    )
