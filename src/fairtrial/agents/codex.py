"""OpenAI's Codex CLI."""

import json

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.agents.logins import SelfReport, ending_of_refusal, json_lines
from fairtrial.files.json_access import Json, get_dict, get_int, get_str
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import File
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import Step, ToolCall

_CONFIG = """\
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
[features]
plugins = false
"""

# A provider of our own, since the built-in one first tries a WebSocket.
_PROVIDER = """\
[model_providers.team]
name = "team"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""


class Codex:
    """Runs `codex exec`, through the gateway or with a login."""

    package = Package("npm", "@openai/codex", "0.177.3", "codex")
    apis = ("openai",)
    settings = (*PROGRAM_SETTINGS, *base.INSTRUCTION_SETTINGS, "mcp", "web_search", "login")
    login_hosts = ("chatgpt.com", "auth.openai.com", "api.openai.com")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        if arm.login and arm.budget.turns:
            fix = "With a login, Codex cannot be held to a number of turns: use a timeout."
            return "budget", fix
        return base.check_choice("effort", arm.effort, base.ALL_EFFORTS)

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        settings = {
            "model": arm.model,
            "model_reasoning_effort": arm.effort,
            "model_provider": None if arm.login else "team",
            "web_search": "live" if arm.web_search else "disabled",
        }
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value]
        config = "".join(lines) + _CONFIG
        config += "".join(_server_table(name, server) for name, server in brief.mcp.items())
        if arm.instructions:
            # It reads the settings, hooks and servers in a project's .codex only if it is trusted.
            config += f'[projects."{WORKSPACE}"]\ntrust_level = "trusted"\n'
        variables = {}
        files = {}
        if not arm.login:
            config += _PROVIDER.format(url=brief.url)
            variables["OPENAI_API_KEY"] = brief.key
        elif arm.login.file:
            files[".codex/auth.json"] = File((brief.login or "").encode())
        else:
            variables["CODEX_ACCESS_TOKEN"] = brief.login or ""
        files[".codex/config.toml"] = File(config.encode())
        command = [f"{INSTALLED}/bin/codex", "exec", "--json"]
        command += ["--dangerously-bypass-approvals-and-sandbox"]
        return Launch([*command, *arm.args, "-"], variables, files)

    def self_report(self, output: str) -> SelfReport:
        report = SelfReport()
        for line in json_lines(output):
            kind = line.get("type")
            if kind == "item.completed" and (step := _step(get_dict(line, "item"))):
                report.steps.append(step)
            elif kind == "turn.completed":
                counts = get_dict(line, "usage")
                read = get_int(counts, "cached_input_tokens")
                written = get_int(counts, "cache_write_input_tokens")
                report.ending = None
                report.usage = Usage(
                    # It does not count its requests; each tool call took one, and so did the end.
                    requests=1 + sum(len(step.calls) for step in report.steps),
                    input=max(0, get_int(counts, "input_tokens") - read - written),
                    cache_read=read,
                    cache_write=written,
                    output=get_int(counts, "output_tokens"),
                )
            elif kind == "turn.failed":
                report.ending = ending_of_refusal(get_str(get_dict(line, "error"), "message"))
        return report


def _server_table(name: str, server: Json) -> str:
    """Return an MCP server in TOML, whose strings and lists can be written as JSON's are."""

    def as_toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    def lines(values: Json) -> str:
        return "".join(f"{as_toml(key)} = {as_toml(value)}\n" for key, value in values.items())

    plain = {key: server[key] for key in ("command", "args", "url") if key in server}
    table, values = ("http_headers", "headers") if "url" in server else ("env", "env")
    # Unless it is required, Codex may begin before the server has listed its tools.
    text = f"[mcp_servers.{name}]\n{lines(plain | {'required': True})}"
    return f"{text}[mcp_servers.{name}.{table}]\n{lines(server[values])}"


def _step(item: Json) -> Step | None:
    call_id = get_str(item, "id")
    match item.get("type"):
        case "agent_message":
            return Step("agent", get_str(item, "text"))
        case "reasoning":
            return Step("agent", "", reasoning=get_str(item, "text"))
        case "command_execution":
            arguments = {"command": get_str(item, "command")}
            output = get_str(item, "aggregated_output")
            return Step("agent", "", calls=[ToolCall(call_id, "shell", arguments, output)])
        case "file_change" | "mcp_tool_call" | "web_search" as kind:
            arguments = {key: value for key, value in item.items() if key not in ("id", "type")}
            return Step("agent", "", calls=[ToolCall(call_id, kind, arguments)])
    return None
