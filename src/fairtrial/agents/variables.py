"""The environment variables that agent programs read, and that a project may happen to set."""

import re

_READ_BY_AGENTS = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE_(API|GENAI)|AIDER|COPILOT|OPENCODE|LITELLM"
    r"|MSWEA)_"
)
_KEY_PREFIXES = {
    "anthropic": ("ANTHROPIC", "CLAUDE"),
    "openai": ("OPENAI", "CODEX"),
    "google": ("GEMINI", "GOOGLE"),
}


def would_steer_agent(name: str, api: str | None, *, has_login: bool) -> bool:
    """Return whether a variable could change the model or the key of an agent that uses an API."""
    own_prefixes = _KEY_PREFIXES.get(api or "", ())
    is_key_of_another = name.endswith("_API_KEY") and not name.startswith(own_prefixes)
    is_harmless = is_key_of_another and not has_login
    return bool(_READ_BY_AGENTS.match(name)) and not is_harmless
