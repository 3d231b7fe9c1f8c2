"""What one process needs to run trials: a sandbox, a gateway, and what it has prepared."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from fairtrial.agents.base import INSTALLED
from fairtrial.agents.install import InstalledHarness, install
from fairtrial.agents.registry import CONTROLS, harness_named
from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError
from fairtrial.files.sandbox_paths import CHECK_SCRIPT, HOME
from fairtrial.files.trees import EXECUTABLE, File
from fairtrial.git import GitError, apply_patch
from fairtrial.grading.grader import Grader
from fairtrial.grading.leaks import Copy, LeakSearch
from fairtrial.grading.quality.checks import ProjectChecks
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.grading.test_writing import TestWritingGrader
from fairtrial.languages.environment import build_environment
from fairtrial.languages.installer import Checkout
from fairtrial.languages.python.interpreters import OUR_SERIES, PYTHON
from fairtrial.records.arm import Arm
from fairtrial.records.task import TEST_WRITING, Flag, Task
from fairtrial.running.image_proof import ImageProof, prove_image_task
from fairtrial.running.image_runner import ImageRunner
from fairtrial.running.spec import ResolvedArm, TrialSettings
from fairtrial.running.workspace import ArmSetup, arm_setup
from fairtrial.sandbox.base import Job, Mount
from fairtrial.sandbox.choose import find_container_tool
from fairtrial.sandbox.container.task_containers import TaskContainers

if TYPE_CHECKING:
    from fairtrial.gateway.server import Gateway

_MOST_REMEMBERED = 4096
_NOT_MADE = object()
Value = TypeVar("Value")


class CommitSource(Protocol):
    """Gives the two sandbox layers of a task's base commit: its files and its .git folder."""

    def files(self, task: Task) -> Path: ...

    def history(self, task: Task) -> Path: ...


@dataclass(frozen=True)
class AgentView:
    """What an agent sees beside its workspace, what is hidden there, and what could not be."""

    mounts: Sequence[Mount] = ()
    hidden: Sequence[Path] = ()
    flags: tuple[Flag, ...] = ()


@dataclass
class _Remembered:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Any = _NOT_MADE


class TrialContext:
    """Prepares each grader, harness and view once, for all the threads that run trials.

    `container_tool` names the program, such as Docker, for tasks that have their own images.
    """

    def __init__(
        self,
        builder: Builder,
        commits: CommitSource,
        private: Sequence[Path],
        container_tool: str = "container",
    ) -> None:
        self.builder = builder
        self.sandbox = builder.sandbox
        self.commits = commits
        self._private = [*private, builder.cache.root]
        self._entry_for = functools.lru_cache(_MOST_REMEMBERED)(lambda key: _Remembered())
        self._lock = threading.Lock()
        self._gateway: Gateway | None = None
        self._container_tool = container_tool
        self._containers: TaskContainers | None = None

    @property
    def gateway(self) -> "Gateway":
        """The gateway, which is started when it is first needed."""
        from fairtrial.gateway.server import Gateway

        with self._lock:
            self._gateway = self._gateway or Gateway()
            return self._gateway

    @property
    def containers(self) -> TaskContainers:
        """The containers of tasks that have their own images. Their tool is found when needed."""

        def python_for(architecture: str) -> Path:
            return self.builder.provide_for_image(PYTHON.package, OUR_SERIES, architecture).folder

        with self._lock:
            if not self._containers:
                tool, cache = find_container_tool(self._container_tool), self.builder.cache
                private = [path for path in self._private if path != cache.root]
                self._containers = TaskContainers(
                    tool, cache, self.sandbox.cancelled, python_for, private
                )
            return self._containers

    def close(self) -> None:
        if self._gateway:
            self._gateway.close()
        if self._containers:
            self._containers.close()

    def image_runner(self, task: Task, settings: TrialSettings) -> ImageRunner:
        """Return the runner of a task with its own image, which is built if it has not been."""
        key = ("image", task.id, task.hash)
        return self._once(
            key, lambda: ImageRunner(task, settings.envelope, self.containers, lambda: self.gateway)
        )

    def image_proof(self, task: Task, settings: TrialSettings) -> ImageProof:
        """Return the grades of such a task's solution, and of doing nothing."""
        runner = self.image_runner(task, settings)
        return self._once(
            ("proof", task.hash), lambda: prove_image_task(runner, self.builder.cache)
        )

    def grader(self, task: Task, settings: TrialSettings) -> Grader:
        """Return a task's grader, building its environment if that has not been done."""
        scope = (settings.regression_scope, settings.regression_time)
        key = ("grader", task.hash, settings.grading_envelope, scope)
        return self._once(key, lambda: self._make_grader(task, settings))

    def checks(self, task: Task, settings: TrialSettings) -> ProjectChecks:
        """Return the lint, format and type commands of a task's project."""
        runner = self.grader(task, settings).test_runner
        key = ("checks", task.hash, settings.lint)
        return self._once(key, lambda: ProjectChecks(runner, self.builder, settings.lint))

    def history(self, task: Task) -> Path:
        """Return the layer that holds the git history of a task's base commit."""
        return self._once(("history", task.facts.base), lambda: self.commits.history(task))

    def setup(self, task: Task, resolved: ResolvedArm, settings: TrialSettings) -> ArmSetup:
        """Return what an arm changes in a task's workspace."""
        base = None if task.has_image else self.grader(task, settings).test_runner.base.tree
        key = ("setup", task.facts.base, resolved.name)
        return self._once(key, lambda: arm_setup(resolved.arm, resolved.files, base))

    def installed(self, arm: Arm, *, portable: bool = False) -> InstalledHarness | None:
        """Install an arm's harness and return it, or return None if it needs no installing.

        A `portable` one runs in any task's own image.
        """
        package = harness_named(arm.harness).package
        if package is None:
            return None
        if arm.version is not None and arm.version != package.version:
            package = dataclasses.replace(package, version=arm.version, as_of=None)
        return self._once(
            (package, portable), lambda: install(self.builder, package, portable=portable)
        )

    def view(self, task: Task, resolved: ResolvedArm, settings: TrialSettings) -> AgentView:
        """Return an agent's mounts, with every copy of the project in them hidden or flagged."""
        arm = resolved.arm
        if task.has_image:  # There is no project of which a copy could give the answer away.
            harness = self.installed(arm, portable=True)
            own = [Mount.in_place(Path(path)) for path in arm.mounts]
            return AgentView([*(harness.mounts if harness else []), *own])
        if arm.harness in CONTROLS:  # Their sandboxes start the project's services too.
            return AgentView(self.grader(task, settings).test_runner.built.mounts)
        key = ("view", task.hash, arm.harness, arm.version, arm.mounts)
        return self._once(key, lambda: self._make_view(task, arm, settings))

    def _make_grader(self, task: Task, settings: TrialSettings) -> Grader:
        base = Checkout(task.facts.base, self.commits.files(task))
        try:
            hidden = apply_patch(base.tree, task.tests)
            fix = apply_patch(base.tree, task.fix or b"")
        except GitError as error:
            cause = f"a patch of task {task.id} does not apply: {error.cause.splitlines()[0]}"
            raise FairtrialError(cause, "Correct the patch, or mine the task again.") from None
        if task.check:
            hidden[CHECK_SCRIPT] = File(task.check, EXECUTABLE)
        environment = task.facts.environment
        built = build_environment(self.builder, environment, base, fix | hidden)
        test_runner = TaskTestRunner(
            self.sandbox, environment, built, base, hidden, fix, settings.grading_envelope
        )
        grader = TestWritingGrader if task.facts.kind == TEST_WRITING else Grader
        return grader(
            task,
            test_runner,
            self.builder.cache,
            settings.regression_scope,
            settings.regression_time,
        )

    def _make_view(self, task: Task, arm: Arm, settings: TrialSettings) -> AgentView:
        test_runner = self.grader(task, settings).test_runner
        harness = self.installed(arm)
        names = settings.answer_files
        cache = self.builder.cache
        search = self._once(("search", names), lambda: LeakSearch(names, self._private, cache))
        system_roots = self._once(("system", names), lambda: self.sandbox.system_files(names))

        def copies_in(roots: Iterable[Path]) -> list[Copy]:
            paths = [root.resolve() for root in roots]
            return [copy for path in paths for copy in search.copies(task, test_runner, path)]

        mounts = [*test_runner.built.mounts, *(harness.mounts if harness else [])]
        mounts += [Mount.in_place(Path(path)) for path in arm.mounts]
        roots = list(system_roots)
        for mount in mounts:
            is_harness = harness is not None and mount.source == harness.folder
            if not is_harness and not any(map(mount.source.is_relative_to, system_roots)):
                roots.append(mount.source)
        hidden = copies_in(roots)
        visible: list[Copy] = []
        if harness and (in_harness := copies_in([harness.folder])):
            if self._starts_without(arm, harness, in_harness):
                hidden += in_harness
            else:
                visible += in_harness
        # The project's own packages cannot be hidden from it, but are no later than its fix.
        visible += [copy for copy in copies_in(test_runner.built.layers[:1]) if copy.has_answer]
        if not self.sandbox.isolation.isolated:
            visible += hidden
            hidden = []
        reachable = sorted({str(copy.place) for copy in visible if copy.may_be_later})
        evidence = ", ".join("/".join(Path(place).parts[-3:]) for place in reachable[:3])
        flags = (Flag(name="answer_reachable", evidence=evidence),) if reachable else ()
        return AgentView(mounts, sorted({copy.place for copy in hidden}), flags)

    def _starts_without(self, arm: Arm, harness: InstalledHarness, copies: Sequence[Copy]) -> bool:
        """Return whether a harness still starts when these copies of the project are hidden."""
        package = harness_named(arm.harness).package
        assert package
        places = sorted({copy.place for copy in copies})

        def probe() -> bool:
            command = [f"{INSTALLED}/bin/{package.program}", "--help"]
            job = Job(command, arm.envelope, folder=HOME, mounts=harness.mounts, hidden=places)
            with self.sandbox.run(job) as finished:
                return finished.exit_code == 0

        return self._once(("probe", *places), probe)

    def _once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return the value remembered under a key. One thread makes it while the others wait."""
        with self._lock:
            entry = self._entry_for(key)
        with entry.lock:
            if entry.value is _NOT_MADE:
                entry.value = make()
            return cast(Value, entry.value)
