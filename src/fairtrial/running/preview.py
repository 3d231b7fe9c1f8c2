"""The summary of a run that is shown before anything is spent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fairtrial.agents.registry import CONTROLS
from fairtrial.output.blocks import Block, Paragraph, TableBlock
from fairtrial.output.format import dollars, plural
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import total_cost
from fairtrial.records.manifest import Manifest
from fairtrial.selection.authors import author_warnings
from fairtrial.selection.instructions import described_fix_warnings
from fairtrial.units import format_duration


@dataclass(frozen=True)
class RunPreview:
    """What a run is about to do. `remaining` counts its trials that are not settled."""

    manifest: Manifest
    remaining: int
    cap_usd: float | None
    is_paid: bool


def preview_blocks(preview: RunPreview) -> list[Block]:
    """Return a summary of the run, a table of its arms, and warnings about weak isolation."""
    manifest = preview.manifest
    design = manifest.contract
    arms = {name: entry.settings for name, entry in manifest.arms.items()}
    counts = {"arm": len(arms), "task": len(manifest.task_names), "trial": design.trials}
    size = " × ".join(plural(count, noun) for noun, count in counts.items())
    # Only a stored run has an id.
    start = f"Resuming run {manifest.id} ({size})" if manifest.id else f"Starting a run of {size}"
    pace = f"{manifest.machine.jobs} at a time, sandbox {manifest.machine.sandbox.kind}"
    sentences = [f"{start}: {plural(preview.remaining, 'trial')} to go, {pace}."]
    if preview.is_paid:
        sentences += _spending(preview, arms)
    if criteria := design.bar:
        ending = ", and the run stops once they are settled" if design.stop_early else ""
        subject = (
            f"The criteria for {criteria.candidate or 'a candidate'} to replace {criteria.baseline}"
        )
        sentences.append(f"{subject} are recorded with the run{ending}.")
    if manifest.image_task_names:
        sentences.append("A task that states its own time, CPU or memory gets those instead.")
    rows = [
        [name, arm.harness, arm.model or "-", _limits(arm, manifest)] for name, arm in arms.items()
    ]
    return [
        Paragraph(" ".join(sentences)),
        TableBlock(["arm", "harness", "model", "limits of a trial"], rows),
        *warning_blocks(
            [
                *_isolation_warnings(preview, arms),
                *author_warnings(manifest),
                *described_fix_warnings(manifest),
            ]
        ),
    ]


def _spending(preview: RunPreview, arms: Mapping[str, Arm]) -> Iterator[str]:
    caps = total_cost(arm.budget.cost_usd for arm in arms.values() if arm.harness not in CONTROLS)
    if caps is not None:
        most = caps / len(arms) * preview.remaining
        yield f"The trials' budgets allow about {dollars(most)} in all."
    if preview.cap_usd is None:
        yield "The run has no dollar cap (`--budget USD`)."
    else:
        yield f"The run's cap is {dollars(preview.cap_usd)}."


def _limits(arm: Arm, manifest: Manifest) -> str:
    limits = [format_duration(arm.envelope.timeout)]
    if 0 < manifest.tasks_stating("timeout") == len(manifest.task_names):
        limits = [f"{arm.envelope.timeout_multiplier or 1:g}× each task's own time"]
    if arm.budget.turns:
        limits.append(plural(arm.budget.turns, "turn"))
    if arm.budget.tokens:
        limits.append(plural(arm.budget.tokens, "token"))
    if arm.budget.cost_usd is not None:
        limits.append(dollars(arm.budget.cost_usd))
    return ", ".join(limits)


def _isolation_warnings(preview: RunPreview, arms: Mapping[str, Arm]) -> Iterator[CodedWarning]:
    for name, arm in arms.items():
        if arm.login:
            text = f"The agent of arm {name} can read its login token."
            yield CodedWarning(WarningCode.LOGIN_USED, text)
    for name, arm in arms.items():
        if arm.envelope.network == "open":
            text = f"Arm {name} has an open network, so it can look the answers up."
            yield CodedWarning(WarningCode.OPEN_NETWORK, text)
    if not preview.manifest.machine.sandbox.isolated:
        text = "There is no sandbox: agents can read and change all your files."
        yield CodedWarning(WarningCode.NO_SANDBOX, text)
