"""Which dollar cap applies to a run that is started, resumed, or confirmed by the gate."""

import math
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.records.manifest import StoredCap
from fairtrial.running.request import RunRequest
from fairtrial.running.run_progress import RunProgress
from fairtrial.store.runs import Run


@dataclass(frozen=True)
class SpendingLimit:
    """The cap in force, and what the other runs that share it have spent."""

    stored: StoredCap
    spent_elsewhere_usd: float = 0.0

    @property
    def usd(self) -> float | None:
        return self.stored.usd


def choose_cap(given: float | None, configured: float | None, stored: StoredCap) -> StoredCap:
    """Return the cap that the user gave last. An infinite one lifts the cap.

    The config's value counts as given when it is new or has changed. Removing it changes nothing.
    """
    if given is not None and math.isnan(given):
        raise FairtrialError("the budget is not a number", "Give dollars, such as `--budget 50`.")
    usd = stored.usd
    if given is not None:
        usd = given
    elif configured is not None and configured != stored.configured_usd:
        usd = configured
    return StoredCap(usd=None if usd == math.inf else usd, configured_usd=configured)


def spending_limit(
    request: RunRequest, configured: float | None, earlier: Run | None
) -> SpendingLimit:
    """Return the limit of a request, which resumes `earlier` if that is given.

    A run shares its cap with the runs that confirm it.
    """
    owner = request.confirms or earlier
    if owner is None:
        return SpendingLimit(choose_cap(request.cap_usd, configured, _inherited_cap(request)))
    cap = choose_cap(request.cap_usd, configured, owner.manifest.cap)
    if cap.usd is None:
        return SpendingLimit(cap)
    sharing = owner.with_confirmations()
    others = [run for run in sharing if not earlier or run.root != earlier.root]
    return SpendingLimit(cap, sum(RunProgress(run).spent for run in others))


def _inherited_cap(request: RunRequest) -> StoredCap:
    """Return the cap of the latest run if no trial of that one worked, as this is another try."""
    runs = request.runs.all()
    if runs and runs[-1].manifest.cap.usd and runs[-1].is_false_start:
        return runs[-1].manifest.cap
    return StoredCap()
