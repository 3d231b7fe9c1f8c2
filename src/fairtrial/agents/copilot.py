"""GitHub Copilot CLI."""

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.agents.model_settings import needs_responses, output_limit
from fairtrial.records.arm import Arm

# It holds some models to this, whatever it is told.
_OUTPUT_LIMIT = 32_000


class Copilot:
    """Runs Copilot CLI on a provider's key, with no GitHub account and every tool call approved."""

    package = Package("npm", "@github/copilot", "1.0.102", "copilot")
    apis = ("anthropic", "openai")
    settings = (*PROGRAM_SETTINGS, *base.INSTRUCTION_SETTINGS, "mcp")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return base.check_model_and_effort(arm)

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        variables = {
            # This turns off signing in, telemetry, updates, web tools and GitHub's MCP server.
            "COPILOT_OFFLINE": "true",
            # Exactly "true" also trusts the workspace, so that its skills and hooks are loaded.
            "COPILOT_ALLOW_ALL": "true",
            "COPILOT_MODEL": arm.model or "",
            "COPILOT_PROVIDER_TYPE": brief.api or "openai",
            "COPILOT_PROVIDER_BASE_URL": brief.url,
            "COPILOT_PROVIDER_API_KEY": brief.key,
        }
        if limit := output_limit(arm.model):
            variables["COPILOT_PROVIDER_MAX_OUTPUT_TOKENS"] = str(min(limit, _OUTPUT_LIMIT))
        if brief.api == "openai":
            variables["COPILOT_PROVIDER_BASE_URL"] += "/v1"
            on_responses = needs_responses(brief.api, arm.model)
            variables["COPILOT_PROVIDER_WIRE_API"] = "responses" if on_responses else "completions"
        command = [f"{INSTALLED}/bin/copilot", "--allow-all", "--no-ask-user", "--no-auto-update"]
        command += ["--disable-client-telemetry", "--no-color"]
        command += base.option("--reasoning-effort", arm.effort)
        servers = {name: server | {"tools": ["*"]} for name, server in brief.mcp.items()}
        files = {".copilot/mcp-config.json": base.json_file({"mcpServers": servers})}
        return Launch([*command, *arm.args], variables, files if servers else {})
