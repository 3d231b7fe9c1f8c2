"""An agent's way to its model for one attempt, and the account of what passed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.agents.base import Subscribable
from fairtrial.agents.registry import harness_named
from fairtrial.files.json_access import get_str, nested, parse_json
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.records.attempt import Ending, Metering
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import TrialSpec
from fairtrial.sandbox.base import FinishedJob, ForwardedPort


@dataclass
class Connection:
    meter: Meter
    url: str = ""
    key: str = ""
    doors: Sequence[ForwardedPort] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    was_waiting: bool = False

    def should_stop(self) -> bool:
        # Noted at every look, since a reply may still end between a timeout and our reading of it.
        self.was_waiting = self.meter.in_flight > 0
        return self.meter.ending is not None


@contextlib.contextmanager
def connect(
    spec: TrialSpec, site: TrialContext, on_spend: Callable[[Metering], None]
) -> Iterator[Connection]:
    arm, rules, harness = spec.contender.arm, spec.rules, harness_named(spec.contender.arm.harness)
    meter = Meter(arm.budget, PriceList(rules.prices), arm.model, rules.needs_prices)
    if not harness.apis:
        yield Connection(meter)
        return
    from fairtrial.gateway.session import ModelAccess

    network = arm.envelope.network
    hosts = [] if isinstance(network, str) else list(network)
    if arm.login and isinstance(harness, Subscribable) and network != "open":
        hosts += harness.login_hosts
    is_private = network != "open" and site.sandbox.isolation.isolated
    access = ModelAccess(
        spec.contender.providers, arm.web_search, arm.added_latency or 0, needs_key=not is_private
    )
    with contextlib.ExitStack() as stack:
        line = stack.enter_context(
            site.gateway.line(meter, access, lambda: on_spend(meter.metering()))
        )
        doors, variables = [ForwardedPort(line.accept)], {}
        if hosts:
            doors.append(ForwardedPort(line.proxy(hosts)))
            proxy = f"http://127.0.0.1:{doors[1].port}"
            variables = {
                "HTTP_PROXY": proxy,
                "HTTPS_PROXY": proxy,
                "NO_PROXY": "127.0.0.1,localhost",
            }
            variables |= {name.lower(): value for name, value in variables.items()}
        for door in doors:
            stack.callback(door.close)
        yield Connection(meter, f"http://127.0.0.1:{doors[0].port}", line.key, doors, variables)


def account(spec: TrialSpec, connection: Connection, done: FinishedJob) -> tuple[Ending, Metering]:
    """Why the agent stopped, and what it used. Exit codes are the last thing to be believed."""
    arm, meter, harness = (
        spec.contender.arm,
        connection.meter,
        harness_named(spec.contender.arm.harness),
    )
    metering = meter.metering()
    # A reply may go on for a moment after its agent has ended.
    metering = metering.replace(
        model_seconds=min(metering.model_seconds or 0, round(done.seconds, 3))
    )
    told = meter.conclusion(failed=done.exit_code != 0)
    if arm.login and isinstance(harness, Subscribable):
        report = harness.self_report(done.log)
        meter.conversation.steps, told = report.steps, report.ending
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
        # It may have reached a model by another road.
        metering = metering.replace(cost_usd=None, cost_complete=False)
    # What the gateway saw can explain a timeout, but no other limit of the sandbox.
    is_explained = told and (not done.limit or (done.limit == "timeout" and told.stop != "crashed"))
    if told and (meter.ending or is_explained):
        return told, metering
    if done.limit == "timeout":
        during = None if arm.login else "model" if connection.was_waiting else "tool"
        return Ending(stop="timeout", during=during), metering
    if done.limit:
        return Ending(stop=done.limit), metering
    if done.exit_code:
        never_ran = not metering.usage.requests and (
            done.exit_code in (126, 127) or harness.package
        )
        detail = f"exit code {done.exit_code}: {_last_words(done.log)}".rstrip(": ")
        return Ending(
            stop="crashed", detail=detail, halts="misconfigured" if never_ran else None
        ), metering
    return Ending(stop="finished"), metering


def _last_words(log: str) -> str:
    last = log.strip().rpartition("\n")[2]
    said = (
        get_str(part, key)
        for part in nested(parse_json(last))
        for key in ("result", "message", "error")
    )
    return next(filter(None, said), last[-200:])[:300]
