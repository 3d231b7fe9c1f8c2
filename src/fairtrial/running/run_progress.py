"""The state of a run's trials: which are settled, and what they have spent."""

from collections import Counter, defaultdict

from fairtrial.records.attempt import NOT_RECORDED, RETRIED, Attempt, Metering, TrialKey, Usage
from fairtrial.records.manifest import Manifest, Preflight
from fairtrial.store.runs import Run

_MOST_OBSERVED_VALUES = 100


class RunProgress:
    """The state of a run's trials, rebuilt from their histories and updated as attempts end."""

    def __init__(self, run: Run | None = None) -> None:
        # A settled trial has a result that counts. The next three are about the other trials.
        self.settled: set[TrialKey] = set()
        self.last_attempt_number: dict[TrialKey, int] = {}
        self.ungraded: dict[TrialKey, Attempt] = {}
        self.faulted: set[TrialKey] = set()
        self._resolved: set[TrialKey] = set()
        self.settled_by_arm: Counter[str] = Counter()
        self.resolved_by_arm: Counter[str] = Counter()
        self.cost_by_arm: dict[str, float] = defaultdict(float)
        self._cut_off_cost_by_arm: dict[str, float] = defaultdict(float)
        # The values that the gateway saw, by arm and then by setting.
        self.observed: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.round_began: dict[int, float] = {}
        self.usage = Usage()
        self.attempts = 0
        self.has_cost = False
        self.cost_complete = True
        self._preflight_cost = 0.0
        if run:
            self._add_stored(run)

    def _add_stored(self, run: Run) -> None:
        for preflight in run.manifest.preflights:
            self.add_preflight(preflight)
        for history in run.histories(with_left_out=True):
            for attempt, _ in history.attempts:
                self.add_spending(attempt)
            if history.key.task in run.manifest.suite.left_out:
                continue
            last, state = history.attempts[-1]
            self.last_attempt_number[history.key] = last.number
            if state == "worked" or (last.waits_for_a_grade and last.stop not in RETRIED):
                self.ungraded[history.key] = last
            elif history.counted:
                self.end_trial(history.counted)

    @property
    def spent(self) -> float:
        """The dollars spent on all attempts and preflights."""
        return sum(self.cost_by_arm.values()) + self._preflight_cost

    def cost_per_trial(self, arm: str) -> float:
        """Return what an arm has spent for each settled trial, leaving out what a cap cut off."""
        return (self.cost_by_arm[arm] - self._cut_off_cost_by_arm[arm]) / self.settled_by_arm[arm]

    def remaining(self, manifest: Manifest) -> int:
        """Return how many of the run's planned trials are not settled."""
        return manifest.planned - len(self.settled)

    def add_spending(self, attempt: Attempt) -> None:
        """Add what an attempt used and what the gateway saw, whether or not it counts."""
        metering = attempt.metering
        self.attempts += 1
        began = attempt.started.timestamp()
        self.round_began[attempt.trial] = min(began, self.round_began.get(attempt.trial, began))
        self._add_usage(metering)
        self.cost_by_arm[attempt.arm] += metering.cost_usd or 0
        if attempt.is_cut_off:
            self._cut_off_cost_by_arm[attempt.arm] += metering.cost_usd or 0
        # The first release recorded no output limit.
        unrecorded = {"output_limits_sent": (NOT_RECORDED,)} if metering.observed else {}
        for setting, values in (unrecorded | dict(metering.observed)).items():
            observed = self.observed[attempt.arm][setting]
            if len(observed) < _MOST_OBSERVED_VALUES:
                observed.update(values)

    def add_preflight(self, preflight: Preflight) -> None:
        """Add what a preflight used, which says nothing about the cost of a trial."""
        self._add_usage(preflight.metering)
        self._preflight_cost += preflight.metering.cost_usd or 0

    def _add_usage(self, metering: Metering) -> None:
        self.usage += metering.usage
        self.has_cost = self.has_cost or metering.cost_usd is not None
        self.cost_complete = self.cost_complete and metering.cost_complete

    def end_trial(self, attempt: Attempt) -> None:
        """Count a trial's last attempt. A trial that a fault ended stays open for a resume."""
        if attempt.stop in RETRIED or attempt.waits_for_a_grade:
            self.faulted.add(attempt.key)
            return
        self.faulted.discard(attempt.key)
        self.settled.add(attempt.key)
        self.last_attempt_number.pop(attempt.key, None)
        self.settled_by_arm[attempt.arm] += 1
        if attempt.grade == "resolved":
            self._resolved.add(attempt.key)
            self.resolved_by_arm[attempt.arm] += 1

    def forget_task(self, task: str) -> None:
        """Stop counting a task's trials. What they spent still counts."""
        for key in {*self.settled, *self.last_attempt_number}:
            if key.task != task:
                continue
            if key in self.settled:
                self.settled_by_arm[key.arm] -= 1
            if key in self._resolved:
                self.resolved_by_arm[key.arm] -= 1
            self.settled.discard(key)
            self.faulted.discard(key)
            self.ungraded.pop(key, None)
            self.last_attempt_number.pop(key, None)
