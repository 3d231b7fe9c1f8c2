"""What a run is about to do."""

from collections.abc import Iterator, Mapping

from fairtrial.agents.registry import CONTROLS
from fairtrial.output.blocks import Block, Paragraph, TableBlock, warnings
from fairtrial.output.format import dollars, plural
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import total_cost
from fairtrial.records.manifest import Manifest
from fairtrial.records.manifest import RunPreview as RunPreview  # SHIM
from fairtrial.units import format_duration


def preview_blocks(wanted: RunPreview) -> list[Block]:
    manifest = wanted.manifest
    arms = {name: entry.settings for name, entry in manifest.arms.items()}
    said = [_start(wanted), *_spending(wanted, arms)]
    if bar := manifest.contract.bar:
        ending = ", and the run stops once that is settled" if manifest.contract.stop_early else ""
        said.append(f"The bar for {bar.candidate} to replace {bar.baseline} is frozen{ending}.")
    rows = [[name, arm.harness, arm.model or "-", _limits(arm)] for name, arm in arms.items()]
    return [
        Paragraph(" ".join(said)),
        TableBlock(["arm", "harness", "model", "limits of a trial"], rows),
        *warnings(list(_cautions(manifest, arms))),
    ]


def _start(wanted: RunPreview) -> str:
    manifest = wanted.manifest
    design = (
        f"{plural(len(manifest.arms), 'arm')} × {plural(len(manifest.task_names), 'task')} × "
        f"{plural(manifest.contract.trials, 'trial')}"
    )
    start = f"Starting a run of {design}"
    if wanted.resumes:
        start = f"Resuming run {manifest.id} ({design})"
    return (
        f"{start}: {plural(wanted.remaining, 'trial')} to go, {manifest.machine.jobs} at a time, "
        f"sandbox {manifest.machine.sandbox.kind}."
    )


def _spending(wanted: RunPreview, arms: Mapping[str, Arm]) -> Iterator[str]:
    if not wanted.is_paid:
        return
    caps = total_cost(arm.budget.cost_usd for arm in arms.values() if arm.harness not in CONTROLS)
    if caps is not None:
        most = caps / len(arms) * wanted.remaining
        yield f"The trials' budgets allow about {dollars(most)} in all."
    if wanted.cap_usd is None:
        yield "The run has no dollar cap (`--budget USD`)."
    else:
        yield f"The run's cap is {dollars(wanted.cap_usd)}."


def _limits(arm: Arm) -> str:
    budget, limits = arm.budget, [format_duration(arm.envelope.timeout)]
    if budget.turns:
        limits.append(plural(budget.turns, "turn"))
    if budget.tokens:
        limits.append(plural(budget.tokens, "token"))
    if budget.cost_usd is not None:
        limits.append(dollars(budget.cost_usd))
    return ", ".join(limits)


def _cautions(manifest: Manifest, arms: Mapping[str, Arm]) -> Iterator[str]:
    for name, arm in arms.items():
        if arm.login:
            yield f"The agent of arm {name} can read its login token."
    for name, arm in arms.items():
        if arm.envelope.network == "open":
            yield f"Arm {name} has an open network, so it can look the answers up."
    if not manifest.machine.sandbox.isolated:
        yield "There is no sandbox: agents can read and change all your files."
