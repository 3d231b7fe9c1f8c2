"""Aider."""

from fairtrial.agents import litellm
from fairtrial.agents.base import (
    INSTALLED,
    PROGRAM_SETTINGS,
    PROMPT_PATH,
    Brief,
    Launch,
    Package,
    check_choice,
    check_has_model,
    option,
)
from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.records.arm import Arm

_FORMATS = ("whole", "diff", "diff-fenced", "udiff", "udiff-simple", "patch", "architect")
_UNATTENDED = """--yes-always --no-stream --no-auto-commits --no-gitignore --no-analytics
    --no-check-update --no-show-release-notes --no-show-model-warnings --no-pretty --no-fancy-input
    --no-detect-urls --no-check-model-accepts-settings""".split()  # noqa: SIM905


class Aider:
    """Runs Aider on one message, with no commits and no questions."""

    package = Package("pypi", "aider-chat", "0.86.2", "aider")
    apis = litellm.APIS
    settings = (*PROGRAM_SETTINGS, "edit_format")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        if arm.effort and api != "openai":
            return (
                "effort",
                "Aider sends it only to OpenAI's API. Use `args: --thinking-tokens 8k`.",
            )
        return (
            check_has_model(arm)
            or check_choice("effort", arm.effort, litellm.EFFORTS)
            or check_choice("edit_format", arm.edit_format, _FORMATS)
        )

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        command = [f"{INSTALLED}/bin/aider", *_UNATTENDED, "--message-file", PROMPT_PATH]
        command += ["--model", litellm.model_name(brief)]
        command += ["--chat-history-file", f"{HOME}/.chat.md"]
        command += ["--input-history-file", f"{HOME}/.input"]
        command += option("--reasoning-effort", arm.effort)
        command += option("--edit-format", arm.edit_format)
        # It reads no instructions file unless it is told to.
        command += [f"--read={WORKSPACE}/{path}" for path in arm.files if path.endswith(".md")]
        return Launch(
            [*command, *arm.args], litellm.variables(brief), litter=[".aider.tags.cache.v4"]
        )
