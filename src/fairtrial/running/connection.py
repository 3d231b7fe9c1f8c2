"""An agent's connection to its model for one attempt, and the account of how it was used."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fairtrial.agents.base import COULD_NOT_START
from fairtrial.agents.builtin import simulated_cost
from fairtrial.agents.logins import Subscribable
from fairtrial.agents.registry import harness_named, is_built_in
from fairtrial.files.json_access import get_str, nested_dicts, parse_json
from fairtrial.gateway.caps import Claim
from fairtrial.gateway.egress import ANY_HOST, proxy_variables
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import INFRASTRUCTURE, Attempt, Ending, Event, Metering
from fairtrial.records.transcript import Step
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import TrialSpec
from fairtrial.sandbox.base import FinishedJob, ForwardedPort


@dataclass
class Connection:
    """The address, key and ports that an agent is given, and the meter that counts their use."""

    meter: Meter
    url: str = ""
    key: str = ""
    ports: Sequence[ForwardedPort] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    was_waiting_for_model: bool = False

    def should_stop(self) -> bool:
        """Return whether the gateway has seen a reason to end the agent."""
        # Noted at every poll, since a reply may still end between a timeout and our reading of it.
        self.was_waiting_for_model = self.meter.in_flight > 0
        return self.meter.ending is not None


@contextlib.contextmanager
def connect(
    spec: TrialSpec,
    context: TrialContext,
    on_spend: Callable[[Metering, Sequence[Step]], None],
    claim: Claim | None = None,
) -> Iterator[Connection]:
    """Open the gateway to an agent, and a proxy too if its envelope lists hosts."""
    arm = spec.arm
    harness = harness_named(arm.harness)
    prices = PriceList(spec.settings.prices)
    meter = Meter(arm.budget, prices, arm.model, spec.settings.needs_prices)
    meter.ends_at_first_answer = spec.is_preflight
    if not harness.apis:
        yield Connection(meter)
        return
    from fairtrial.gateway.server import ModelAccess

    network = arm.envelope.network
    hosts = [] if isinstance(network, str) else list(network)
    if arm.login and isinstance(harness, Subscribable) and network != "open":
        hosts += harness.login_hosts
    is_private = network != "open" and context.sandbox.isolation.isolated
    if spec.task.has_image:  # Its container never has a network of its own.
        is_private = True
        hosts = [ANY_HOST] if network == "open" else hosts
    providers = spec.resolved_arm.providers
    latency = arm.added_latency or 0
    access = ModelAccess(providers, arm.web_search, latency, needs_key=not is_private)

    def save(metering: Metering) -> None:
        on_spend(metering, list(meter.conversation.steps))

    with (
        context.gateway.connect(meter, access, save, claim) as gateway,
        contextlib.closing(ForwardedPort(gateway.accept)) as port,
    ):
        connection = Connection(meter, f"http://127.0.0.1:{port.port}", gateway.key, [port])
        if not hosts:
            yield connection
            return
        with contextlib.closing(ForwardedPort(gateway.proxy(hosts))) as proxy:
            variables = proxy_variables(proxy.port)
            yield replace(connection, ports=[port, proxy], variables=variables)


def account_for(spec: TrialSpec, connection: Connection, job: FinishedJob) -> Attempt:
    """Return the attempt with its ending, time, spending and events, judged from outside.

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
            cost = meter.prices.cost(arm.model, report.usage)
        metering = Metering(
            usage=report.usage or metering.usage,
            cost_usd=cost,
            cost_complete=cost is not None,
            self_reported=True,
            tool_calls=sum(len(step.calls) for step in report.steps),
        )
    elif cost := simulated_cost(arm, f"{spec.settings.seed} {spec.attempt.key}"):
        metering = metering.replace(cost_usd=cost, cost_complete=True)
    elif not metering.usage.requests and harness.apis and arm.envelope.network != "gateway":
        # It may have reached a model without the gateway.
        metering = metering.replace(cost_usd=None, cost_complete=False)
    # Of the sandbox's limits, only a timeout can be explained by what the gateway saw.
    explains_limit = job.limit == "timeout" and ending and ending.stop != "crashed"
    if not ending or (job.limit and not meter.ending and not explains_limit):
        ending = _ending_in_sandbox(arm, connection, job, metering)
    # A limit that was hit without ending the agent is an event.
    used = job.resources
    hits = {"out_of_memory": used.memory_kills, "process_limit": used.refused_forks}
    survived = [Event(kind=kind, count=n) for kind, n in hits.items() if n and kind != job.limit]
    events = (*meter.events(), *survived)
    return spec.attempt.replace(
        seconds=seconds, ending=ending, metering=metering, resources=used, events=events
    )


def _ending_in_sandbox(
    arm: Arm, connection: Connection, job: FinishedJob, metering: Metering
) -> Ending:
    """Return the ending that the sandbox shows. An exit code is believed last."""
    package = harness_named(arm.harness).package
    has_asked = bool(metering.usage.requests) or connection.was_waiting_for_model
    # Another package's program may need no model.
    never_asked = package and is_built_in(package) and not arm.login and not has_asked
    exit_detail = f"exit code {job.exit_code}: {_last_message(job.log)}".rstrip(": ")
    if never_asked and arm.envelope.network == "gateway" and job.limit not in INFRASTRUCTURE:
        # The gateway was its only way to a model, so it has not tried the task.
        how = f"{job.limit}: {_last_message(job.log)}".rstrip(": ") if job.limit else exit_detail
        detail = f"no request reached its model ({how})"
        return Ending(stop="sandbox_error", detail=detail, halts="misconfigured")
    if job.limit == "timeout" and never_asked:
        detail = "no request reached the gateway before its time ran out"
        return Ending(stop="timeout", detail=detail, halts="misconfigured")
    if job.limit == "timeout" and not arm.login:
        return Ending(
            stop="timeout", during="model" if connection.was_waiting_for_model else "tool"
        )
    if job.limit:
        return Ending(stop=job.limit)
    if not job.exit_code:
        return Ending(stop="finished")
    if not metering.usage.requests and (package or job.exit_code in COULD_NOT_START):
        return Ending(stop="crashed", detail=exit_detail, halts="misconfigured")
    return Ending(stop="crashed", detail=exit_detail)


def _last_message(log: str) -> str:
    """Return the end of a log's last line, or the message in it if it is JSON."""
    last_line = log.strip().rpartition("\n")[2]
    for part in nested_dicts(parse_json(last_line)):
        for key in ("result", "message", "error"):
            if message := get_str(part, key):
                return message[:300]
    return last_line[-200:]
