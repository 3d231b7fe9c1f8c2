"""Sources made by hand, for the tests of exports."""

from fairtrial.features.results.source import ArmInfo, Source, TaskInfo
from support.varied import ARMS, COST, varied  # noqa: F401


def source_of(*trials, **more):
    arms = {trial.arm: ArmInfo(trial.arm) for trial in trials}
    return Source("", arms, {t.task: TaskInfo(category=t.task) for t in trials}, trials, **more)
