"""Install node_modules as a layer, shared by every commit with the same dependencies."""

import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from datetime import timedelta
from importlib import resources
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep, StepExecutor
from fairtrial.environments.runtimes import Runtime, RuntimeProbe, find_programs
from fairtrial.errors import BuildError
from fairtrial.files import trees
from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import ChangedTree, Changes, File, Tree
from fairtrial.languages import installer
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest, Reinstall
from fairtrial.languages.node.core import LOCKS, read_package
from fairtrial.languages.node.project import NodeProject
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import SYSTEM_PATH

_ADVICE = (
    'Name another Node.js in fairtrial.yaml, `tests: {node: "22"}`, or pass a registry\'s token '
    "with `tests: {build_env: [NAME]}`."
)
_TOOLS = ".tools"
_VERSION_FILES = {
    ".nvmrc": r"^v?(\d+)",
    ".node-version": r"^v?(\d+)",
    ".tool-versions": r"(?m)^nodejs\s+(\d+)",
}
_SETTINGS_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", *LOCKS)
_INSTALL_KEYS = (
    *("name", "version", "workspaces", "bin", "private"),
    *("overrides", "resolutions", "pnpm", "allowScripts"),
)
# npm 12 runs only the install scripts that a project lists. One with no list expects them all.
_ALL_SCRIPTS = {"npm_config_dangerously_allow_all_scripts": "true"}
_NPM_INSTALL = "npm install --no-audit --no-fund --loglevel=error --fetch-retries=1"
# A lock that has fallen behind its package.json is completed, as it would be for a developer.
_INSTALL_COMMANDS = {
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
# For a second try: some packages' scripts fetch browsers or binaries that tests seldom need.
_LENIENT = "npm_config_ignore_scripts=true YARN_ENABLE_SCRIPTS=0 npm_config_legacy_peer_deps=true"
_VARIABLES = {
    "NO_COLOR": "1",
    "npm_config_update_notifier": "false",
    "npm_config_manage_package_manager_versions": "false",
    "YARN_NODE_LINKER": "node-modules",
    "YARN_ENABLE_TELEMETRY": "0",
    "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
}
_BUILD_VARIABLES = {
    "npm_config_cache": f"{DOWNLOADS}/npm",
    "YARN_GLOBAL_FOLDER": f"{DOWNLOADS}/berry",
    "YARN_ENABLE_GLOBAL_CACHE": "true",
    "CI": "1",
}
_OFFLINE = {"npm_config_offline": "true"}


class NodeInstaller(installer.Installer):
    """Pins and installs a JavaScript project's packages."""

    version_key = "node"
    offline_variables = tuple(_OFFLINE)

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        project = NodeProject(request.reference, request.path)
        settings = request.settings
        declared = (
            runtimes.declared_version(request.reference, request.path, _VERSION_FILES)
            or get_str(get_dict(project.root_package, "volta"), "node").partition(".")[0]
            or get_str(get_dict(project.package, "engines"), "node")
        )

        def fits(node: runtimes.Runtime) -> bool:
            return satisfies(node.numbers, declared)

        installed = installed_nodes(builder)
        if settings.node:
            node = runtimes.require_runtime(installed, settings.node, self.version_key)
        else:
            node = runtimes.choose_runtime(installed, fits)
        next_day = request.date.date() + timedelta(days=1)
        has_build_script = "build" in get_dict(project.package, "scripts")
        return Environment(
            toolchain="node",
            runner=project.script(settings.runner).runner,
            path=request.path,
            runtime=node.version.partition(".")[0],
            declared_runtime=None if settings.node or fits(node) else declared,
            packages=settings.packages,
            origin=project.lock or "date",
            as_of=None if project.lock else next_day.isoformat(),
            # Some projects test what they have compiled.
            build="npm run -s build" if request.all_extras and has_build_script else None,
        )

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        installed = installed_nodes(executor)
        node = runtimes.require_runtime(installed, environment.runtime or "", self.version_key)
        tree = ChangedTree(base.tree, manifests)
        project = NodeProject(tree, environment.path)
        packages = _package_files(tree, project.root)
        files = {path: _without_scripts(tree, path) for path in packages}
        settings_paths = [trees.in_folder(project.root, name) for name in _SETTINGS_FILES]
        files |= {path: file for path in settings_paths if (file := tree.get(path))}
        variables = _VARIABLES | {"PATH": _search_path(environment.path, node)}
        commands = _install_commands(project.manager, environment)
        folders = [posixpath.dirname(path) for path in packages]
        scripts = {} if "allowScripts" in project.root_package else _ALL_SCRIPTS
        step = BuildStep(
            "installing the project's packages",
            "\n".join(commands),
            _ADVICE,
            layers=[base.layer],
            files=trees.prefix_paths(PROJECT, files),
            variables=variables | _BUILD_VARIABLES | scripts,
            mounts=executor.mounts(node),
            folder=posixpath.join(WORKSPACE, project.root),
            keep=[_TOOLS, *(posixpath.join(PROJECT, folder, "node_modules") for folder in folders)],
        )
        patch_folder = trees.in_folder(project.root, "patches") + "/"
        patches = [trees.read_text(tree, p) for p in tree.paths if p.startswith(patch_folder)]
        # A package that is copied from the repository must not reach an earlier commit's layer.
        copies_own_code = any(re.search(rb'"file:|"injected"', f.data) for f in files.values())
        commit = base.commit if copies_own_code else False
        key = executor.key(environment.runtime, commands, sorted(files.items()), patches, commit)
        layer = executor.layer("packages", key, step)
        relinks = _relink_programs(packages, project.root, [base.tree, tree])
        return BuiltEnvironment(layer.name, [layer], step.mounts, variables | _OFFLINE, relinks)

    def default_image_lines(self, root: Path, version: str | None) -> list[str]:
        # Whatever the project's language, since agent programs need it.
        tag = (version or "22").lstrip("v")
        return [f"COPY --from={installer.official_image('node', tag)} /usr/local /usr/local"]

    def export_image(self, environment: Environment) -> installer.ExportImage:
        version = environment.runtime
        return installer.ExportImage(
            installer.official_image("node", version),
            runtimes.Runtime(f"{version}", Path("/usr/local/bin/node"), Path("/usr/local")),
            check=f"node -v | grep '^v{version}[.]'",
        )


def _relink_programs(
    packages: Sequence[str], root: str, versions: Sequence[Tree]
) -> list[Reinstall]:
    """Return the command that links the `bin` of a workspace's packages, if any has one.

    It runs for every patch, since node_modules was installed from the reference's manifests.
    """
    programs: dict[str, list[str]] = {}
    for path in packages:
        names = programs.setdefault(posixpath.dirname(path) or ".", [])
        for package in (read_package(tree, path) for tree in versions):
            has_one = get_str(package, "bin")
            names += [get_str(package, "name")] if has_one else get_dict(package, "bin")
    if not any(names for folder, names in programs.items() if folder != (root or ".")):
        return []
    script = (resources.files("fairtrial.languages.node") / "inside/link_bins.cjs").read_text()
    command = shlex.join(["node", "-e", script, json.dumps(programs)])
    return [Reinstall(f"cd {WORKSPACE} && {command}")]


def _search_path(folder: str, node: runtimes.Runtime) -> str:
    roots = [posixpath.join(WORKSPACE, parent) for parent in trees.folder_and_parents(folder)]
    programs = [posixpath.join(root, "node_modules/.bin") for root in [*roots, f"{HOME}/{_TOOLS}"]]
    return ":".join([*programs, str(node.program.parent), SYSTEM_PATH])


def _install_commands(manager: str, environment: Environment) -> list[str]:
    commands = []
    if manager != "npm":
        tools = f"{HOME}/{_TOOLS}"
        commands.append(f"mkdir {tools}; {_NPM_INSTALL} --prefix {tools} {shlex.quote(manager)}")
    date_option = f" --before {environment.as_of}" if environment.as_of else ""
    install = _INSTALL_COMMANDS.get(manager.rpartition("@")[0], _NPM_INSTALL + date_option)
    commands.append(f"{install} || {_LENIENT} {install}")
    if environment.packages:
        commands.append(f"{_NPM_INSTALL} --no-save {shlex.join(environment.packages)}")
    return commands


def _package_files(tree: Tree, root: str) -> list[str]:
    paths = [path for path in tree.paths if posixpath.basename(path) == "package.json"]
    return [path for path in paths if trees.is_under(path, root) and "node_modules/" not in path]


def _without_scripts(tree: Tree, path: str) -> File:
    """Return a package.json with only what installing needs: its scripts would build it."""
    entries = read_package(tree, path).items()
    package = {key: value for key, value in entries if key in _INSTALL_KEYS or "ependencies" in key}
    return File(json.dumps(package, sort_keys=True).encode())


_INSTALL_FOLDERS = (
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/installs/node/*/bin",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.volta/tools/image/node/*/bin",
)
_PRINT_VERSION = ("-p", "process.versions.node + '\\n' + process.execPath")


def installed_nodes(executor: StepExecutor) -> list[Runtime]:
    """Return every Node.js that steps can use, or raise a BuildError if there is none."""
    programs = find_programs("node", _INSTALL_FOLDERS)
    probe = RuntimeProbe(programs, ["node"], _PRINT_VERSION, _parse_node)
    if installed := executor.runtimes(probe):
        return installed
    place = " in the image" if executor.in_image else ""
    raise BuildError(f"Node.js is not installed{place}", "Install Node.js 20 or later, with npm.")


def _parse_node(lines: Sequence[str]) -> Runtime | None:
    if len(lines) != 2:
        return None
    version, program = lines
    return Runtime(version, Path(program), Path(program).parent.parent)


def satisfies(version: tuple[int, ...], npm_range: str) -> bool:
    """Return whether a version is in an npm range. Text that is no range rules nothing out."""
    import nodesemver

    # Some projects write ">=14." for ">=14".
    npm_range = re.sub(r"\.(?=\s|$)", "", npm_range)
    if nodesemver.valid_range(npm_range, loose=True) is None:
        return True
    return bool(nodesemver.satisfies(".".join(map(str, version)), npm_range, loose=True))
