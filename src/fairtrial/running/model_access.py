"""Which provider serves a model, and a client for a model that judges or writes for us."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.gateway.prices import PriceList
from fairtrial.gateway.upstream import API_DEFAULTS, CLOUD_APIS, open_upstream
from fairtrial.project import Project
from fairtrial.records.arm import Provider

if TYPE_CHECKING:
    from fairtrial.gateway.model_client import ModelClient

_MODEL_NAMES_BY_API = {
    "anthropic": r"claude|sonnet|opus|haiku",
    "google": r"gemini|gemma",
    "openai": r"gpt|o\d|codex",
}
_ALIASES = {"gemini": "google"}


def configured_providers(config: Config) -> dict[str, Provider]:
    """Return each API's own provider and the config's providers, by name, with `api` filled in."""
    providers = {api: Provider(api=api) for api in API_DEFAULTS}
    for name, provider in config.settings.providers.items():
        standard_name = _ALIASES.get(name, name)
        own_api = standard_name if standard_name in API_DEFAULTS else None
        api = provider.api or own_api
        if api is None and provider.cloud:
            api = "anthropic"
        if api is None or own_api not in (None, api):
            apis = ", ".join(API_DEFAULTS)
            fix = f"Name it after its API ({apis}), or use another name and set `api:` to that."
            raise config.document.error(("providers", name), f"which API does '{name}' speak?", fix)
        if provider.cloud and api not in CLOUD_APIS[provider.cloud]:
            cause = f"{provider.cloud} is not supported with the {api} API"
            fix = "Remove `cloud`, and give its `base_url`."
            raise config.document.error(("providers", name, "cloud"), cause, fix)
        providers[name] = providers[standard_name] = provider.replace(api=api)
    return providers


def split_provider(model: str, providers: Collection[str]) -> tuple[str | None, str]:
    """Return the provider, if any, and the model in a name such as `openai/MODEL`."""
    prefix, _, rest = model.partition("/")
    provider = _ALIASES.get(prefix, prefix)
    return (provider, rest) if rest and provider in providers else (None, model)


def native_api(model: str | None) -> str | None:
    """Return the API of a model's maker, if its name tells."""
    for api, pattern in _MODEL_NAMES_BY_API.items():
        if re.match(pattern, model or ""):
            return api
    return None


@contextlib.contextmanager
def open_model_client(
    project: Project, model: str, provider: str | None
) -> Iterator["ModelClient"]:
    """Yield a client for a model, through the named provider or the one that its name implies."""
    from fairtrial.gateway.model_client import ModelClient
    from fairtrial.gateway.server import Gateway

    providers = configured_providers(project.config)
    if not provider:
        provider, model = split_provider(model, providers)
    name = provider or native_api(model)
    if name is None:
        fix = f"Pass `--provider`, one of: {', '.join(providers)}."
        raise FairtrialError(f"which provider serves {model}?", fix)
    if name not in providers:
        raise FairtrialError(f"no provider is called '{name}'", did_you_mean(name, providers))
    open_upstream(name, providers[name])  # Raises now if its key is missing.
    prices = PriceList(project.settings.prices)
    with contextlib.closing(Gateway()) as gateway:
        yield ModelClient(gateway, model, (name, providers[name]), prices)
