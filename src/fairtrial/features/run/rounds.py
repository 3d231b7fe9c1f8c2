"""What happens between a run's blocks: looks at the results, and pauses between rounds."""

import time

from fairtrial.features.results.own_runs import read_run
from fairtrial.features.run.early_stopping import interim_analysis
from fairtrial.output.format import duration, points, with_interval
from fairtrial.output.progress import Progress
from fairtrial.records.manifest import Manifest
from fairtrial.running.order import TrialGroup
from fairtrial.running.progress import RunProgress
from fairtrial.running.scheduler import RunStop, Wait
from fairtrial.stats.stopping import look_points
from fairtrial.store.runs import Run


class RoundController:
    def __init__(
        self,
        run: Run,
        tally: RunProgress,
        progress: Progress,
        round_every: float | None,
        rounds: int | None,
    ) -> None:
        self.run, self.tally, self.progress = run, tally, progress
        self.round_every, self.rounds_left = round_every, rounds
        self._round, self._announced = 0, 0

    def before(self, block: TrialGroup, is_idle: bool) -> RunStop | Wait | None:
        if block.place in self._looks(self.run.manifest):
            # Waiting for the trials under way costs a little time, and no money.
            if not is_idle:
                return Wait(0)
            if halt := self._look(block.place):
                return halt
        if block.trial == self._round or all(key in self.tally.settled for key in block.keys):
            return None
        if self.rounds_left == 0:
            said = f"round {block.trial - 1} of {self.run.manifest.contract.trials} is done"
            return RunStop("paused", said) if is_idle else Wait(0)
        previous = self.tally.round_began.get(block.trial - 1)
        if (
            self.round_every
            and previous
            and (left := previous + self.round_every - time.time()) > 0
        ):
            if self._announced != block.trial:
                self._announced = block.trial
                self.progress.note(f"Round {block.trial} starts in {duration(left)}.")
            return Wait(left)
        self._round = block.trial
        self.rounds_left = None if self.rounds_left is None else self.rounds_left - 1
        return None

    def _looks(self, manifest: Manifest) -> set[int]:
        if not manifest.contract.stop_early:
            return set()
        due = look_points(
            len(manifest.task_names), manifest.contract.trials, bool(manifest.suite.weights)
        )
        return set(due) - {look.blocks for look in manifest.looks}

    def _look(self, blocks: int) -> RunStop | None:
        """Only at a complete prefix of the order, with no retry pending and nothing beyond it."""
        manifest, tally = self.run.manifest, self.tally
        if tally.last_attempt_number or len(tally.settled) != blocks * len(manifest.arms):
            return None
        assert manifest.contract.bar
        look = interim_analysis(
            read_run(self.run), manifest.contract.bar, blocks, manifest.contract.trials
        )
        self.run.update(manifest.replace(looks=(*manifest.looks, look)))
        gap = f"{with_interval(look.difference, points)} points"
        if look.outcome == "continue":
            note = f" ({look.note})" if look.note else ""
            self.progress.note(f"After {len(tally.settled)} trials: {gap}; going on{note}.")
            return None
        why = "the result is clear" if look.outcome == "clear" else "a verdict is unlikely"
        saved = manifest.planned - len(tally.settled)
        return RunStop("settled", f"{why} after {len(tally.settled)} trials, which saves {saved}")
