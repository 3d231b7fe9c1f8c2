"""Where each trial of a run stands, and what has been spent. It is rebuilt from the ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fairtrial.records.attempt import RETRIED, Attempt, TrialKey, Usage
from fairtrial.records.manifest import Totals
from fairtrial.store.runs import History


class RunProgress:
    def __init__(self, histories: Iterable[History] = ()) -> None:
        self.settled: set[TrialKey] = set()
        self.tried: dict[TrialKey, int] = {}
        self.ungraded: dict[TrialKey, Attempt] = {}
        self.faulted: set[TrialKey] = set()
        self.resolved: Counter[str] = Counter()
        self.ended: Counter[str] = Counter()
        self.costs: dict[str, float] = defaultdict(float)
        self.observed: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.round_began: dict[int, float] = {}
        self.usage, self.attempts, self.priced, self.cost_complete = Usage(), 0, 0, True
        for history in histories:
            for attempt, _ in history.attempts:
                self.spend(attempt)
            last, state = history.attempts[-1]
            self.tried[history.key] = last.number
            if state == "worked" or (last.grade == "grader_error" and last.stop not in RETRIED):
                self.ungraded[history.key] = last
            elif history.counted:
                self.end(history.counted)

    @property
    def spent(self) -> float:
        return sum(self.costs.values())

    def spend(self, attempt: Attempt) -> None:
        metering = attempt.metering
        self.attempts += 1
        began = attempt.started.timestamp()
        self.round_began[attempt.trial] = min(began, self.round_began.get(attempt.trial, began))
        self.usage += metering.usage
        self.costs[attempt.arm] += metering.cost_usd or 0
        self.priced += metering.cost_usd is not None
        self.cost_complete &= metering.cost_complete
        for name, values in metering.observed.items():
            if len(seen := self.observed[attempt.arm][name]) < 100:
                seen.update(values)

    def end(self, attempt: Attempt) -> None:
        """Count a trial's last attempt. One that a fault ended stays open for a resume."""
        if attempt.stop in RETRIED or attempt.grade == "grader_error":
            self.faulted.add(attempt.key)
            return
        self.faulted.discard(attempt.key)
        self.settled.add(attempt.key)
        self.tried.pop(attempt.key, None)
        self.ended[attempt.arm] += 1
        self.resolved[attempt.arm] += attempt.grade == "resolved"

    def totals(self, earlier: Totals) -> Totals:
        return earlier.replace(
            attempts=self.attempts,
            usage=self.usage,
            cost_usd=round(self.spent, 6) if self.priced else None,
            cost_complete=self.cost_complete,
        )
