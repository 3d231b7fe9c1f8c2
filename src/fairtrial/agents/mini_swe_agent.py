"""mini-swe-agent: one shell tool and no more, so the standard harness for comparing models."""

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.agents.model_settings import litellm_options, needs_responses
from fairtrial.files.json_access import Json
from fairtrial.files.sandbox_paths import HOME
from fairtrial.records.arm import Arm

_UNATTENDED_SETTINGS = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
}


class MiniSweAgent:
    """Runs mini-swe-agent with its own limits turned off."""

    # Later releases of litellm crash it after the first reply.
    package = Package(
        "pypi", "mini-swe-agent", "2.4.6", "mini", also=("litellm==1.81.10",), as_of="2026-12-25"
    )
    apis = base.ALL_APIS
    settings = PROGRAM_SETTINGS

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return base.check_model_and_effort(arm)

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        on_responses = needs_responses(brief.api, arm.model)
        settings: Json = {
            "model_kwargs": litellm_options(brief.api, arm.model, arm.effort, on_responses)
        }
        if on_responses:
            settings["model_class"] = "litellm_response"
        # Its own limits are off, so that every harness is held to the same ones.
        config = {
            "run": {"task": brief.prompt},
            "agent": {"cost_limit": 0, "step_limit": 0},
            "model": settings,
        }
        model = base.litellm_model(brief)
        command = [f"{INSTALLED}/bin/mini", "-m", model, "-y", "--exit-immediately"]
        command += ["-o", f"{HOME}/.history.json", "-c", "mini.yaml", "-c", f"{HOME}/.mini.yaml"]
        variables = base.litellm_variables(brief) | _UNATTENDED_SETTINGS
        command += arm.args
        return Launch(command, variables, {".mini.yaml": base.json_file(config)})
