"""What a feature asks the engine to run, and the hooks through which it takes part."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.records.arm import Arm
from fairtrial.records.manifest import RunDesign
from fairtrial.records.task import Task
from fairtrial.running.preview import RunPreview
from fairtrial.running.run_progress import RunProgress
from fairtrial.running.scheduler import BeforeGroup
from fairtrial.running.spec import ResolvedArm
from fairtrial.store.runs import Run, Runs


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """A run in full: what to run, where to store it, and with what means."""

    design: RunDesign
    arms: Mapping[str, ResolvedArm]
    tasks: Sequence[Task]
    runs: Runs
    weights: dict[str, float] = field(default_factory=dict)
    # How many trials of each task another run has had, so that these do not repeat their seeds.
    earlier_trials: int = 0
    # If neither the caller nor the config fixes the seed, a run with any seed may be resumed.
    seed_is_fixed: bool = False
    new: bool = False
    # The run that these trials confirm, whose cap they share.
    confirms: Run | None = None
    # None stands for the cap that the run has, or else the config's. Infinity lifts it.
    cap_usd: float | None = None
    # None stands for the config's value, or else for what suits this machine.
    jobs: int | None = None
    sandbox: str | None = None
    # The address of a Dask scheduler. Without one, trials run on this machine.
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunHooks:
    """The steps of a run that belong to the feature that asked for it."""

    # Called before anything is stored or spent. It may raise to prevent the run.
    confirm: Callable[[RunPreview], None] | None = None
    # Called with the tasks that remain once the broken ones are left out. It may raise too.
    check_tasks: Callable[[Sequence[Task], dict[str, float]], object] | None = None
    # Returns the warnings about an arm, given what the gateway saw in its first trial.
    arm_warnings: Callable[[str, Arm, Mapping[str, set[str]]], Iterable[str]] | None = None
    # Makes the function that may delay or stop the run before each group of trials.
    controller: Callable[[Run, RunProgress], BeforeGroup] | None = None
