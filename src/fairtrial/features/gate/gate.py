"""Run the gate: choose the criteria, decide, and confirm suspect tasks with fresh trials."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fairtrial.config.settings import load_gate_criteria
from fairtrial.errors import FairtrialError
from fairtrial.features.gate.decision import Decision, decide
from fairtrial.features.gate.related_runs import load_with_related_runs
from fairtrial.features.results.load import only_run
from fairtrial.features.results.own_runs import read_confirmations
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.results.warnings import arm_warnings
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.gate_criteria import (
    GateCriteria,
    for_changed_instructions,
    with_default_arms,
)
from fairtrial.records.manifest import RunDesign
from fairtrial.running.arms import arm_entry, arm_with_secrets, resolve_arm
from fairtrial.running.execute import execute_run
from fairtrial.running.preview import RunPreview
from fairtrial.running.request import RunHooks, RunRequest
from fairtrial.stats.regressions import CONFIRMING_TRIALS
from fairtrial.store.runs import Run


def gate(
    project: Project,
    sources: Sequence[str] = (),
    *,
    criteria_file: Path | None = None,
    baseline: str | None = None,
    candidate: str | None = None,
    cap_usd: float | None = None,
    progress: Progress | None = None,
    confirm: Callable[[RunPreview], None] | None = None,
) -> tuple[Decision, Source]:
    """Return the decision and its source. Trials are run only if `confirm` is given and returns."""
    run = only_run(project, sources)
    frozen = run.manifest.contract.bar if run else None
    if criteria_file:
        criteria = load_gate_criteria(project.folder / criteria_file)
    else:
        criteria = project.settings.gate or frozen or GateCriteria()
    if run and run.manifest.contract.choice.against:
        criteria = for_changed_instructions(criteria)
    defaults = frozen or project.settings.gate or GateCriteria()
    baseline = baseline or criteria.baseline or defaults.baseline
    candidate = candidate or criteria.candidate or defaults.candidate
    source = load_with_related_runs(project, sources, [baseline or "", candidate or ""])
    table = ResultsTable(source)
    criteria = criteria.replace(
        baseline=table.find_arm(baseline) if baseline else None,
        candidate=table.find_arm(candidate) if candidate else None,
    )
    # The order of a table's rows, or of a command's words, must not choose the baseline.
    if baseline or candidate:
        criteria = with_default_arms(criteria, list(table.arms))
    elif run and project.config.arms.keys() <= table.arms.keys():
        criteria = with_default_arms(criteria, list(project.config.arms))
    decision = decide(table, criteria, read_confirmations(run) if run else None)
    needs_trials = decision.suspects and decision.outcome != "fail" and not source.unfinished
    if run and confirm and needs_trials:
        try:
            hooks = RunHooks(confirm=confirm, arm_warnings=arm_warnings)
            _rerun_suspects(project, run, decision, cap_usd, progress or Progress(), hooks)
            decision = decide(table, criteria, read_confirmations(run))
        except FairtrialError as error:
            text = f"The suspect tasks were not run again: {error.cause}. {error.fix or ''}"
            warning = CodedWarning(WarningCode.SUSPECTS_NOT_CONFIRMED, text)
            decision = replace(decision, warnings=[*decision.warnings, warning])
    return decision, source


def _rerun_suspects(
    project: Project,
    run: Run,
    decision: Decision,
    cap_usd: float | None,
    progress: Progress,
    hooks: RunHooks,
) -> None:
    """Run fresh trials of the suspect tasks that have none, with the arms as they were."""
    manifest = run.manifest
    arms = {}
    for name in (decision.comparison.baseline.name, decision.comparison.candidate.name):
        arm = arm_with_secrets(project.config, name, manifest.arms[name].settings)
        arms[name] = resolve_arm(project.config, name, arm)
        if arm_entry(arms[name]).config_hash != manifest.arms[name].config_hash:
            cause = f"the files of arm {name} have changed since the run"
            raise FairtrialError(cause, "Restore them.")
    suspects = decision.suspects
    earlier = read_confirmations(run)
    if earlier and not earlier.unfinished and earlier.arms.keys() == arms.keys():
        suspects = [name for name in suspects if name not in earlier.tasks]
    if not suspects:
        return
    request = RunRequest(
        design=RunDesign(trials=CONFIRMING_TRIALS, seed=manifest.contract.seed),
        arms=arms,
        tasks=[run.task(name) for name in suspects],
        runs=run.confirmations,
        confirms=run,
        cap_usd=cap_usd,
        earlier_trials=manifest.contract.trials,
        seed_is_fixed=True,
        sandbox=manifest.machine.sandbox.kind,
    )
    if stop := execute_run(project, request, progress, hooks).stop:
        option = " with a larger `--budget`" if stop.kind == "budget" else ""
        raise FairtrialError(stop.message, f"Run `fairtrial gate` again{option} to go on.")
