"""A model that works for us, as a judge or a writer, through any configured provider."""

import contextlib
from collections.abc import Iterator

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.gateway.clouds import open_upstream
from fairtrial.gateway.model_client import ModelClient
from fairtrial.gateway.prices import PriceList
from fairtrial.gateway.server import Gateway
from fairtrial.project import Project
from fairtrial.running.arms import maker_of, providers_of, split_provider


@contextlib.contextmanager
def open_model_client(project: Project, model: str, provider: str | None) -> Iterator[ModelClient]:
    providers = providers_of(project.config)
    if not provider:
        provider, model = split_provider(model, providers)
    if (name := provider or maker_of(model)) is None:
        raise FairtrialError(
            f"which provider serves {model}?", f"Pass `--provider`, one of: {', '.join(providers)}."
        )
    if name not in providers:
        raise FairtrialError(f"no provider is called '{name}'", did_you_mean(name, providers))
    open_upstream(name, providers[name])
    with contextlib.closing(Gateway()) as gateway:
        yield ModelClient(
            gateway, model, (name, providers[name]), PriceList(project.settings.prices)
        )
