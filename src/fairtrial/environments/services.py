"""Start a task's services inside a job, on its private loopback, before its command."""

import contextlib
import dataclasses
import math
import secrets
import shlex
from collections.abc import Iterator, Mapping

from fairtrial.environments.logs import first_error
from fairtrial.errors import FairtrialError, SandboxError
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import File
from fairtrial.records.service import Service
from fairtrial.records.variables import redactor_for
from fairtrial.sandbox.base import FinishedJob, Job, Sandbox

ADVICE = "Correct it under `tests.services` in fairtrial.yaml."
_SCRIPT = ".cache/services"

# A server that puts itself in the background exits 0, which is no failure.
_START = """
log=/tmp/{name}.log; until=$(($(date +%s) + {seconds}))
(sh -c {command} || : >"$log.failed") </dev/null >"$log" 2>&1 &
until sh -c {ready} </dev/null >"$log.ready" 2>&1; do
    if [ -e "$log.failed" ] || [ "$(date +%s)" -gt "$until" ]; then
        echo "{marker} {name}"; tail -n 20 "$log" "$log.ready" | grep -v '^==>'; exit 1
    fi
    sleep 0.1
done
"""


class ServiceError(SandboxError):
    """A service did not become ready."""


@contextlib.contextmanager
def run_with_services(
    sandbox: Sandbox, job: Job, services: Mapping[str, Service]
) -> Iterator[FinishedJob]:
    """Run a job once its services are ready, or raise a ServiceError."""
    marker = secrets.token_hex(8)
    if services:
        if job.network or not sandbox.isolation.isolated:
            cause = "services need a private network, or trials would share their data"
            raise FairtrialError(cause, "Use a sandbox, and a network policy other than `open`.")
        starts = (
            _START.format(
                name=name,
                marker=marker,
                seconds=math.ceil(service.timeout),
                command=shlex.quote(service.command),
                ready=shlex.quote(service.ready or "true"),
            )
            for name, service in services.items()
        )
        script = File("".join(['rm "$0"', *starts, 'exec "$@"']).encode())
        command = ["sh", f"{HOME}/{_SCRIPT}", *job.command]
        job = dataclasses.replace(job, command=command, files={**job.files, _SCRIPT: script})
    with sandbox.run(job) as finished:
        if services and finished.log.startswith(marker):
            header, _, log = finished.log.partition("\n")
            name = header.split()[1]
            error = first_error(redactor_for(job.variables).text(log))
            cause = f"the service {name} did not become ready: {error}"
            raise ServiceError(cause, ADVICE)
        yield finished
