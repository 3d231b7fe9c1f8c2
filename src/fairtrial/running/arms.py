"""Check the config's arms, and look up all that they name, before anything is spent."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from fairtrial.agents.base import Harness
from fairtrial.agents.registry import harness_named, harnesses
from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.text import read_bytes
from fairtrial.files.trees import EXECUTABLE, PLAIN, File, is_inside
from fairtrial.gateway.clouds import CLOUD_APIS
from fairtrial.gateway.prices import PriceList, lines_to_paste
from fairtrial.gateway.upstream import USUAL
from fairtrial.records.arm import Arm, Provider
from fairtrial.records.base import digest
from fairtrial.records.manifest import ArmEntry
from fairtrial.running.spec import ResolvedArm
from fairtrial.units import MIB

_ALWAYS = ("harness", "envelope", "budget", "declared", "training_cutoff", "added_latency")
_API_OF_MODEL = {
    "anthropic": r"claude|sonnet|opus|haiku",
    "google": r"gemini|gemma",
    "openai": r"gpt|o\d|codex",
}
_CONTROLS = {"reference": Arm(harness="reference"), "noop": Arm(harness="noop")}


def choose_arms(config: Config, patterns: Sequence[str]) -> dict[str, Arm]:
    """The named arms, or all. `reference` and `noop` need no entry in the file."""
    arms = config.arms
    if not patterns and not arms:
        fix = "Run `fairtrial init`, and list your agents under `arms:`."
        raise FairtrialError("there are no arms to run", fix, config.document.path)
    known, chosen = _CONTROLS | arms, []
    for pattern in patterns:
        matched = [pattern] if pattern in known else fnmatch.filter(arms, pattern)
        if not matched:
            raise FairtrialError(f"no arm is called '{pattern}'", did_you_mean(pattern, known))
        chosen += matched
    return {name: config.settings.complete(known[name]) for name in chosen or arms}


def resolve_arm(config: Config, name: str, arm: Arm, *, check_keys: bool = True) -> ResolvedArm:
    def error(key: str, cause: str, fix: str) -> FairtrialError:
        return config.document.error(config.place_of(name, key), f"arm {name}: {cause}", fix)

    if arm.harness not in harnesses():
        cause = f"no harness is called '{arm.harness}'"
        raise error("harness", cause, did_you_mean(arm.harness, harnesses()))
    harness = harness_named(arm.harness)
    for key in arm.model_dump(exclude_defaults=True):
        if key not in (*_ALWAYS, *harness.settings):
            raise error(key, f"{arm.harness} cannot honour `{key}`", "Remove it.")
    if keys := [
        key for key in arm.env if any(key in usual.key_variables for usual in USUAL.values())
    ]:
        cause = f"`env` would show {keys[0]} to the agent, and store it with the run"
        raise error("env", cause, "Remove it: the gateway takes the key from your own environment.")
    providers = providers_of(config)
    if arm.provider and arm.provider not in providers:
        raise error(
            "provider",
            f"no provider is called '{arm.provider}'",
            did_you_mean(arm.provider, providers),
        )
    arm, api = _choose_api(arm, harness, providers)
    if api and api not in harness.apis:
        cause = f"{arm.harness} cannot speak the {api} API"
        raise error("provider", cause, f"Use a provider with `api: {harness.apis[0]}`.")
    maker = maker_of(arm.model)
    serving = providers[arm.provider or api] if api else None
    if maker and serving and maker != api and not serving.base_url:
        cause = f"{arm.harness} would ask the {api} API for {arm.model}, which is not served there"
        fix = (
            f"Use a harness that speaks the {maker} API, or name a translating proxy under "
            "`providers:`."
        )
        raise error("model", cause, fix)
    if objection := harness.objection(arm, api):
        key, value = objection[0], getattr(arm, objection[0], None)
        cause = f"{arm.harness} cannot honour this `{key}`" if value else f"it needs `{key}`"
        raise error(key, cause, objection[1])
    names = {usual: usual for usual in harness.apis if not harness.package or usual == api}
    names |= {api: arm.provider} if api and arm.provider else {}
    routes = {} if arm.login else {key: (found, providers[found]) for key, found in names.items()}
    mounts = tuple(os.path.normpath(config.path(path)) for path in arm.mounts)
    for mount in mounts:
        if not os.path.exists(mount) or mount == "/":
            raise error(
                "mounts", f"{mount} cannot be mounted", "Name a file or folder that exists."
            )
    files = _files_of(config, arm, error)
    if arm.login and arm.login.file:
        arm = arm.replace(login=arm.login.replace(file=str(config.path(arm.login.file))))
    # A command may use any API, or none; only one that the config points it to must work.
    needed = [
        (called, provider)
        for key, (called, provider) in routes.items()
        if harness.package
        or called == arm.provider
        or ((provider.api_key_env or provider.cloud) and api in (key, None))
    ]
    found = ResolvedArm(name, arm.replace(mounts=mounts), api, routes, files, needed)
    if check_keys:
        found.require_keys()
    return found


def _files_of(
    config: Config, arm: Arm, error: Callable[[str, str, str], FairtrialError]
) -> dict[str, File]:
    files = {}
    for target, source in arm.files.items():
        if not is_inside(target) or ".git" in target.split("/"):
            cause = f"'{target}' is not a path in the workspace"
            raise error("files", cause, "Write `AGENTS.md: FILE`.")
        if not (path := config.path(source)).is_file():
            fix = "Write `PATH IN THE WORKSPACE: YOUR FILE`."
            raise error("files", f"{path} is not a file", fix)
        mode = EXECUTABLE if path.stat().st_mode & 0o100 else PLAIN
        files[target] = File(read_bytes(path, 20 * MIB), mode)
    return files


def providers_of(config: Config) -> dict[str, Provider]:
    providers = {api: Provider(api=api) for api in USUAL}
    for name, provider in config.settings.providers.items():
        usual = "google" if name == "gemini" else name
        api = provider.api or (usual if usual in USUAL else "anthropic" if provider.cloud else None)
        if api is None or (usual in USUAL and api != usual):
            fix = f"Call it {', '.join(USUAL)}; or give another name `api:` with one of those."
            raise config.document.error(("providers", name), f"which API does '{name}' speak?", fix)
        if provider.cloud and api not in CLOUD_APIS[provider.cloud]:
            cause = f"{provider.cloud} is not supported with the {api} API"
            raise config.document.error(
                ("providers", name, "cloud"), cause, "Remove `cloud`, and give its `base_url`."
            )
        providers[name] = providers[usual] = provider.replace(api=api)
    return providers


def _choose_api(
    arm: Arm, harness: Harness, providers: dict[str, Provider]
) -> tuple[Arm, str | None]:
    provider, model = split_provider(arm.model or "", providers)
    if provider and not arm.provider and harness.package:
        arm = arm.replace(model=model, provider=provider)
    if arm.provider:
        return arm, providers[arm.provider].api
    if (maker := maker_of(arm.model)) in harness.apis:
        return arm, maker
    fallback = "openai" if "openai" in harness.apis else next(iter(harness.apis), None)
    return arm, fallback if harness.package else None


def split_provider(model: str, providers: Collection[str]) -> tuple[str | None, str]:
    """The provider and the model in a name such as `openai/gpt-5`."""
    prefix, _, rest = model.partition("/")
    prefix = "google" if prefix == "gemini" else prefix
    return (prefix, rest) if rest and prefix in providers else (None, model)


def maker_of(model: str | None) -> str | None:
    return next((api for api, p in _API_OF_MODEL.items() if re.match(p, model or "")), None)


def require_prices(config: Config, found: ResolvedArm, run_cap: float | None) -> None:
    """A dollar cap means nothing on a model that has no price."""
    arm, harness = found.arm, harness_named(found.arm.harness)
    capped = arm.budget.cost_usd is not None or run_cap is not None
    if arm.login and (arm.budget.cost_usd is not None or arm.budget.tokens):
        cause = (
            f"arm {found.name}: a login bypasses the gateway, which keeps token and dollar budgets"
        )
        raise config.document.error(config.place_of(found.name, "login"), cause, "Use a timeout.")
    if not capped or not harness.apis:
        return
    place = config.place_of(found.name, "model")
    if arm.model is None and harness.package:
        cause = f"arm {found.name} has a dollar cap but names no model, so its price is unknown"
        raise config.document.error(place, cause, "Add `model:`.")
    if arm.model and not PriceList(config.settings.prices).knows(arm.model, found.cloud):
        cause = f"arm {found.name} has a dollar cap, but {arm.model} has no known price"
        raise config.document.error(place, cause, lines_to_paste(arm.model))


def arm_entry(found: ResolvedArm) -> ArmEntry:
    arm, package = found.arm, harness_named(found.arm.harness).package
    contents = {path: digest(file)[:12] for path, file in found.files.items()}
    contents |= {path: _fingerprint(Path(path)) for path in arm.mounts}
    configured = arm.model_dump(
        include={"harness", "command", "args", "env", "edit_format", "web_search"}
    )
    return ArmEntry(
        settings=arm,
        config_hash=digest(configured, contents)[:12],
        harness_version=arm.version or (package.version if package else None),
        provider_model=next(
            filter(None, (p.models.get(arm.model or "") for _, p in found.providers.values())), None
        ),
        contents=contents,
        endpoints={
            api: provider.cloud or urlsplit(provider.base_url or USUAL[api].base_url).netloc
            for api, (_, provider) in found.providers.items()
        },
    )


def _fingerprint(root: Path) -> str:
    """A mount's content; its file sizes and times, once 200 MiB have been read."""
    found, allowance = hashlib.sha256(), 200 * MIB
    paths = [root] if root.is_file() else []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".fairtrial", "__pycache__")]
        paths += [Path(folder, name) for name in names]
    for path in sorted(paths):
        if path.is_file() and os.access(path, os.R_OK):
            facts = path.stat()
            allowance -= facts.st_size
            content = (
                path.read_bytes() if allowance > 0 else b"%d %d" % (facts.st_size, facts.st_mtime)
            )
            found.update(os.fsencode(path.relative_to(root)) + hashlib.sha256(content).digest())
    return found.hexdigest()[:12]
