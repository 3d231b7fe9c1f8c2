"""The arms that `--against` and `--ablate` make from one, by varying its set-up."""

from fairtrial.agents.registry import harness_named, harnesses
from fairtrial.agents.sections import sections_of
from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError
from fairtrial.output.format import format_list
from fairtrial.records.arm import WORKING_TREE, Arm
from fairtrial.records.gate_criteria import NEW_INSTRUCTIONS, OLD_INSTRUCTIONS
from fairtrial.records.manifest import WHOLE_FILE, RunSelection
from fairtrial.running.arm_files import BadSetting, markdown_text, read_arm_files
from fairtrial.running.arms import choose_arms, resolve_arm

MAX_SECTIONS = 20


class NothingToTest(FairtrialError):
    """The set-up is the same on both sides of `--against`."""


def arms_to_run(config: Config, selection: RunSelection) -> dict[str, Arm]:
    """Return the arms that a selection names, or those that it asks to have made from one."""
    arms = choose_arms(config, selection.arms)
    if not (selection.against or selection.ablate):
        return arms
    option = "`--against`" if selection.against else "`--ablate`"
    if selection.against and selection.ablate:
        raise FairtrialError("`--against` and `--ablate` are two experiments", "Run one at a time.")
    if selection.arms and len(arms) > 1:
        raise FairtrialError(f"{option} makes its arms from one", "Name only that one.")
    name, arm = next(iter(arms.items()))
    resolve_arm(config, name, arm, check_keys=False)  # Its own faults are shown under its own name.
    if "instructions" not in harness_named(arm.harness).settings:
        able = [
            key
            for key, each in harnesses().items()
            if each.package and "instructions" in each.settings
        ]
        cause = f"arm {name} uses {arm.harness}, which loads no instructions from a repository"
        raise FairtrialError(cause, f"Name an arm with {format_list(able, conjunction='or')}.")
    try:
        if selection.against:
            return _before_and_after(config, arm, selection.against)
        return _without_each_section(config, arm, selection.ablate or "")
    except BadSetting as error:
        _, cause, fix = error.args
        raise FairtrialError(f"{option}: {cause}", fix) from None


def _before_and_after(config: Config, arm: Arm, revision: str) -> dict[str, Arm]:
    old, new = arm.replace(instructions=revision), arm.replace(instructions=WORKING_TREE)
    if read_arm_files(config, old) == read_arm_files(config, new):
        cause = f"the agents' set-up is the same in {revision} and in the working tree"
        fix = "Edit AGENTS.md, CLAUDE.md, a skill or .mcp.json first, or name an earlier revision."
        raise NothingToTest(cause, fix)
    return {OLD_INSTRUCTIONS: old, NEW_INSTRUCTIONS: new}


def _without_each_section(config: Config, arm: Arm, path: str) -> dict[str, Arm]:
    whole = arm.replace(instructions=arm.instructions or WORKING_TREE, omit_section=None)
    sections = sections_of(markdown_text(config, read_arm_files(config, whole), path))
    if not 2 <= len(sections) <= MAX_SECTIONS:
        found = len(sections) or "no"
        cause = (
            f"`--ablate` takes 2 to {MAX_SECTIONS} sections, and {path} has {found} of one level"
        )
        raise FairtrialError(cause, "Group its text under headings, such as `## Testing`.")
    return {WHOLE_FILE: whole} | {
        f"without-{section.name}": whole.replace(omit_section=f"{path}#{section.name}")
        for section in sections
    }
