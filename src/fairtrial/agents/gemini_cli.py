"""Google's Gemini CLI."""

from fairtrial.agents.base import (
    INSTALLED,
    PROGRAM_SETTINGS,
    Brief,
    Launch,
    Package,
    json_file,
    needs_model,
    one_of,
)
from fairtrial.files.json_access import Json
from fairtrial.records.arm import Arm

_SETTINGS: Json = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class GeminiCli:
    package = Package("npm", "@google/gemini-cli", "0.72.0", "gemini")
    apis = ("google",)
    settings = (*PROGRAM_SETTINGS, "web_search")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        if not arm.effort:
            return None
        if (arm.model or "").startswith("gemini-2"):
            return "effort", "Gemini 2 models have no thinking level. Remove it."
        return needs_model(arm) or one_of(
            "effort", arm.effort, ("minimal", "low", "medium", "high")
        )

    def launch(self, brief: Brief) -> Launch:
        arm, settings = brief.arm, dict(_SETTINGS)
        if arm.effort:
            config = {
                "generateContentConfig": {"thinkingConfig": {"thinkingLevel": arm.effort.upper()}}
            }
            # It swaps some models for newer ones, and then only the second match applies.
            matches = ({"model": arm.model}, {"overrideScope": "core"})
            settings["modelConfigs"] = {
                "customOverrides": [{"match": m, "modelConfig": config} for m in matches]
            }
        if not arm.web_search:
            settings["tools"] = {"exclude": ["google_web_search", "web_fetch"]}
        command = [
            f"{INSTALLED}/bin/gemini",
            "-o",
            "stream-json",
            "--skip-trust",
            "--approval-mode",
            "yolo",
        ]
        command += ["-m", arm.model] if arm.model else []
        variables = {
            "GOOGLE_GEMINI_BASE_URL": brief.url,
            "GEMINI_API_KEY": brief.key,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        return Launch(
            [*command, *arm.args], variables, {".gemini/settings.json": json_file(settings)}
        )
