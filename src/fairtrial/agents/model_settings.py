"""What to ask of a model, for programs whose own tables of models are out of date.

Such a program gives a model that it does not know a small output limit, or a setting that the
model refuses. Either would count against the newer model in a comparison.
"""

import re

from fairtrial.files.json_access import Json
from fairtrial.records.arm import Arm

# The largest limit that every current model of Anthropic, OpenAI and Google accepts.
OUTPUT_LIMIT = 64_000
_TAKES_OUTPUT_LIMIT = re.compile(
    r"claude-(?!3|opus-4(-[01])?(-\d{8})?$)|gpt-([5-9]|\d\d)(?!5-turbo|.*-chat)|^o\d"
    r"|gemini-(?!1\.|2\.0)"
)
_ONLY_ON_RESPONSES = re.compile(r"^gpt-.*-(codex|pro)\b|^codex-|^o\d-pro")
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?\b")
# From this version on, Chat Completions refuses function tools unless reasoning is off.
_TOOLS_NEED_RESPONSES = (5, 4)


def output_limit(model: str | None) -> int | None:
    """Return the output limit to state, or None for a model whose own limit may be smaller."""
    return OUTPUT_LIMIT if _TAKES_OUTPUT_LIMIT.search(model or "") else None


def needs_responses(api: str | None, model: str | None, uses_tools: bool = True) -> bool:
    """Return whether a model must be asked through OpenAI's Responses API, and not through Chat."""
    if api != "openai" or not model:
        return False
    match = _GPT_VERSION.match(model)
    version = (int(match[1]), int(match[2] or 0)) if match else (0, 0)
    return bool(_ONLY_ON_RESPONSES.search(model)) or (
        uses_tools and version >= _TOOLS_NEED_RESPONSES
    )


def needs_chat(api: str, arm: Arm) -> bool:
    """Return whether to use Chat, since servers that imitate OpenAI seldom speak Responses."""
    is_imitation = api == "openai" and arm.provider not in (None, "openai")
    return is_imitation and not needs_responses(api, arm.model)


def litellm_options(
    api: str | None, model: str | None, effort: str | None, on_responses: bool
) -> Json:
    """Return options in the API's own words, as LiteLLM drops or converts an unknown model's."""
    limit = output_limit(model)
    options: Json
    if api == "anthropic":
        options = {"max_tokens": limit, "output_config": effort and {"effort": effort}}
    elif api == "google":
        # With no thinkingConfig at all, LiteLLM lowers the thinking of the models that it knows.
        options = {
            "max_tokens": limit,
            "thinkingConfig": {"thinkingLevel": effort} if effort else {},
        }
    elif on_responses:
        options = {"max_output_tokens": limit, "reasoning": effort and {"effort": effort}}
    else:
        options = {
            "max_completion_tokens": limit,
            "extra_body": effort and {"reasoning_effort": effort},
        }
    return {name: value for name, value in options.items() if value is not None}
