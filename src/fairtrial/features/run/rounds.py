"""What happens between a run's groups of trials: interim analyses, and pauses between rounds."""

import time

from fairtrial.features.results.own_runs import read_run
from fairtrial.features.run.early_stopping import interim_analysis
from fairtrial.output.format import duration, points, with_interval
from fairtrial.output.progress import Progress
from fairtrial.running.order import TrialGroup
from fairtrial.running.progress import RunProgress
from fairtrial.running.scheduler import RunStop, Wait
from fairtrial.stats.stopping import interim_points
from fairtrial.store.runs import Run


class RoundController:
    """Applies the stopping rule, `--rounds` and `--round-every` before each group starts."""

    def __init__(
        self,
        run: Run,
        state: RunProgress,
        progress: Progress,
        round_every: float | None,
        rounds: int | None,
    ) -> None:
        self._run = run
        self._state = state
        self._progress = progress
        self._round_every = round_every
        self._rounds_left = rounds
        self._current_round = 0
        self._announced_round = 0

    def before(self, group: TrialGroup, is_idle: bool) -> RunStop | Wait | None:
        """Return None to let a group start, or else an order to wait or to stop."""
        if self._is_analysis_due(group.index_in_run):
            # Waiting for the trials under way costs a little time, and no money.
            if not is_idle:
                return Wait(0)
            if stop := self._analyse(group.index_in_run):
                return stop
        if group.trial == self._current_round or self._state.settled.issuperset(group.keys):
            return None
        return self._start_round(group.trial, is_idle)

    def _start_round(self, number: int, is_idle: bool) -> RunStop | Wait | None:
        if self._rounds_left == 0:
            message = f"round {number - 1} of {self._run.manifest.contract.trials} is done"
            return RunStop("paused", message) if is_idle else Wait(0)
        previous_began = self._state.round_began.get(number - 1)
        if self._round_every and previous_began:
            delay = previous_began + self._round_every - time.time()
            if delay > 0:
                if self._announced_round != number:
                    self._announced_round = number
                    self._progress.note(f"Round {number} starts in {duration(delay)}.")
                return Wait(delay)
        self._current_round = number
        if self._rounds_left is not None:
            self._rounds_left -= 1
        return None

    def _is_analysis_due(self, groups: int) -> bool:
        manifest = self._run.manifest
        if not manifest.contract.stop_early or any(a.blocks == groups for a in manifest.looks):
            return False
        is_weighted = bool(manifest.suite.weights)
        return groups in interim_points(
            len(manifest.task_names), manifest.contract.trials, is_weighted
        )

    def _analyse(self, groups: int) -> RunStop | None:
        """Apply the stopping rule, if exactly the first `groups` are settled and none is open."""
        manifest = self._run.manifest
        design = manifest.contract
        settled = len(self._state.settled)
        if self._state.last_attempt_number or settled != groups * len(manifest.arms):
            return None
        assert design.bar
        analysis = interim_analysis(read_run(self._run), design.bar, groups, design.trials)
        self._run.update(manifest.replace(looks=(*manifest.looks, analysis)))
        if analysis.outcome == "continue":
            gap = with_interval(analysis.difference, points)
            note = f" ({analysis.note})" if analysis.note else ""
            self._progress.note(f"After {settled} trials: {gap} points; going on{note}.")
            return None
        reason = "the result is clear" if analysis.outcome == "clear" else "a verdict is unlikely"
        saved = manifest.planned - settled
        return RunStop("settled", f"{reason} after {settled} trials, which saves {saved}")
