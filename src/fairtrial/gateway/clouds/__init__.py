"""Providers that are reached through a cloud, with that cloud's own credential library."""

from fairtrial.errors import FairtrialError
from fairtrial.gateway.upstream import Direct, Upstream, key_for
from fairtrial.records.arm import Provider

CLOUD_APIS = {"bedrock": ("anthropic",), "vertex": ("anthropic", "google")}


def open_upstream(name: str, provider: Provider) -> Upstream:
    """Return a provider's endpoint, or raise a FairtrialError if it has no credentials here."""
    if not provider.cloud:
        return Direct(provider, key_for(name, provider))
    token = key_for(name, provider) if provider.api_key_env else None
    try:
        if provider.cloud == "bedrock":
            from fairtrial.gateway.clouds.bedrock import Bedrock

            return Bedrock(provider, token)
        from fairtrial.gateway.clouds.vertex import Vertex

        return Vertex(provider, token)
    except ImportError as error:
        cause = f"provider '{name}' needs {error.name}, which is not installed"
        raise FairtrialError(
            cause, f"Install fairtrial with its `{provider.cloud}` extra."
        ) from None
