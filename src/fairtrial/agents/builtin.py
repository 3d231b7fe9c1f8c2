"""Any command as an agent, and the controls that need no model."""

import math
import random
from collections.abc import Collection, Sequence
from statistics import NormalDist

from fairtrial.agents.base import ALL_APIS, INSTRUCTION_SETTINGS, Brief, Launch, Package
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import File, prefix_paths
from fairtrial.records.arm import Arm

# How much of a simulated outcome's variance belongs to the task: a hard one is hard for all.
TASK_SHARE = 0.5
# A simulated trial costs between these multiples of the average that its arm names.
LEAST_OF_SIMULATED_COST, MOST_OF_SIMULATED_COST = 0.5, 1.5


class _NoPackage:
    package: Package | None = None
    apis: Sequence[str] = ()
    settings: Collection[str] = ()

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return None


class Command(_NoPackage):
    """Runs the arm's shell command, with every API's address and key set to the gateway's."""

    apis = ALL_APIS
    settings = (
        *("command", "model", "provider", "effort", "version", "edit_format"),
        *("env", "files", "mounts", "web_search"),
        *INSTRUCTION_SETTINGS,
    )

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        variables = {
            "ANTHROPIC_BASE_URL": brief.url,
            "OPENAI_BASE_URL": f"{brief.url}/v1",
            "GOOGLE_GEMINI_BASE_URL": brief.url,
        }
        for maker in ("ANTHROPIC", "OPENAI", "GEMINI", "GOOGLE"):
            variables[f"{maker}_API_KEY"] = brief.key
        settings = {"MODEL": arm.model, "EFFORT": arm.effort, "EDIT_FORMAT": arm.edit_format}
        variables |= {name: value for name, value in settings.items() if value}
        return Launch(["sh", "-c", arm.command or ""], variables)


class Noop(_NoPackage):
    """Changes nothing."""

    def launch(self, brief: Brief) -> Launch:
        return Launch(["true"])


class Reference(_NoPackage):
    """Writes the reference fix, which is then captured and graded like any agent's work."""

    def launch(self, brief: Brief) -> Launch:
        return Launch(
            ["true"], files=prefix_paths(PROJECT, brief.reference), applies_reference=True
        )


class Simulated(_NoPackage):
    """Writes the reference fix with a set probability, and otherwise a note that fixes nothing."""

    settings = ("solve_rate", "simulated_cost_usd", *INSTRUCTION_SETTINGS)

    def launch(self, brief: Brief) -> Launch:
        rate = 0.5 if brief.arm.solve_rate is None else brief.arm.solve_rate
        task_draw, trial_draw = (random.Random(seed).gauss() for seed in brief.luck)
        draw = math.sqrt(TASK_SHARE) * task_draw + math.sqrt(1 - TASK_SHARE) * trial_draw
        failure = {"NOTES.txt": File(b"This simulated agent did not solve the task.\n")}
        if NormalDist().cdf(draw) < rate:
            return Reference().launch(brief)
        return Launch(["true"], files=prefix_paths(PROJECT, failure))


def simulated_cost(arm: Arm, seed: str) -> float | None:
    """Return what a trial of a simulated arm pretends to have cost, if the arm names an average."""
    if arm.simulated_cost_usd is None:
        return None
    multiple = random.Random(seed).uniform(LEAST_OF_SIMULATED_COST, MOST_OF_SIMULATED_COST)
    return round(multiple * arm.simulated_cost_usd, 4)
