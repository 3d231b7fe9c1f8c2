"""The settings with which each real agent program is tested."""

from fairtrial.model_names import CLAUDE, GEMINI, GPT

ARMS = {
    "claude-code": {"model": CLAUDE},
    "codex": {"model": GPT},
    "gemini-cli": {"model": GEMINI},
    "copilot": {"model": CLAUDE},
    "opencode": {"model": GPT},
    "pi": {"model": GPT},
    "aider": {"model": GPT, "edit_format": "diff"},
    "mini-swe-agent": {"model": GPT},
}
