"""node_modules as a layer, shared by every commit with the same dependencies."""

import json
import posixpath
import shlex
from datetime import timedelta
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep
from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.trees import (
    ChangedTree,
    Changes,
    File,
    Tree,
    folder_and_parents,
    in_folder,
    is_under,
    prefix_paths,
    read_text,
)
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.languages.node.project import LOCKS, NodeProject, read_package
from fairtrial.languages.node.runtime import installed_nodes, satisfies
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT, SYSTEM_PATH, WORKSPACE, Mount

ADVICE = (
    'Name another Node.js in fairtrial.yaml, `tests: {node: "22"}`, or pass a registry\'s token '
    "with `tests: {build_env: [NAME]}`."
)
_TOOLS = ".tools"
_PINS = {
    ".nvmrc": r"^v?(\d+)",
    ".node-version": r"^v?(\d+)",
    ".tool-versions": r"(?m)^nodejs\s+(\d+)",
}
_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", *LOCKS)
_INSTALLS = {
    "pnpm": (
        f"pnpm install --store-dir {DOWNLOADS}/pnpm --package-import-method copy "
        "--no-frozen-lockfile --config.engine-strict=false"
    ),
    "yarn": (
        f"yarn install --non-interactive --ignore-engines --cache-folder {DOWNLOADS}/yarn --mutex "
        f"file:{DOWNLOADS}/yarn.lock"
    ),
    "@yarnpkg/cli-dist": "yarn install",
}
_QUIET = {
    "NO_COLOR": "1",
    "npm_config_update_notifier": "false",
    "npm_config_manage_package_manager_versions": "false",
    "YARN_NODE_LINKER": "node-modules",
    "YARN_ENABLE_TELEMETRY": "0",
    "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
}


def resolve(builder: Builder, request: EnvironmentRequest) -> Environment:
    project, settings = NodeProject(request.reference, request.path), request.settings
    declared = runtimes.stated_in(request.reference, request.path, _PINS)
    declared = (
        declared or get_str(get_dict(project.root_package, "volta"), "node").partition(".")[0]
    )
    declared = declared or get_str(get_dict(project.package, "engines"), "node")
    node, fits = runtimes.choose(
        installed_nodes(builder), lambda version: satisfies(version, declared)
    )
    if settings.node:
        node, fits = runtimes.named(installed_nodes(builder), settings.node, "node"), True
    scripts, lock = get_dict(project.package, "scripts"), project.lock[1]
    return Environment(
        toolchain="node",
        runner=project.script(settings.runner).runner,
        path=request.path,
        runtime=node.version.partition(".")[0],
        declared_runtime=None if fits else declared,
        packages=settings.packages,
        origin=lock or "date",
        as_of=None if lock else (request.date.date() + timedelta(days=1)).isoformat(),
        # Some projects test what they have compiled.
        build="npm run -s build" if request.wide and "build" in scripts else None,
    )


def build(
    builder: Builder, environment: Environment, base: Checkout, manifests: Changes
) -> BuiltEnvironment:
    node = runtimes.named(installed_nodes(builder), environment.runtime or "", "node")
    project = NodeProject(ChangedTree(base.tree, manifests), environment.path)
    programs = [
        posixpath.join(WORKSPACE, up, "node_modules/.bin")
        for up in folder_and_parents(environment.path)
    ]
    path = ":".join(
        [*programs, f"{HOME}/{_TOOLS}/node_modules/.bin", str(node.program.parent), SYSTEM_PATH]
    )
    variables, mounts = _QUIET | {"PATH": path}, builder.runtime_mounts(node.prefix)
    layer = _modules(builder, environment, project, base, variables, mounts)
    return BuiltEnvironment(layer.name, [layer], mounts, variables | {"npm_config_offline": "true"})


def _modules(
    builder: Builder,
    environment: Environment,
    project: NodeProject,
    base: Checkout,
    variables: dict[str, str],
    mounts: list[Mount],
) -> Path:
    root, manager, tree = project.lock[0], project.manager, project.tree
    packages = [
        p
        for p in tree.paths
        if posixpath.basename(p) == "package.json"
        and is_under(p, root)
        and "node_modules/" not in p
    ]
    files = {path: _for_installing(tree, path) for path in packages}
    for path in (in_folder(root, name) for name in _SETTINGS):
        if found := tree.get(path):
            files[path] = found
    npm = "npm install --no-audit --no-fund --loglevel=error --fetch-retries=1"
    script = []
    if manager != "npm":
        script += [f"mkdir {HOME}/{_TOOLS}; {npm} --prefix {HOME}/{_TOOLS} {shlex.quote(manager)}"]
    dated = f" --before {environment.as_of}" if environment.as_of else ""
    # A lock that has fallen behind its package.json is completed, as it would be for a developer.
    install = _INSTALLS.get(manager.rpartition("@")[0], npm + dated)
    # Some packages' scripts fetch browsers or binaries that tests seldom need.
    lenient = (
        "npm_config_ignore_scripts=true YARN_ENABLE_SCRIPTS=0 npm_config_legacy_peer_deps=true"
    )
    script += [f"{install} || {lenient} {install}"]
    if environment.packages:
        script += [f"{npm} --no-save {shlex.join(environment.packages)}"]
    step = BuildStep(
        "installing the project's packages",
        "\n".join(script),
        ADVICE,
        layers=[base.layer],
        files=prefix_paths(PROJECT, files),
        variables=variables
        | {
            "npm_config_cache": f"{DOWNLOADS}/npm",
            "YARN_GLOBAL_FOLDER": f"{DOWNLOADS}/berry",
            "YARN_ENABLE_GLOBAL_CACHE": "true",
            "CI": "1",
        },
        mounts=mounts,
        folder=posixpath.join(WORKSPACE, root),
    )
    patches = [
        read_text(tree, path)
        for path in tree.paths
        if path.startswith(in_folder(root, "patches") + "/")
    ]
    # A package that is copied from the repository must not reach the layer of an earlier commit.
    is_local = any(b'"file:' in file.data or b'"injected"' in file.data for file in files.values())
    key = builder.key(
        environment.runtime, script, sorted(files.items()), patches, is_local and base.commit
    )
    keep = [
        _TOOLS,
        *(posixpath.join(PROJECT, posixpath.dirname(path), "node_modules") for path in packages),
    ]
    return builder.layer("packages", key, step, keep=keep)


def _for_installing(tree: Tree, path: str) -> File:
    """Without its own scripts, which build the project or set up git hooks."""
    kept = ("name", "version", "workspaces", "bin", "overrides", "resolutions", "pnpm", "private")
    package = {k: v for k, v in read_package(tree, path).items() if k in kept or "ependencies" in k}
    return File(json.dumps(package, sort_keys=True).encode())


class NodeInstaller:
    """Pins and installs a JavaScript project's packages."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return resolve(builder, request)

    def build(
        self, builder: Builder, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        return build(builder, environment, base, manifests)
