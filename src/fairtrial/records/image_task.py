"""The settings of a task that has its own image, and is graded on its container's final state."""

import re
from typing import Annotated

from pydantic import Field, PositiveInt

from fairtrial.records.base import Strings, UserConfig
from fairtrial.records.envelope import Network, TaskLimits
from fairtrial.units import Duration

# The folders of such a task.
ENVIRONMENT, TESTS, SOLUTION = PARTS = ("environment", "tests", "solution")
TEST_SCRIPT = f"{TESTS}/test.sh"
SOLVE_SCRIPT = f"{SOLUTION}/solve.sh"
VARIABLE_TEMPLATE = re.compile(r"\$\{(?P<name>[^}:]+)(?::-(?P<default>.*))?\}")
Seconds = Annotated[float, Field(ge=0)]


class HealthCheck(UserConfig):
    """A command that must succeed before the agent starts. Failures in `start_period` are free."""

    command: str
    interval: Seconds = 5.0
    timeout: Duration = 30.0
    start_period: Seconds = 0.0
    start_interval: Seconds = 5.0
    retries: PositiveInt = 3


class ContainerSettings(UserConfig):
    """A container: a published `image`, or else the Dockerfile in the task's folder `context`.

    `workdir` is the working folder, in place of the image's.
    """

    image: str | None = None
    context: str = ENVIRONMENT
    build_timeout: Duration = 600.0
    workdir: str | None = None
    limits: TaskLimits = TaskLimits()
    variables: dict[str, str] = Field(default_factory=dict)
    health_check: HealthCheck | None = None


class Phase(UserConfig):
    """As whom a task's solution or verifier runs, and with what. `gateway` means no network."""

    user: str | None = None
    network: Network = "open"
    variables: dict[str, str] = Field(default_factory=dict)


class CollectCommand(UserConfig):
    """A command that runs after the agent, to put its work in files for a separate verifier."""

    command: str
    user: str | None = None
    timeout: Duration = 60.0


class SeparateVerifier(UserConfig):
    """A fresh container for the verifier, which is given only the `artifacts` of the agent's.

    Those are paths, each with patterns to leave out. With `has_tests`, the image holds /tests.
    """

    container: ContainerSettings
    has_tests: bool = False
    collect: tuple[CollectCommand, ...] = ()
    artifacts: dict[str, Strings] = Field(default_factory=dict)


class ImageFacts(UserConfig):
    """How a task's container, solution and verifier are run. Agents are the solution's user.

    A value such as `${NAME}` or `${NAME:-default}` is filled from the task's own variables.
    """

    container: ContainerSettings = ContainerSettings()
    solution: Phase = Phase()
    verifier: Phase = Phase()
    verifier_timeout: Duration = 600.0
    separate: SeparateVerifier | None = None
