"""The swap decision on a source, with fresh trials of the tasks that seem to have regressed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairtrial.config.settings import load_bar
from fairtrial.errors import FairtrialError
from fairtrial.features.gate.criteria import Decision, decide
from fairtrial.features.gate.related_runs import load_with_related_runs
from fairtrial.features.results.load import only_run
from fairtrial.features.results.own_runs import read_confirmations
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.gate_criteria import GateCriteria, with_default_arms
from fairtrial.records.manifest import RunDesign, RunPreview
from fairtrial.running.arms import arm_entry, resolve_arm
from fairtrial.running.execute import RunOptions, RunSpec, execute_run
from fairtrial.stats.regressions import CONFIRMING_TRIALS
from fairtrial.store.runs import Run


@dataclass(frozen=True)
class GateResult:
    decision: Decision
    table: ResultsTable


def gate(
    project: Project,
    sources: Sequence[str] = (),
    *,
    bar_file: Path | None = None,
    baseline: str | None = None,
    candidate: str | None = None,
    progress: Progress | None = None,
    confirm: Callable[[RunPreview], None] | None = None,
) -> GateResult:
    """Fresh trials are run only if `confirm` is given and does not raise."""
    run = only_run(project, sources)
    frozen = run.manifest.contract.bar if run else None
    bar = (
        load_bar(project.folder / bar_file)
        if bar_file
        else project.settings.gate or frozen or GateCriteria()
    )
    known = frozen or (project.settings.gate if bar_file else None) or GateCriteria()
    bar = bar.replace(
        baseline=baseline or bar.baseline or known.baseline,
        candidate=candidate or bar.candidate or known.candidate,
    )
    table = ResultsTable(
        load_with_related_runs(project, sources, [bar.baseline or "", bar.candidate or ""])
    )
    bar = bar.replace(
        **{k: table.name_of(v) for k, v in bar if v and k in ("baseline", "candidate")}
    )
    # The order of a table's rows, or of a command's words, must not choose the baseline.
    if bar.baseline or bar.candidate:
        bar = with_default_arms(bar, list(table.arms))
    elif run:
        bar = with_default_arms(bar, list(project.config.arms))
    decision = decide(table, bar, read_confirmations(run) if run else None)
    if (
        run
        and confirm
        and decision.suspects
        and decision.outcome != "fail"
        and not table.source.unfinished
    ):
        try:
            _run_again(project, run, decision, progress or Progress(), confirm)
            decision = decide(table, bar, read_confirmations(run))
        except FairtrialError as error:
            said = f"The suspect tasks were not run again: {error.cause}. {error.fix or ''}"
            decision = replace(decision, warnings=[*decision.warnings, said])
    return GateResult(decision, table)


def _run_again(
    project: Project,
    run: Run,
    decision: Decision,
    progress: Progress,
    confirm: Callable[[RunPreview], None],
) -> None:
    manifest, config, contenders = run.manifest, project.config, {}
    for name in (decision.comparison.baseline.name, decision.comparison.candidate.name):
        contenders[name] = resolve_arm(config, name, manifest.arms[name].settings)
        if arm_entry(contenders[name]).config_hash != manifest.arms[name].config_hash:
            raise FairtrialError(
                f"the files of arm {name} have changed since the run", "Restore them."
            )
    fresh = read_confirmations(run)
    done = (
        set(fresh.tasks)
        if fresh and not fresh.unfinished and fresh.arms.keys() == contenders.keys()
        else set()
    )
    tasks = [run.task(name) for name in decision.suspects if name not in done]
    contract = RunDesign(trials=CONFIRMING_TRIALS, seed=manifest.contract.seed)
    options = RunOptions(seed=contract.seed, sandbox=manifest.machine.sandbox.kind)
    if tasks:
        outcome = execute_run(
            project,
            RunSpec(contract, contenders, tasks, {}, run.confirmations, manifest.contract.trials),
            options,
            progress,
            confirm,
        )
        if outcome.halt:
            raise FairtrialError(outcome.halt.message, "Run `fairtrial gate` again to go on.")
