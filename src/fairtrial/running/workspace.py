"""What an arm changes in a task's workspace and in the agent's home, before the agent starts."""

from collections.abc import Mapping
from dataclasses import dataclass

from fairtrial.agents.instructions import agent_setup, is_agent_setup, is_text_for_a_model
from fairtrial.files.json_access import Json
from fairtrial.files.sandbox_paths import HOME, PROJECT
from fairtrial.files.trees import ChangedTree, Changes, File, Tree, is_under, prefix_paths, text_of
from fairtrial.records.arm import Arm
from fairtrial.records.variables import Variables, read_values
from fairtrial.running.arm_files import IN_HOME


@dataclass(frozen=True)
class ArmSetup:
    """An arm's changes to one task's `workspace`, and its files for the `home` folder.

    `texts` are the instructions and skills that its agent then has, whoever brought them.
    """

    workspace: Changes
    home: Changes
    texts: Mapping[str, str]

    @property
    def files(self) -> dict[str, File | None]:
        """All of its changes, by their paths from the home folder."""
        return {**prefix_paths(PROJECT, self.workspace), **self.home}

    @property
    def added_paths(self) -> list[str]:
        return [f"{HOME}/{path}" for path, file in self.files.items() if file]


def arm_setup(arm: Arm, files: Changes, base: Tree | None) -> ArmSetup:
    """Return how an arm, which brings these files, sets up a base commit or a task's own image."""
    own = {path: file for path, file in files.items() if file}
    removed = [path for path in files if path not in own]

    def is_removed(path: str) -> bool:
        is_replaced = bool(arm.instructions) and is_agent_setup(path)
        return is_replaced or any(is_under(path, each) for each in removed)

    workspace: dict[str, File | None] = {}
    if base is None:
        workspace = {path: None for path in removed if not path.startswith(IN_HOME)}
    elif arm.instructions or removed:
        workspace = dict.fromkeys(filter(is_removed, base.paths))
    workspace |= {path: file for path, file in own.items() if not path.startswith(IN_HOME)}
    home = {path.removeprefix(IN_HOME): own[path] for path in own if path.startswith(IN_HOME)}
    present = agent_setup(ChangedTree(base, workspace)) | own if base else own
    texts = {
        path: text_of(file.data) for path, file in present.items() if is_text_for_a_model(path)
    }
    return ArmSetup(workspace, home, texts)


def mcp_servers(arm: Arm, variables: Mapping[str, str], *, read: bool = True) -> dict[str, Json]:
    """Return an arm's MCP servers as .mcp.json has them. Without `read`, secrets are left out.

    Some programs give a server few of their own variables, so those that it needs are added.
    """

    def values(named: Variables) -> dict[str, str]:
        return read_values(named) if read else {}

    return {
        name: {"type": "http", "url": server.url, "headers": values(server.headers)}
        if server.url
        else {
            "type": "stdio",
            "command": server.command,
            "args": list(server.args),
            "env": {**variables, **values(server.env)},
        }
        for name, server in arm.mcp.items()
    }
