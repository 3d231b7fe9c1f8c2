"""Claude Code."""

import re

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.agents.logins import SelfReport, ending_of_refusal, json_lines
from fairtrial.files.json_access import content_text, get_dict, get_dicts, get_int, get_str
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import File
from fairtrial.gateway.dialects.anthropic import Messages
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Ending, Usage
from fairtrial.records.transcript import Step, ToolCall

_MCP_FILE = ".claude/servers.json"
_UNATTENDED_SETTINGS = (
    "IS_SANDBOX",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
)


class ClaudeCode:
    """Runs Claude Code in print mode, through the gateway or with a login."""

    package = Package("npm", "@anthropic-ai/claude-code", "2.1.358", "claude")
    apis = ("anthropic",)
    settings = (*PROGRAM_SETTINGS, *base.INSTRUCTION_SETTINGS, "mcp", "web_search", "login")
    login_hosts = ("api.anthropic.com", "claude.ai", "platform.claude.com", "console.anthropic.com")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return base.check_choice("effort", arm.effort, ("low", "medium", "high", "xhigh", "max"))

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        command = [f"{INSTALLED}/bin/claude", "-p", "--output-format", "stream-json", "--verbose"]
        command += ["--dangerously-skip-permissions"]
        command += base.option("--model", arm.model)
        command += base.option("--effort", arm.effort)
        if not arm.web_search:
            command.append("--disallowedTools=WebSearch,WebFetch")
        variables = dict.fromkeys(_UNATTENDED_SETTINGS, "1")
        files = {}
        if brief.mcp:
            files[_MCP_FILE] = base.json_file({"mcpServers": brief.mcp})
            command.append(f"--mcp-config={HOME}/{_MCP_FILE}")
        if brief.cloud:
            # The clouds reject beta features that they do not know.
            variables["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
        if brief.cloud == "bedrock" and arm.model:
            # Bedrock knows no model by its plain name, so sub-agents get one that the config names.
            small = (name for name in brief.provider_models if "haiku" in name)
            variables["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = next(small, arm.model)
        if not arm.login:
            variables |= {"ANTHROPIC_BASE_URL": brief.url, "ANTHROPIC_API_KEY": brief.key}
        elif arm.login.file:
            files[".claude/.credentials.json"] = File((brief.login or "").encode())
        else:
            variables["CLAUDE_CODE_OAUTH_TOKEN"] = brief.login or ""
        if arm.login and arm.budget.turns:
            command += ["--max-turns", str(arm.budget.turns)]
        return Launch([*command, *arm.args], variables, files)

    def self_report(self, output: str) -> SelfReport:
        report = SelfReport()
        steps: dict[str, Step] = {}
        calls: dict[str, ToolCall] = {}
        for line in json_lines(output):
            message = get_dict(line, "message")
            if line.get("type") == "assistant" and message.get("model") != "<synthetic>":
                # One reply arrives as several lines, whose usage is only the opening count.
                reply = Messages().reply(message)
                new_step = Step("agent", "", model=reply.model)
                step = steps.setdefault(get_str(message, "id"), new_step)
                step.message += reply.text
                step.reasoning += reply.reasoning
                step.calls += reply.calls
                calls |= {call.id: call for call in reply.calls}
            elif line.get("type") == "user":
                for part in get_dicts(message.get("content")):
                    if call := calls.get(get_str(part, "tool_use_id")):
                        call.result = content_text(part.get("content"))
            elif line.get("type") == "result":
                models = get_dicts(list(get_dict(line, "modelUsage").values()))
                report.usage = Usage(
                    requests=len(steps),
                    input=sum(get_int(model, "inputTokens") for model in models),
                    cache_read=sum(get_int(model, "cacheReadInputTokens") for model in models),
                    cache_write=sum(get_int(model, "cacheCreationInputTokens") for model in models),
                    output=sum(get_int(model, "outputTokens") for model in models),
                )
                cost = line.get("total_cost_usd")
                if isinstance(cost, int | float):
                    guessed = re.search(r'"costBasis":\s*"unknown"', output)
                    report.cost_usd = None if guessed else cost
                if line.get("subtype") == "error_max_turns":
                    report.ending = Ending(stop="turn_limit", detail="it used all its turns")
                elif line.get("is_error"):
                    status = get_int(line, "api_error_status")
                    report.ending = ending_of_refusal(get_str(line, "result"), status)
        report.steps = list(steps.values())
        return report
