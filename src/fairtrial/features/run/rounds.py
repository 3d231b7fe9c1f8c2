"""What happens between a run's groups of trials: the stopping rule, and pauses between rounds."""

import time
from dataclasses import dataclass, replace

import numpy as np

from fairtrial.features.gate.decision import decide
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable, on_shared_tasks
from fairtrial.features.run.swap import swap_analysis
from fairtrial.output.format import duration, format_list, points, with_interval
from fairtrial.output.progress import Progress
from fairtrial.records.base import now
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.running.machine import ROUNDING_ERROR
from fairtrial.running.run_progress import RunProgress
from fairtrial.running.scheduler import RunStop, TrialGroup, Wait
from fairtrial.stats import stopping
from fairtrial.stats.difference import paired_difference
from fairtrial.stats.swap import look_points
from fairtrial.store.runs import Run


@dataclass
class RoundController:
    """Applies the stopping rule, `--rounds` and `--round-every` before each group starts."""

    run: Run
    state: RunProgress
    progress: Progress
    round_every: float | None
    rounds_left: int | None
    current_round: int = 0
    announced_round: int = 0

    def before(self, group: TrialGroup, is_idle: bool) -> RunStop | Wait | None:
        """Return None to let a group start, or else an order to wait or to stop."""
        if self._is_analysis_due(group.index_in_run):
            # Waiting for the trials under way costs a little time, and no money.
            if not is_idle:
                return Wait(0)
            if stop := self._analyse(group.index_in_run):
                return stop
        if group.trial == self.current_round or self.state.settled.issuperset(group.keys):
            return None
        return self._start_round(group.trial, is_idle)

    def _start_round(self, number: int, is_idle: bool) -> RunStop | Wait | None:
        if self.rounds_left == 0:
            message = f"round {number - 1} of {self.run.manifest.contract.trials} is done"
            return RunStop("paused", message) if is_idle else Wait(0)
        previous_began = self.state.round_began.get(number - 1)
        if self.round_every and previous_began:
            delay = previous_began + self.round_every - time.time()
            if delay > 0:
                if self.announced_round != number:
                    self.announced_round = number
                    self.progress.note(f"Round {number} starts in {duration(delay)}.")
                return Wait(delay)
        self.current_round = number
        if self.rounds_left is not None:
            self.rounds_left -= 1
        return None

    def _is_analysis_due(self, groups: int) -> bool:
        manifest = self.run.manifest
        if not manifest.contract.stop_early or any(a.blocks == groups for a in manifest.looks):
            return False
        tasks, rounds = len(manifest.task_names), manifest.contract.trials
        if manifest.contract.stopping_rule:
            return groups in look_points(tasks, rounds)
        return groups in stopping.interim_points(tasks, rounds, bool(manifest.suite.weights))

    def _analyse(self, groups: int) -> RunStop | None:
        """Apply the stopping rule, if exactly the first `groups` are settled and none is open."""
        manifest = self.run.manifest
        design = manifest.contract
        settled = len(self.state.settled)
        dropped = manifest.dropped
        due = sum(manifest.planned_for(arm) if arm in dropped else groups for arm in manifest.arms)
        if self.state.last_attempt_number or settled != due:
            return None
        assert design.bar
        source = read_run(self.run)
        if design.stopping_rule:
            analysis = swap_analysis(source, groups)
        else:
            analysis = _interim_analysis(source, design.bar, groups, design.trials)
        analysis = _once_all_is_decided(source, design.bar, analysis)
        self.run.update(manifest.replace(looks=(*manifest.looks, analysis)))
        if analysis.outcome == "continue":
            gap = with_interval(analysis.difference, points)
            note = f" ({analysis.note})" if analysis.note else ""
            without = f" without {format_list(analysis.dropped)}" if analysis.dropped else ""
            leader = f" for {analysis.leader}" if len(manifest.arms) > 2 else ""
            text = f"After {settled} trials: {gap} points{leader}; going on{without}{note}."
            self.progress.note(text)
            return None
        saved = len(manifest.task_names) * design.trials * len(manifest.arms) - settled
        ending = f"after {settled} trials, which saves {saved}"
        if analysis.outcome == "futile" and design.stopping_rule:
            subject, pronoun = "the candidate is unlikely", "it"
            if len(manifest.arms) > 2:
                subject, pronoun = "no candidate is likely", "them"
            caution = f"That does not show {pronoun} to be worse"
            return RunStop("settled", f"{subject} to be shown better, {ending}. {caution}")
        reason = "the result is clear" if analysis.outcome == "clear" else "a verdict is unlikely"
        return RunStop("settled", f"{reason} {ending}")


def why_no_early_stop(
    table: ResultsTable, criteria: GateCriteria | None, rounds: int
) -> str | None:
    """Return why a design may not stop early, or None if its error rate has been simulated."""
    tasks = table.count_units(np.arange(len(table.tasks)))
    if len(table.arms) != 2:
        return f"it compares two arms, and this run has {len(table.arms)} (`swap` takes more)"
    if criteria and criteria.require == "nothing":
        return "the gate requires neither `better` nor `no_worse`"
    if criteria and criteria.metric:
        return "it compares by pass@1"
    if rounds not in stopping.ROUNDS:
        allowed = f"{stopping.ROUNDS[0]} to {stopping.ROUNDS[-1]}"
        return f"it needs {allowed} trials, and this run has {rounds}"
    if tasks < stopping.MIN_TASKS:
        return f"it needs {stopping.MIN_TASKS} tasks or more"
    if table.is_clustered:
        return "the tasks come from several repositories"
    effective_tasks = 1 / table.weighting(np.arange(len(table.tasks))).q
    needed = max(stopping.MIN_EFFECTIVE_SHARE * tasks, stopping.MIN_TASKS)
    if effective_tasks < needed - ROUNDING_ERROR:
        return "a few tasks hold too much of the weight"
    return None if criteria else "this run has no gate criteria"


def _interim_analysis(
    source: Source, criteria: GateCriteria, groups: int, rounds: int
) -> InterimAnalysis:
    """Decide whether to stop, given a source that holds exactly the run's first `groups`."""
    table = ResultsTable(source)
    baseline, candidate = on_shared_tasks(
        table.arms[table.find_arm(criteria.baseline or "")].counts,
        table.arms[table.find_arm(criteria.candidate or "")].counts,
    )
    weighting = table.weighting(baseline.tasks)
    rounds_done = groups // len(source.tasks)
    advice = stopping.interim_advice(
        baseline.passes, candidate.passes, rounds_done, rounds, weighting, criteria.margin or 0.0
    )
    difference = paired_difference(candidate.shares - baseline.shares, weighting, advice.alpha)
    return InterimAnalysis(
        blocks=groups,
        time=now(),
        outcome=advice.outcome,
        difference=difference.estimate,
        note="" if advice.chance is None else f"{advice.chance:.0%} chance of a verdict",
    )


def _once_all_is_decided(
    source: Source, criteria: GateCriteria, analysis: InterimAnalysis
) -> InterimAnalysis:
    """Let a clear loss end the run. A clear win waits until the other criteria are decided."""
    if analysis.outcome != "clear":
        return analysis
    as_stopped = ResultsTable(replace(source, early_stop=analysis, unfinished=False))
    results = decide(as_stopped, criteria).criteria
    undecided = [result.name for result in results if result.outcome == "inconclusive"]
    gap_result = results[0]
    if undecided and gap_result.outcome != "fail":
        note = f"the gap is clear, but not {format_list(undecided)}"
        return analysis.replace(outcome="continue", note=note)
    return analysis
