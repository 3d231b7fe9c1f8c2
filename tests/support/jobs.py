"""Run a shell script as a sandbox's job."""

from fairtrial.files.sandbox_paths import HOME
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.base import Job


def job(script, limits=None, **options):
    return Job(["bash", "-c", script], Envelope(**(limits or {})), **{"folder": HOME, **options})


def run(sandbox, *args, **options):
    with sandbox.run(job(*args, **options)) as finished:
        return finished
