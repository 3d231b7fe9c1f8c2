"""Google's Gemini CLI."""

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.files.json_access import Json
from fairtrial.records.arm import Arm

_SETTINGS: Json = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class GeminiCli:
    """Runs Gemini CLI with every tool call approved."""

    package = Package("npm", "@google/gemini-cli", "0.72.0", "gemini")
    apis = ("google",)
    settings = (*PROGRAM_SETTINGS, *base.INSTRUCTION_SETTINGS, "mcp", "web_search")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        if not arm.effort:
            return None
        if (arm.model or "").startswith("gemini-2"):
            return "effort", "Gemini 2 models have no thinking level. Remove it."
        levels = ("minimal", "low", "medium", "high")
        return base.check_has_model(arm) or base.check_choice("effort", arm.effort, levels)

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        settings = dict(_SETTINGS)
        if arm.effort:
            thinking = {"thinkingLevel": arm.effort.upper()}
            config = {"generateContentConfig": {"thinkingConfig": thinking}}
            # It swaps some models for newer ones, and then only the second match applies.
            matches = ({"model": arm.model}, {"overrideScope": "core"})
            overrides = [{"match": match, "modelConfig": config} for match in matches]
            settings["modelConfigs"] = {"customOverrides": overrides}
        if brief.mcp:
            settings["mcpServers"] = brief.mcp
        if not arm.web_search:
            settings["tools"] = {"exclude": ["google_web_search", "web_fetch"]}
        command = [f"{INSTALLED}/bin/gemini", "-o", "stream-json", "--skip-trust"]
        command += ["--approval-mode", "yolo"]
        command += base.option("-m", arm.model)
        variables = {
            "GOOGLE_GEMINI_BASE_URL": brief.url,
            "GEMINI_API_KEY": brief.key,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        files = {".gemini/settings.json": base.json_file(settings)}
        return Launch([*command, *arm.args], variables, files)
