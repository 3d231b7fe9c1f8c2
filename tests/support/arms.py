from pathlib import Path

AGENT = Path(__file__).with_name("agent.py")
MODEL = "claude-sonnet-4-6"


def talker(*options, model=MODEL, **settings):
    """An arm that talks to the gateway through support/agent.py."""
    return {
        "command": f"python {AGENT} {model} {' '.join(options)}",
        "mounts": [str(AGENT)],
        **settings,
    }
