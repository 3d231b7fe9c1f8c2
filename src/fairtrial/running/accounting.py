"""Why an agent stopped and what it used, judged from outside. Its exit code is believed last."""

from fairtrial.agents.base import Subscribable
from fairtrial.agents.registry import harness_named
from fairtrial.files.json_access import get_str, nested_dicts, parse_json
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Attempt, Ending, Event, Metering
from fairtrial.running.connection import Connection
from fairtrial.running.spec import TrialSpec
from fairtrial.sandbox.base import FinishedJob

# A shell's exit codes for a program that cannot be run, and for one that is not found.
_COULD_NOT_START = (126, 127)


def account_for(spec: TrialSpec, connection: Connection, job: FinishedJob) -> Attempt:
    """Return the attempt with its ending, time, spending and events.

    With a login the gateway saw nothing, so the program's own report takes the meter's place.
    """
    arm, meter = spec.arm, connection.meter
    harness = harness_named(arm.harness)
    seconds = round(job.seconds, 3)
    metering = meter.metering()
    # A reply may go on for a moment after its agent has ended.
    metering = metering.replace(model_seconds=min(metering.model_seconds or 0, seconds))
    ending = meter.conclusion(failed=job.exit_code != 0)
    if arm.login and isinstance(harness, Subscribable):
        report = harness.self_report(job.log)
        meter.conversation.steps = report.steps
        ending = report.ending
        cost = report.cost_usd
        if cost is None and report.usage:
            cost = meter.prices.cost([arm.model], report.usage)
        metering = Metering(
            usage=report.usage or metering.usage,
            cost_usd=cost,
            cost_complete=cost is not None,
            self_reported=True,
            tool_calls=sum(len(step.calls) for step in report.steps),
        )
    elif not metering.usage.requests and harness.apis and arm.envelope.network != "gateway":
        # It may have reached a model without the gateway.
        metering = metering.replace(cost_usd=None, cost_complete=False)
    if not (ending and (meter.ending or _explains_limit(ending, job))):
        ending = _ending_in_sandbox(arm, connection, job, metering)
    return spec.attempt.replace(
        seconds=seconds,
        ending=ending,
        metering=metering,
        resources=job.resources,
        events=(*meter.events(), *_limits_survived(job)),
    )


def _explains_limit(ending: Ending, job: FinishedJob) -> bool:
    """Return whether what the gateway saw accounts for the sandbox's limit: only a timeout can."""
    return not job.limit or (job.limit == "timeout" and ending.stop != "crashed")


def _ending_in_sandbox(
    arm: Arm, connection: Connection, job: FinishedJob, metering: Metering
) -> Ending:
    if job.limit == "timeout" and not arm.login:
        waiting_for_model = connection.was_waiting_for_model
        return Ending(stop="timeout", during="model" if waiting_for_model else "tool")
    if job.limit:
        return Ending(stop=job.limit)
    if not job.exit_code:
        return Ending(stop="finished")
    detail = f"exit code {job.exit_code}: {_last_message(job.log)}".rstrip(": ")
    is_installed = harness_named(arm.harness).package is not None
    if not metering.usage.requests and (is_installed or job.exit_code in _COULD_NOT_START):
        return Ending(stop="crashed", detail=detail, halts="misconfigured")
    return Ending(stop="crashed", detail=detail)


def _last_message(log: str) -> str:
    """Return the end of a log's last line, or the message in it if it is JSON."""
    last_line = log.strip().rpartition("\n")[2]
    for part in nested_dicts(parse_json(last_line)):
        for key in ("result", "message", "error"):
            if message := get_str(part, key):
                return message[:300]
    return last_line[-200:]


def _limits_survived(job: FinishedJob) -> list[Event]:
    """Return an event for each limit that was hit without ending the agent."""
    hits = {
        "out_of_memory": job.resources.memory_kills,
        "process_limit": job.resources.refused_forks,
    }
    return [Event(kind=kind, count=n) for kind, n in hits.items() if n and kind != job.limit]
