"""Load other tools' results, and sum up what was read."""

from fairtrial.features.results.load import load_source
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project


def load(folder, *names):
    return load_source(Project(folder), [str(name) for name in names or ["."]])


def pass_counts(source):
    """Return each arm's passes and trials."""
    outcomes = {name: [t.resolved for t in source.trials if t.arm == name] for name in source.arms}
    return {name: (sum(passes), len(passes)) for name, passes in outcomes.items()}


def warning_text(source):
    return " ".join(warning.text for warning in score(ResultsTable(source)).warnings)
