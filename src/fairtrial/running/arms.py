"""Check the config's arms, and look up all that they name, before anything is spent."""

import fnmatch
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from fairtrial.agents.base import PROMPT_FILE, Brief, Harness
from fairtrial.agents.registry import harness_named, harness_version, harnesses
from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.redaction import REDACTED
from fairtrial.files.trees import Changes, is_under
from fairtrial.gateway.egress import is_allowed
from fairtrial.gateway.prices import OPENROUTER, PriceList, missing_price_advice, seller_of
from fairtrial.gateway.upstream import API_DEFAULTS
from fairtrial.records.arm import Arm, Provider
from fairtrial.records.attempt import Usage
from fairtrial.records.base import digest
from fairtrial.records.manifest import REMOVED, ArmEntry
from fairtrial.records.secrets import arm_without_secrets
from fairtrial.records.variables import FromEnv
from fairtrial.running.arm_files import IN_HOME, BadSetting, read_arm_files
from fairtrial.running.model_access import configured_providers, native_api, split_provider
from fairtrial.running.spec import ResolvedArm
from fairtrial.running.workspace import mcp_servers
from fairtrial.units import MIB

_COMMON_SETTINGS = ("harness", "envelope", "budget", "declared", "training_cutoff", "added_latency")
_HASHED_SETTINGS = {"harness", "command", "args", "env", "edit_format", "web_search"}
_MAY_HOLD_SECRETS = {"env", "command", "args", "mcp"}
_BUILT_IN_ARMS = {"reference": Arm(harness="reference"), "noop": Arm(harness="noop")}


def choose_arms(config: Config, patterns: Sequence[str]) -> dict[str, Arm]:
    """Return the named arms, or all. `reference` and `noop` need no entry in the config."""
    if not patterns and not config.arms:
        fix = "Run `fairtrial init`, and list your agents under `arms:`."
        raise FairtrialError("there are no arms to run", fix, config.document.path)
    available = _BUILT_IN_ARMS | config.arms
    names = []
    for pattern in patterns:
        matched = [pattern] if pattern in available else fnmatch.filter(config.arms, pattern)
        if not matched:
            raise FairtrialError(f"no arm is called '{pattern}'", did_you_mean(pattern, available))
        names += matched
    return {name: config.settings.with_defaults(available[name]) for name in names or config.arms}


def resolve_arm(config: Config, name: str, arm: Arm, *, check_keys: bool = True) -> ResolvedArm:
    """Check an arm, and return it with its API, providers, mounts and files looked up."""
    try:
        harness = _checked_harness(arm)
        providers = configured_providers(config)
        arm, api = _choose_api(arm, harness, providers)
        _check_api(arm, api, harness, providers)
        arm = _with_absolute_paths(config, arm)
        files = read_arm_files(config, arm)
        _check_home_files(arm, api, harness, files)
        _check_mcp_hosts(arm)
    except BadSetting as error:
        key, cause, fix = error.args
        place = config.key_path(name, key)
        raise config.document.error(place, f"arm {name}: {cause}", fix) from None
    routes = {}
    required = []
    # An installed harness speaks one API, a command may speak any, and a login needs none.
    usable_apis = [each for each in harness.apis if each == api or not harness.package]
    for route in [] if arm.login else usable_apis:
        provider_name = arm.provider if route == api and arm.provider else route
        provider = providers[provider_name]
        routes[route] = (provider_name, provider)
        # Of a command's providers, only one that the config points it to must work.
        is_set_up = (provider.api_key_env or provider.cloud) and api in (route, None)
        if harness.package or provider_name == arm.provider or is_set_up:
            required.append(routes[route])
    resolved = ResolvedArm(name, arm, api, routes, files, required)
    if check_keys:
        resolved.require_keys()
    return resolved


def _checked_harness(arm: Arm) -> Harness:
    """Return an arm's harness, if it takes all the arm's settings and none would leak a key."""
    if arm.harness not in harnesses():
        cause = f"no harness is called '{arm.harness}'"
        raise BadSetting("harness", cause, did_you_mean(arm.harness, harnesses()))
    harness = harness_named(arm.harness)
    for key in arm.model_dump(exclude_defaults=True):
        if key not in (*_COMMON_SETTINGS, *harness.settings):
            raise BadSetting(key, f"{arm.harness} cannot honour `{key}`", "Remove it.")
    sources = [value.from_env for value in arm.all_variables.values() if isinstance(value, FromEnv)]
    for variable in (*arm.env, *sources):
        if any(variable in defaults.key_variables for defaults in API_DEFAULTS.values()):
            cause = f"`env` would show {variable} to the agent"
            fix = "Remove it: the gateway takes the key from your own environment."
            raise BadSetting("env", cause, fix)
    return harness


def _choose_api(
    arm: Arm, harness: Harness, providers: dict[str, Provider]
) -> tuple[Arm, str | None]:
    """Return the arm with any `provider/` taken off its model's name, and the API it will speak."""
    provider, model = split_provider(arm.model or "", providers)
    if provider and not arm.provider and harness.package:
        arm = arm.replace(model=model, provider=provider)
    if arm.provider:
        if arm.provider not in providers:
            cause = f"no provider is called '{arm.provider}'"
            raise BadSetting("provider", cause, did_you_mean(arm.provider, providers))
        return arm, providers[arm.provider].api
    if native_api(arm.model) in harness.apis:
        return arm, native_api(arm.model)
    if not harness.package or not harness.apis:
        return arm, None
    return arm, "openai" if "openai" in harness.apis else harness.apis[0]


def _check_api(arm: Arm, api: str | None, harness: Harness, providers: dict[str, Provider]) -> None:
    if api and api not in harness.apis:
        cause = f"{arm.harness} cannot speak the {api} API"
        raise BadSetting("provider", cause, f"Use a provider with `api: {harness.apis[0]}`.")
    native = native_api(arm.model)
    if api and native and native != api and not providers[arm.provider or api].base_url:
        raise BadSetting(
            "model",
            f"{arm.harness} would ask the {api} API for {arm.model}, which is not served there",
            f"Use a harness that speaks the {native} API, or name a translating proxy under "
            "`providers:`.",
        )
    if objection := harness.objection(arm, api):
        key, fix = objection
        is_set = getattr(arm, key, None)
        cause = f"{arm.harness} cannot honour this `{key}`" if is_set else f"it needs `{key}`"
        raise BadSetting(key, cause, fix)


def _with_absolute_paths(config: Config, arm: Arm) -> Arm:
    mounts = tuple(os.path.normpath(config.path(path)) for path in arm.mounts)
    for mount in mounts:
        if not os.path.exists(mount) or mount == "/":
            fix = "Name a file or folder that exists."
            raise BadSetting("mounts", f"{mount} cannot be mounted", fix)
    if arm.login and arm.login.file:
        arm = arm.replace(login=arm.login.replace(file=str(config.path(arm.login.file))))
    return arm.replace(mounts=mounts)


def _check_home_files(arm: Arm, api: str | None, harness: Harness, files: Changes) -> None:
    """Refuse a file that would replace one in which we point the program to the gateway."""
    if in_home := [path for path in files if path.startswith(IN_HOME)]:
        launch = harness.launch(Brief(arm, "", api, "", "", mcp=mcp_servers(arm, {}, read=False)))
        for path in in_home:
            own = (PROMPT_FILE, *launch.files)
            if any(is_under(each, path.removeprefix(IN_HOME)) for each in own):
                cause = f"{path} holds the settings that fairtrial writes for {arm.harness}"
                raise BadSetting("files", cause, "Pass your own settings with `args` or `env`.")


def _check_mcp_hosts(arm: Arm) -> None:
    """Refuse a remote MCP server that the arm's network policy would block."""
    network = arm.envelope.network
    if network == "open":
        return
    hosts = () if network == "gateway" else network
    for name, server in arm.mcp.items():
        if not server.url:
            continue
        url = urlsplit(server.url)
        port = url.port or (80 if url.scheme == "http" else 443)
        if not is_allowed(hosts, url.hostname or "", port):
            cause = f"its network policy does not let it reach the MCP server {name}"
            raise BadSetting("mcp", cause, f"Add `envelope: {{network: [{url.netloc}]}}`.")


def require_prices(config: Config, resolved: ResolvedArm, run_cap: float | None) -> None:
    """Refuse a cap that cannot be kept: on a login, or on a model that has no price."""
    name, arm = resolved.name, resolved.arm
    harness = harness_named(arm.harness)
    if arm.login and (arm.budget.cost_usd is not None or arm.budget.tokens):
        cause = f"arm {name}: a login bypasses the gateway, which keeps token and dollar budgets"
        raise config.document.error(config.key_path(name, "login"), cause, "Use a timeout.")
    is_capped = arm.budget.cost_usd is not None or run_cap is not None
    if not is_capped or not harness.apis:
        return
    place = config.key_path(name, "model")
    if arm.model is None and harness.package:
        cause = f"arm {name} has a dollar cap but names no model, so its price is unknown"
        raise config.document.error(place, cause, "Add `model:`.")
    prices = PriceList(config.settings.prices)
    # A command may speak to any of the providers.
    apis = [api for api in resolved.providers if resolved.api in (api, None)]
    sellers = [seller_of(*resolved.providers[api]) for api in apis] or [None]
    costs = [prices.cost(arm.model, Usage(input=1), seller) for seller in sellers]
    # OpenRouter states each reply's cost itself.
    if arm.model and OPENROUTER not in sellers and all(cost is None for cost in costs):
        cause = f"arm {name} has a dollar cap, but {arm.model} has no known price"
        raise config.document.error(place, cause, missing_price_advice(arm.model))


def arm_entry(resolved: ResolvedArm) -> ArmEntry:
    """Return the manifest's record of an arm."""
    arm = resolved.arm
    contents = {
        path: digest(file)[:12] if file else REMOVED for path, file in resolved.files.items()
    }
    contents |= {path: _hash_mount(Path(path)) for path in arm.mounts}
    # These are left out where they are unset, so that the hashes of stored runs still match.
    setup = [part for part in (bool(arm.instructions), arm.mcp) if part]
    endpoints = {}
    provider_model = None
    for api, (_, provider) in resolved.providers.items():
        url = provider.base_url or API_DEFAULTS[api].base_url
        endpoints[api] = provider.cloud or urlsplit(url).netloc
        provider_model = provider_model or provider.models.get(arm.model or "")
    return ArmEntry(
        settings=arm_without_secrets(arm),
        config_hash=digest(arm.model_dump(include=_HASHED_SETTINGS), contents, *setup)[:12],
        harness_version=harness_version(arm),
        provider_model=provider_model or None,
        contents=contents,
        endpoints=endpoints,
    )


def arm_with_secrets(config: Config, name: str, stored: Arm) -> Arm:
    """Return a stored arm with its secrets, which are taken from the config."""
    if REDACTED not in stored.model_dump_json(include=_MAY_HOLD_SECRETS):
        return stored
    for arm in config.arms.values():
        values = {key: getattr(arm, key) for key in _MAY_HOLD_SECRETS}
        if arm_without_secrets(stored.replace(**values)) == stored:
            return stored.replace(**values)
    cause = f"a run does not store secrets, and the config no longer has those of arm {name}"
    raise FairtrialError(cause, "Restore its `env`, `command`, `args` and `mcp`.")


def _hash_mount(root: Path) -> str:
    """Hash a mount's content, or its files' sizes and times once 200 MiB have been read."""
    paths = [root] if root.is_file() else []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".fairtrial", "__pycache__")]
        paths += [Path(folder, name) for name in names]
    mount_hash = hashlib.sha256()
    allowance = 200 * MIB
    for path in sorted(paths):
        if path.is_file() and os.access(path, os.R_OK):
            status = path.stat()
            allowance -= status.st_size
            size_and_time = b"%d %d" % (status.st_size, status.st_mtime)
            content = path.read_bytes() if allowance > 0 else size_and_time
            mount_hash.update(os.fsencode(path.relative_to(root)))
            mount_hash.update(hashlib.sha256(content).digest())
    return mount_hash.hexdigest()[:12]
