"""An agent's connection to its model, through the gateway, for the length of one attempt."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.agents.base import Subscribable
from fairtrial.agents.registry import harness_named
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.records.attempt import Metering
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import TrialSpec
from fairtrial.sandbox.base import ForwardedPort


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
    spec: TrialSpec, context: TrialContext, on_spend: Callable[[Metering], None]
) -> Iterator[Connection]:
    """Open the gateway to an agent, and a proxy too if its envelope lists hosts."""
    arm = spec.arm
    harness = harness_named(arm.harness)
    prices = PriceList(spec.settings.prices)
    meter = Meter(arm.budget, prices, arm.model, spec.settings.needs_prices)
    if not harness.apis:
        yield Connection(meter)
        return
    from fairtrial.gateway.session import ModelAccess

    network = arm.envelope.network
    hosts = [] if isinstance(network, str) else list(network)
    if arm.login and isinstance(harness, Subscribable) and network != "open":
        hosts += harness.login_hosts
    is_private = network != "open" and context.sandbox.isolation.isolated
    providers = spec.resolved_arm.providers
    access = ModelAccess(
        providers, arm.web_search, arm.added_latency or 0, needs_key=not is_private
    )
    with contextlib.ExitStack() as stack:
        gateway = stack.enter_context(
            context.gateway.connect(meter, access, lambda: on_spend(meter.metering()))
        )
        model_port = stack.enter_context(contextlib.closing(ForwardedPort(gateway.accept)))
        ports = [model_port]
        variables = {}
        if hosts:
            proxy = stack.enter_context(contextlib.closing(ForwardedPort(gateway.proxy(hosts))))
            ports.append(proxy)
            variables = _proxy_variables(f"http://127.0.0.1:{proxy.port}")
        yield Connection(
            meter, f"http://127.0.0.1:{model_port.port}", gateway.key, ports, variables
        )


def _proxy_variables(url: str) -> dict[str, str]:
    variables = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1,localhost"}
    return variables | {name.lower(): value for name, value in variables.items()}
