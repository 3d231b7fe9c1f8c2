"""Where each trial of a run stands, and what has been spent."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fairtrial.records.attempt import RETRIED, Attempt, TrialKey, Usage
from fairtrial.records.manifest import Manifest
from fairtrial.store.runs import TrialHistory

_MOST_OBSERVED_VALUES = 100


class RunProgress:
    """The state of a run's trials, rebuilt from their histories and updated as attempts end."""

    def __init__(self, histories: Iterable[TrialHistory] = ()) -> None:
        # A settled trial has a result that counts. The next three are about the other trials.
        self.settled: set[TrialKey] = set()
        self.last_attempt_number: dict[TrialKey, int] = {}
        self.ungraded: dict[TrialKey, Attempt] = {}
        self.faulted: set[TrialKey] = set()
        self.settled_by_arm: Counter[str] = Counter()
        self.resolved_by_arm: Counter[str] = Counter()
        self.cost_by_arm: dict[str, float] = defaultdict(float)
        # The values that the gateway saw, by arm and then by setting.
        self.observed: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.round_began: dict[int, float] = {}
        self.usage = Usage()
        self.attempts = 0
        self.has_cost = False
        self.cost_complete = True
        for history in histories:
            for attempt, _ in history.attempts:
                self.add_spending(attempt)
            last, state = history.attempts[-1]
            self.last_attempt_number[history.key] = last.number
            if state == "worked" or (last.grade == "grader_error" and last.stop not in RETRIED):
                self.ungraded[history.key] = last
            elif history.counted:
                self.end_trial(history.counted)

    @property
    def spent(self) -> float:
        """The dollars spent on all attempts."""
        return sum(self.cost_by_arm.values())

    def remaining(self, manifest: Manifest) -> int:
        """Return how many of the run's planned trials are not settled."""
        return manifest.planned - len(self.settled)

    def add_spending(self, attempt: Attempt) -> None:
        """Add what an attempt used and what the gateway saw, whether or not it counts."""
        metering = attempt.metering
        self.attempts += 1
        began = attempt.started.timestamp()
        self.round_began[attempt.trial] = min(began, self.round_began.get(attempt.trial, began))
        self.usage += metering.usage
        self.cost_by_arm[attempt.arm] += metering.cost_usd or 0
        if metering.cost_usd is not None:
            self.has_cost = True
        if not metering.cost_complete:
            self.cost_complete = False
        for setting, values in metering.observed.items():
            observed = self.observed[attempt.arm][setting]
            if len(observed) < _MOST_OBSERVED_VALUES:
                observed.update(values)

    def end_trial(self, attempt: Attempt) -> None:
        """Count a trial's last attempt. A trial that a fault ended stays open for a resume."""
        if attempt.stop in RETRIED or attempt.grade == "grader_error":
            self.faulted.add(attempt.key)
            return
        self.faulted.discard(attempt.key)
        self.settled.add(attempt.key)
        self.last_attempt_number.pop(attempt.key, None)
        self.settled_by_arm[attempt.arm] += 1
        if attempt.grade == "resolved":
            self.resolved_by_arm[attempt.arm] += 1
