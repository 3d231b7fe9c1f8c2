"""Run the parts of a task that has its own image: its container, its solution and its verifier."""

import asyncio
import contextlib
import dataclasses
import io
import shlex
import socket
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fairtrial.errors import SandboxError
from fairtrial.files.trees import text_of
from fairtrial.gateway import egress
from fairtrial.grading.rewards import grade_rewards
from fairtrial.records.attempt import Grading
from fairtrial.records.envelope import Envelope, Network, Resources
from fairtrial.records.image_task import (
    ENVIRONMENT,
    SOLUTION,
    SOLVE_SCRIPT,
    TEST_SCRIPT,
    TESTS,
    VARIABLE_TEMPLATE,
    ContainerSettings,
    HealthCheck,
    Phase,
)
from fairtrial.records.task import Task
from fairtrial.records.variables import read_values
from fairtrial.sandbox.base import FinishedJob, ForwardedPort, Job, Mount
from fairtrial.sandbox.container.task_containers import TaskContainer, TaskContainers, TaskImage
from fairtrial.sandbox.inside.protocol import ARTIFACTS, REWARD_FILES
from fairtrial.units import GIB, KIB, format_duration

if TYPE_CHECKING:
    from fairtrial.gateway.server import Gateway

_ALWAYS_AN_ARTIFACT = "/logs/artifacts"
_MAX_ARTIFACTS = GIB
_MAX_LOG = 32 * KIB
# An entrypoint is given a command that never ends, as Harbor gives it, and a moment to start.
_START_ENTRYPOINT = '"$@" sh -c "sleep infinity" & sleep 1'


@dataclasses.dataclass(frozen=True)
class Verification:
    """A verifier's grade, what it used, and the hosts that it asked for and that did not answer."""

    grading: Grading
    resources: Resources = dataclasses.field(default_factory=Resources)
    unreachable_hosts: tuple[str, ...] = ()


class ImageRunner:
    """Runs one task's containers. Making one builds or pulls the task's images.

    `defaults` is the project's envelope, which scales what the task allows its verifier.
    """

    def __init__(
        self,
        task: Task,
        defaults: Envelope,
        containers: TaskContainers,
        gateway: Callable[[], "Gateway"],
    ) -> None:
        assert task.facts.image and task.folder
        self.task = task
        self.defaults = defaults
        self.facts = task.facts.image
        self._folder = task.folder
        self._containers = containers
        self._gateway = gateway
        self.image = self._get_image(self.facts.container)
        separate = self.facts.separate
        self.verifier_image = self._get_image(separate.container) if separate else self.image
        self._agent_user = self.facts.solution.user or self.image.user
        self._verifier_user = self.facts.verifier.user or self.verifier_image.user

    @contextlib.contextmanager
    def start(self, envelope: Envelope, mounts: Sequence[Mount] = ()) -> Iterator[TaskContainer]:
        """Yield a fresh container that is ready for an agent."""
        separate = self.facts.separate
        later_users = (
            [each.user for each in separate.collect] if separate else [self._verifier_user]
        )
        users = [self._agent_user, *filter(None, later_users)]
        settings = self.facts.container
        with self._start(self.image, settings, envelope, users, mounts) as container:
            yield container

    def run_agent(self, container: TaskContainer, job: Job) -> FinishedJob:
        """Run an agent. This or `run_solution` comes once before `verify`."""
        return container.run(job, self._agent_user, "agent")

    def run_solution(self, container: TaskContainer, envelope: Envelope) -> FinishedJob:
        """Copy the task's solution in, and run it as an agent would be run."""
        if not self.task.has_reference:
            return self.run_agent(container, Job(["true"], envelope))
        phase = self.facts.solution
        phase = phase.replace(variables={"DEBIAN_FRONTEND": "noninteractive"} | phase.variables)
        with self._job(SOLVE_SCRIPT, phase, envelope, set()) as job:
            return container.run(job, self._agent_user, "agent", self._archive(SOLUTION))

    def verify(self, container: TaskContainer, envelope: Envelope) -> Verification:
        """Grade what an agent left in a container: there, or in a fresh one if the task says so."""
        separate = self.facts.separate
        if separate is None:
            return self._run_verifier(container, envelope, self._archive(TESTS))
        for each in separate.collect:
            job = Job(["bash", "-c", each.command], envelope.replace(timeout=each.timeout))
            container.run(job, each.user or self.image.user)
        paths = {_ALWAYS_AN_ARTIFACT: (), **separate.artifacts}
        packed = container.run(Job(["true"], envelope), self.image.user, artifacts=paths)
        artifacts = packed.disk.read_written(ARTIFACTS, _MAX_ARTIFACTS)
        if artifacts is None:
            detail = "the files for its verifier are larger than 1 GiB"
            return Verification(Grading(grade="grader_error", detail=detail))
        tests = b"" if separate.has_tests else self._archive(TESTS)
        own = self.defaults.for_task(separate.container.limits)
        image, users = self.verifier_image, [self._verifier_user]
        with self._start(image, separate.container, own, users) as fresh:
            return self._run_verifier(fresh, own, artifacts.data + tests)

    def _get_image(self, settings: ContainerSettings) -> TaskImage:
        if settings.image:
            return self._containers.pull(settings.image)
        key = self.task.part_hashes[settings.context]
        return self._containers.build(self._folder / settings.context, key, settings.build_timeout)

    @contextlib.contextmanager
    def _start(
        self,
        image: TaskImage,
        settings: ContainerSettings,
        envelope: Envelope,
        users: Sequence[str],
        mounts: Sequence[Mount] = (),
    ) -> Iterator[TaskContainer]:
        is_shared = self.facts.separate is None
        with self._containers.start(
            image, envelope, [image.user, *users], mounts, has_private_folders=is_shared
        ) as link:
            variables = {**image.variables, **self._filled(settings.variables)}
            container = TaskContainer(link, settings.workdir or image.folder, variables)
            # A published image that comes with no Dockerfile is given the folder's files.
            is_data = not (self._folder / settings.context / "Dockerfile").exists()
            has_data = settings.image and settings.context == ENVIRONMENT and is_data
            data = self._archive(ENVIRONMENT, container.folder) if has_data else b""
            script = _START_ENTRYPOINT if image.entrypoint else "true"
            job = Job(["sh", "-c", script, "sh", *image.entrypoint], envelope)
            container.run(job, image.user, archive=data)
            if settings.health_check:
                _wait_until_healthy(container, settings.health_check, image.user, envelope)
            yield container

    def _run_verifier(
        self, container: TaskContainer, envelope: Envelope, archive: bytes
    ) -> Verification:
        timeout = self.facts.verifier_timeout * (self.defaults.timeout_multiplier or 1)
        unreachable: set[str] = set()
        limits = envelope.replace(timeout=timeout)
        with self._job(TEST_SCRIPT, self.facts.verifier, limits, unreachable) as job:
            finished = container.run(job, self._verifier_user, "verifier", archive)
        files = {name: finished.disk.read_written(name, GIB) for name in REWARD_FILES}
        grading = grade_rewards({name: file.data for name, file in files.items() if file})
        if finished.exit_code is None:
            detail = f"the verifier did not finish in {format_duration(timeout)}"
            if finished.limit != "timeout":
                detail = f"the verifier was ended at its {finished.limit}"
            grading = Grading(grade="grader_error", detail=detail)
        log = text_of(finished.output)
        grading = grading.replace(seconds=round(finished.seconds, 3), log=log)
        return Verification(grading, finished.resources, tuple(sorted(unreachable)))

    @contextlib.contextmanager
    def _job(
        self, script: str, phase: Phase, envelope: Envelope, unreachable: set[str]
    ) -> Iterator[Job]:
        """Yield the job of one of the task's scripts, with a proxy for the network that it has."""
        command = ["bash", "-c", shlex.quote(f"/{script}")]
        variables = self._filled(phase.variables)
        job = Job(command, envelope, variables=variables, max_output_kept=_MAX_LOG)
        if not (hosts := _hosts_of(phase.network)):
            yield job
            return
        loop = self._gateway().loop

        def note(kind: str, host: str) -> None:
            if kind == egress.HOST_UNREACHABLE:
                unreachable.add(host)

        def accept(connection: socket.socket) -> None:
            asyncio.run_coroutine_threadsafe(egress.serve(connection, hosts, note), loop)

        with contextlib.closing(ForwardedPort(accept)) as proxy:
            variables = egress.proxy_variables(proxy.port) | variables
            yield dataclasses.replace(job, variables=variables, forwarded_ports=[proxy])

    def _filled(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return variables with each `${NAME}` replaced by its value."""
        known = read_values(self.task.facts.environment.variables)
        matches = {name: VARIABLE_TEMPLATE.fullmatch(value) for name, value in variables.items()}
        return {
            name: known.get(match["name"], match["default"] or "") if match else variables[name]
            for name, match in matches.items()
        }

    def _archive(self, part: str, target: str = "") -> bytes:
        """Return a tar archive of one of the task's folders, which root owns and all can read."""

        def for_container(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.uid = member.gid = 0
            is_script = member.name in (SOLVE_SCRIPT, TEST_SCRIPT)
            member.mode = 0o755 if is_script or member.mode & 0o100 else 0o644
            return member

        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path in sorted((self._folder / part).glob("*")):
                name = f"{target or part}/{path.name}".lstrip("/")
                archive.add(path, name, filter=for_container)
        return packed.getvalue()


def _hosts_of(network: Network) -> Sequence[str]:
    if isinstance(network, str):
        return [egress.ANY_HOST] if network == "open" else []
    return network


def _wait_until_healthy(
    container: TaskContainer, check: HealthCheck, user: str, envelope: Envelope
) -> None:
    job = Job(["bash", "-c", check.command], envelope.replace(timeout=check.timeout))
    counts_from = time.monotonic() + check.start_period
    failures = 0
    while (finished := container.run(job, user)).exit_code != 0:
        is_starting = time.monotonic() < counts_from
        failures += not is_starting
        if failures >= check.retries:
            cause = f"its container failed its health check: {finished.log.strip()[-200:]}"
            raise SandboxError(cause.rstrip(": "), "Correct the task's image or its check.")
        time.sleep(check.start_interval if is_starting else check.interval)
