"""What the harnesses that are built on LiteLLM share."""

from fairtrial.agents.base import Brief

APIS = ("anthropic", "openai", "google")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def model_name(brief: Brief) -> str:
    return f"{'gemini' if brief.api == 'google' else brief.api}/{brief.arm.model}"


def variables(brief: Brief) -> dict[str, str]:
    prefix, path = {"openai": ("OPENAI", "/v1"), "google": ("GEMINI", "/v1beta")}.get(
        brief.api or "", ("ANTHROPIC", "")
    )
    return {
        f"{prefix}_API_BASE": brief.url + path,
        f"{prefix}_API_KEY": brief.key,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
