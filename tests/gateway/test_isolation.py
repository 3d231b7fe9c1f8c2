"""Real keys and the network, as an agent sees them."""

import json

from support.arms import talker
from support.model import runs


def test_the_real_key_is_nowhere_in_the_sandbox_or_the_run(calc, model):
    search = (
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/mounts | tr '\\0' ' '; "
        "grep -rasoh 'real-key-[0-9a-f]*' /home /tmp /etc /opt /var /run /dev/shm; echo searched"
    )
    model.script = runs(search)
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    done = calc.cli("run", "--yes", "--tasks", calc.task("add").id)
    seen = json.dumps(model.requests[-1].body)
    assert "ANTHROPIC_API_KEY=sk-" in seen
    assert "searched" in seen
    stored = b"".join(
        path.read_bytes() for path in calc.root.glob(".fairtrial/**/*") if path.is_file()
    )
    assert model.key not in seen + done.stdout + done.stderr + stored.decode(errors="replace")


def test_the_network_is_closed_or_allowed_by_host_or_open(calc, model):
    address = model.url.removeprefix("http://")
    fetch = f"import urllib.request as u; print(u.urlopen('{model.url}', timeout=5).read())"

    def attempt(network):
        made = calc.attempt(
            f'no_proxy= NO_PROXY= python -c "{fetch}"', envelope={"network": network}
        )
        return "hello" in calc.stored(made, "agent.log"), [(e.kind, e.detail) for e in made.events]

    assert attempt("gateway") == (False, [])
    assert attempt([address]) == (True, [("host_reached", address)])
    assert attempt(["127.0.0.1:1"]) == (False, [("host_refused", address)])
    assert attempt("open") == (True, [])
