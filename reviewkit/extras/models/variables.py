"""The variables by which the usual clients find a model."""

# OpenAI's clients want the version in the address. Anthropic's and Groq's add it themselves.
_WITH_VERSION = ("MODEL_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
_WITHOUT_VERSION = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_URL",
    "ANTHROPIC_API_BASE",
    "GROQ_BASE_URL",
    "GROQ_API_BASE",
)
# Programs check how a key starts. These are too short to be taken for real ones.
_KEYS = {
    "MODEL_API_KEY": "stand-in",
    "OPENAI_API_KEY": "sk-stand-in",
    "ANTHROPIC_API_KEY": "sk-ant-stand-in",
    "GROQ_API_KEY": "gsk_stand-in",
}
# Libraries that report home would seem to need a hosted service.
_NO_CALLING_HOME = {
    "DO_NOT_TRACK": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


def client_variables(url: str) -> dict[str, str]:
    """For OpenAI's, Anthropic's and Groq's clients, and for LangChain and LlamaIndex on top of them."""
    return dict.fromkeys(_WITH_VERSION, f"{url}/v1") | dict.fromkeys(_WITHOUT_VERSION, url) | _KEYS


def proxy_variables(url: str) -> dict[str, str]:
    """Have a call to a hosted service come to `url`, where it is seen and refused."""
    proxy = {"HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1,localhost,0.0.0.0,::1"}
    return proxy | {name.lower(): value for name, value in proxy.items()} | _NO_CALLING_HOME
