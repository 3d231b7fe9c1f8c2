"""Choose the two arms to compare, where the command line does not name both."""

from collections.abc import Sequence

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.decision import with_swap_candidate
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import format_list
from fairtrial.project import Project
from fairtrial.records.gate_criteria import GateCriteria, with_default_arms


def choose_pair(
    project: Project, names: Sequence[str], baseline: str | None, candidate: str | None
) -> tuple[str, str]:
    """Return the baseline and the candidate: those given, those of a run's criteria, or its two.

    The order of a file's rows never chooses the baseline.
    """
    if baseline and candidate:
        return baseline, candidate
    run = only_run(project, names)
    criteria = GateCriteria().replace(baseline=baseline, candidate=candidate)
    if run and not (baseline or candidate):
        criteria = run.manifest.contract.bar or criteria
        if run.manifest.contract.stopping_rule:
            criteria = with_swap_candidate(ResultsTable(load_source(project, names)), criteria)
    arms = list(run.manifest.arms if run else load_source(project, names).arms)
    if run or baseline or candidate:
        criteria = with_default_arms(criteria, arms)
    if not (criteria.baseline and criteria.candidate):
        fix = f"Pass `--baseline ARM --candidate ARM`, from: {format_list(arms, 12)}."
        raise FairtrialError("it is not clear which two arms to compare", fix)
    return criteria.baseline, criteria.candidate
