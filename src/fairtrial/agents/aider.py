"""Aider."""

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, PROMPT_PATH, Brief, Launch, Package
from fairtrial.agents.model_settings import litellm_options, needs_responses
from fairtrial.files.sandbox_paths import HOME
from fairtrial.records.arm import Arm

_SETTINGS_FILE = ".model-settings.yml"
_FORMATS = ("whole", "diff", "diff-fenced", "udiff", "udiff-simple", "patch", "architect")
_UNATTENDED = """--yes-always --no-stream --no-auto-commits --no-gitignore --no-analytics
    --no-check-update --no-show-release-notes --no-show-model-warnings --no-pretty --no-fancy-input
    --no-detect-urls --no-check-model-accepts-settings""".split()  # noqa: SIM905


class Aider:
    """Runs Aider on one message, with no commits and no questions."""

    package = Package("pypi", "aider-chat", "0.86.2", "aider", needs_old_python=True)
    apis = base.ALL_APIS
    settings = (*PROGRAM_SETTINGS, "edit_format")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return base.check_model_and_effort(arm) or base.check_choice(
            "edit_format", arm.edit_format, _FORMATS
        )

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        command = [f"{INSTALLED}/bin/aider", *_UNATTENDED, "--message-file", PROMPT_PATH]
        model = base.litellm_model(brief)
        if needs_responses(brief.api, arm.model, uses_tools=False):
            model = f"openai/responses/{arm.model}"
        # Current models refuse its temperature of 0, so no model is sent one.
        options = litellm_options(brief.api, arm.model, arm.effort, on_responses=False)
        settings = [{"name": "aider/extra_params", "extra_params": options | {"temperature": None}}]
        command += ["--model", model, "--model-settings-file", f"{HOME}/{_SETTINGS_FILE}"]
        command += ["--chat-history-file", f"{HOME}/.chat.md"]
        command += ["--input-history-file", f"{HOME}/.input"]
        command += base.option("--edit-format", arm.edit_format)
        # It reads no instructions file unless it is told to.
        command += [f"--read={path}" for path in brief.added_files if path.endswith(".md")]
        command += arm.args
        files = {_SETTINGS_FILE: base.json_file(settings)}
        return Launch(
            command, base.litellm_variables(brief), files, litter=[".aider.tags.cache.v4"]
        )
