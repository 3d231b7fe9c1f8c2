"""Aider."""

from fairtrial.agents import litellm
from fairtrial.agents.base import (
    INSTALLED,
    PROGRAM_SETTINGS,
    PROMPT_PATH,
    Brief,
    Launch,
    Package,
    needs_model,
    one_of,
)
from fairtrial.records.arm import Arm
from fairtrial.sandbox.base import HOME, WORKSPACE

_FORMATS = ("whole", "diff", "diff-fenced", "udiff", "udiff-simple", "patch", "architect")
_UNATTENDED = """--yes-always --no-stream --no-auto-commits --no-gitignore --no-analytics
    --no-check-update --no-show-release-notes --no-show-model-warnings --no-pretty --no-fancy-input
    --no-detect-urls --no-check-model-accepts-settings""".split()  # noqa: SIM905


class Aider:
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
            needs_model(arm)
            or one_of("effort", arm.effort, litellm.EFFORTS)
            or one_of("edit_format", arm.edit_format, _FORMATS)
        )

    def launch(self, brief: Brief) -> Launch:
        arm, model = brief.arm, litellm.model_name(brief)
        command = [
            f"{INSTALLED}/bin/aider",
            *_UNATTENDED,
            "--message-file",
            PROMPT_PATH,
            "--model",
            model,
        ]
        command += [
            "--chat-history-file",
            f"{HOME}/.chat.md",
            "--input-history-file",
            f"{HOME}/.input",
        ]
        command += ["--reasoning-effort", arm.effort] if arm.effort else []
        command += ["--edit-format", arm.edit_format] if arm.edit_format else []
        # It reads no instructions file unless it is told to.
        command += [f"--read={WORKSPACE}/{path}" for path in arm.files if path.endswith(".md")]
        return Launch(
            [*command, *arm.args], litellm.variables(brief), litter=[".aider.tags.cache.v4"]
        )
