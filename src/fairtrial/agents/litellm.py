"""What the harnesses that are built on LiteLLM share."""

from fairtrial.agents.base import Brief

APIS = ("anthropic", "openai", "google")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_ENDPOINTS = {
    "anthropic": ("ANTHROPIC", ""),
    "openai": ("OPENAI", "/v1"),
    "google": ("GEMINI", "/v1beta"),
}


def model_name(brief: Brief) -> str:
    """Return the arm's model, with the prefix by which LiteLLM chooses an API."""
    return f"{'gemini' if brief.api == 'google' else brief.api}/{brief.arm.model}"


def variables(brief: Brief) -> dict[str, str]:
    """Return the variables that point LiteLLM at the gateway."""
    prefix, path = _ENDPOINTS.get(brief.api or "", _ENDPOINTS["anthropic"])
    return {
        f"{prefix}_API_BASE": brief.url + path,
        f"{prefix}_API_KEY": brief.key,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
