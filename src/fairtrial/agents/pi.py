"""Pi."""

import json

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.agents.model_settings import needs_chat, output_limit
from fairtrial.files.json_access import Json
from fairtrial.files.trees import File
from fairtrial.records.arm import Arm

# Pi takes a model's name as a pattern, and gives each model in its table an output limit of its
# own. Its settings cannot correct either for a model that the table lacks, but an extension can.
_EXTENSION = """export default (pi) => pi.on("session_start", async (event, {model}) => {
  const level = pi.getThinkingLevel();
  await pi.setModel({...model, ...%s});
  pi.setThinkingLevel(level);
});
"""


class Pi:
    """Runs Pi with its update checks and downloads turned off."""

    package = Package("npm", "@earendil-works/pi-coding-agent", "1.10.0", "pi", min_node="22.19")
    apis = base.ALL_APIS
    settings = (*PROGRAM_SETTINGS, *base.INSTRUCTION_SETTINGS)

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return base.check_model_and_effort(arm)

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        name = brief.api or "openai"
        provider: Json = {"baseUrl": brief.url + base.API_PATHS[name], "apiKey": brief.key}
        if needs_chat(name, arm):
            name = "team"
            provider["api"] = "openai-completions"
            provider["models"] = [{"id": arm.model, "reasoning": bool(arm.effort)}]
        exact: Json = {"id": arm.model}
        if limit := output_limit(arm.model):
            exact["maxTokens"] = limit
        files = {
            ".pi/agent/models.json": base.json_file({"providers": {name: provider}}),
            ".pi/agent/extensions/model.js": File((_EXTENSION % json.dumps(exact)).encode()),
        }
        command = [f"{INSTALLED}/bin/pi", "--print", "--offline", "--no-session", "--approve"]
        command += ["--provider", name, "--model", arm.model or ""]
        command += base.option("--thinking", "off" if arm.effort == "none" else arm.effort)
        return Launch([*command, *arm.args], {}, files)
