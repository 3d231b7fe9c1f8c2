"""One process's means of carrying out trials: sandbox, gateway, and what it has prepared."""

from __future__ import annotations

import dataclasses
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from fairtrial.agents.base import INSTALLED
from fairtrial.agents.install import Installed, install
from fairtrial.agents.registry import CONTROLS, harness_named
from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError
from fairtrial.files.trees import EXECUTABLE, File
from fairtrial.git import GitError, apply_patch
from fairtrial.grading.grader import Grader
from fairtrial.grading.leaks import Copy, LeakSearch
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.environment import build_environment
from fairtrial.languages.generic.runner import CHECK
from fairtrial.languages.installer import Checkout
from fairtrial.records.arm import Arm
from fairtrial.records.task import Flag, Task
from fairtrial.running.spec import ResolvedArm, TrialSettings
from fairtrial.sandbox.base import HOME, Job, Mount

if TYPE_CHECKING:
    from fairtrial.gateway.server import Gateway

REMEMBERED = 4096
Value = TypeVar("Value")


class CommitSource(Protocol):
    """Where a site gets the layers of a task's base commit."""

    def files(self, task: Task) -> Path: ...

    def history(self, task: Task) -> Path: ...


@dataclass(frozen=True)
class AgentView:
    """What an agent sees beside its workspace, what is hidden there, and what could not be."""

    mounts: Sequence[Mount] = ()
    hidden: Sequence[Path] = ()
    flags: tuple[Flag, ...] = ()


class TrialContext:
    def __init__(
        self, builder: Builder, commits: CommitSource, private: Sequence[Path] = ()
    ) -> None:
        self.builder, self.commits, self.sandbox = builder, commits, builder.sandbox
        self.private = [*private, builder.cache.root]
        self._known: OrderedDict[Hashable, tuple[threading.Lock, list[Any]]] = OrderedDict()
        self._lock = threading.Lock()
        self._gateway: Gateway | None = None

    @property
    def gateway(self) -> Gateway:
        from fairtrial.gateway.server import Gateway

        with self._lock:
            self._gateway = self._gateway or Gateway()
            return self._gateway

    def close(self) -> None:
        if self._gateway:
            self._gateway.close()

    def grader(self, task: Task, rules: TrialSettings) -> Grader:
        def make() -> Grader:
            base = Checkout(task.facts.base, self.commits.files(task))
            try:
                hidden, fix = (apply_patch(base.tree, p) for p in (task.tests, task.fix or b""))
            except GitError as error:
                cause = f"a patch of task {task.id} does not apply: {error.cause.splitlines()[0]}"
                raise FairtrialError(cause, "Correct the patch, or mine the task again.") from None
            environment = task.facts.environment
            hidden |= {CHECK: File(task.check, EXECUTABLE)} if task.check else {}
            built = build_environment(self.builder, environment, base, fix | hidden)
            bench = TaskTestRunner(
                self.sandbox, environment, built, base, hidden, fix, rules.grading
            )
            return Grader(task, bench, self.builder.cache, rules.regression_scope)

        return self._once(("grader", task.hash, rules.grading, rules.regression_scope), make)

    def history(self, task: Task) -> Path:
        return self._once(("history", task.facts.base), lambda: self.commits.history(task))

    def installed(self, arm: Arm) -> Installed | None:
        if (package := harness_named(arm.harness).package) is None:
            return None
        if arm.version not in (None, package.version):
            package = dataclasses.replace(package, version=arm.version or "", as_of=None)
        return self._once(package, lambda: install(self.builder, package))

    def view(self, task: Task, contender: ResolvedArm, rules: TrialSettings) -> AgentView:
        arm = contender.arm
        if arm.harness in CONTROLS:
            return AgentView()
        key = ("view", task.hash, arm.harness, arm.version, arm.mounts)
        return self._once(key, lambda: self._view(task, arm, rules))

    def _view(self, task: Task, arm: Arm, rules: TrialSettings) -> AgentView:
        bench, installed = self.grader(task, rules).bench, self.installed(arm)
        mounts = [*bench.built.mounts, *(installed.mounts if installed else [])]
        mounts += [Mount.in_place(Path(path)) for path in arm.mounts]
        search = self._once(rules.answers, lambda: LeakSearch(rules.answers, self.private))

        def copies(*roots: Path) -> list[Copy]:
            return [copy for root in roots for copy in search.copies(task, bench, root.resolve())]

        system = self._once(
            ("system", rules.answers), lambda: self.sandbox.system_files(rules.answers)
        )
        ours = [installed.folder] if installed else []
        others = [
            m.source
            for m in mounts
            if m.source not in ours and not any(map(m.source.is_relative_to, system))
        ]
        hidden, needed = copies(*system, *others), copies(*ours)
        if needed and installed and self._runs_without(arm, installed, needed):
            hidden, needed = hidden + needed, []
        # The project's own packages cannot be hidden from it, but are no later than its fix.
        needed += [copy for copy in copies(*bench.built.layers[:1]) if copy.has_answer]
        if not self.sandbox.isolation.isolated:
            hidden, needed = [], hidden + needed
        places = sorted({str(copy.place) for copy in needed if copy.may_be_later})
        evidence = ", ".join("/".join(Path(place).parts[-3:]) for place in places[:3])
        flags = (Flag(name="answer_reachable", evidence=evidence),) if places else ()
        return AgentView(mounts, sorted({copy.place for copy in hidden}), flags)

    def _runs_without(self, arm: Arm, installed: Installed, copies: Sequence[Copy]) -> bool:
        package, places = harness_named(arm.harness).package, sorted({c.place for c in copies})
        assert package

        def probe() -> bool:
            command = [f"{INSTALLED}/bin/{package.program}", "--help"]
            job = Job(command, arm.envelope, folder=HOME, mounts=installed.mounts, hidden=places)
            with self.sandbox.run(job) as done:
                return done.exit_code == 0

        return self._once(("probe", *places), probe)

    def _once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            lock, box = self._known.setdefault(key, (threading.Lock(), []))
            self._known.move_to_end(key)
            if len(self._known) > REMEMBERED:
                self._known.popitem(last=False)
        with lock:
            if not box:
                box.append(make())
            return cast(Value, box[0])
