"""Install node_modules as a layer, shared by every commit with the same dependencies."""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from importlib import resources
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep, StepExecutor
from fairtrial.environments.provide import pins_of
from fairtrial.files import trees
from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import ChangedTree, Changes, File, Tree
from fairtrial.languages import installer
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest, Reinstall
from fairtrial.languages.node.core import LOCKS, read_package
from fairtrial.languages.node.needed import (
    DEPENDENCY_KEYS,
    packages_from_git_hosts,
    unneeded_packages,
)
from fairtrial.languages.node.project import NodeProject
from fairtrial.languages.node.versions import NODE_JS, choose_node
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import SYSTEM_PATH

_ADVICE = (
    "In fairtrial.yaml, leave a package out with `tests: {skip_packages: [NAME]}`, name another "
    "version with `tests: {node: VERSION}`, or pass a registry's token with "
    "`tests: {build_env: [NAME]}`."
)
_TOOLS = ".tools"
_SETTINGS_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", *LOCKS)
_IS_LOCAL = re.compile(r"(workspace|catalog|file|link|portal|patch):")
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
_NO_SUCH_VERSION = re.compile(r"ETARGET|ENOVERSIONS")
_NO_GIT_HOST = re.compile(r"ls-remote|ENOTFOUND|EAI_AGAIN|Could not resolve host")
# No second try helps with a package that cannot be fetched, and it would take as long again.
_CANNOT_BE_FETCHED = f"{_NO_SUCH_VERSION.pattern}|E404|ls-remote|ENOTFOUND"
_INSTALL_TWICE = f"""\
if ! {{install}} >{HOME}/install.log 2>&1; then
    cat {HOME}/install.log
    if grep -qE '{_CANNOT_BE_FETCHED}' {HOME}/install.log; then exit 1; fi
    {_LENIENT} {{install}}
fi"""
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
    # A package from a git host that cannot be reached should fail at once, and not ask to log in.
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_SSH_COMMAND": "ssh -o BatchMode=yes -o ConnectTimeout=10",
}
_OFFLINE = {"npm_config_offline": "true"}


class NodeInstaller(installer.Installer):
    """Pins and installs a JavaScript project's packages."""

    version_key = "node"
    offline_variables = tuple(_OFFLINE)

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        project = NodeProject(request.reference, request.path)
        settings = request.settings
        node, unmet = choose_node(builder, project, request)
        next_day = request.date.date() + timedelta(days=1)
        has_build_script = "build" in get_dict(project.package, "scripts")
        environment = Environment(
            toolchain="node",
            runner=project.script(settings.runner).runner,
            path=request.path,
            runtime=node.version.partition(".")[0],
            declared_runtime=unmet,
            programs=pins_of(node),
            packages=settings.packages,
            skipped_packages=settings.skip_packages,
            origin=project.lock or "date",
            as_of=None if project.lock else next_day.isoformat(),
            # Some projects test what they have compiled.
            build="npm run -s build" if request.all_extras and has_build_script else None,
        )
        # An install that failed at one commit would take as long to fail at the next.
        if set(request.skipped_before) - set(settings.skip_packages):
            lacked_host = not set(request.skipped_before).isdisjoint(_from_git_hosts(request))
            return _with_only_needed_packages(environment, request, lacks_git_host=lacked_host)
        return environment

    def after_failure(
        self, environment: Environment, request: EnvironmentRequest, log: str
    ) -> Environment | None:
        lacks_git_host = bool(_NO_GIT_HOST.search(log))
        smaller = _with_only_needed_packages(environment, request, lacks_git_host=lacks_git_host)
        if smaller != environment:
            return smaller
        # A registry's dates can be wrong or missing, so the date is the last thing given up.
        if environment.as_of and _NO_SUCH_VERSION.search(log):
            return environment.replace(as_of=None)
        return None

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        node = NODE_JS.require(executor, environment.runtime or "", environment.programs)
        tree = ChangedTree(base.tree, manifests)
        project = NodeProject(tree, environment.path)
        packages = _package_files(tree, project.root)
        # A package that the user names takes the place of one from a git host.
        from_git = packages_from_git_hosts([base.tree, tree], packages)
        named = dict(map(_name_and_version, environment.packages))
        swaps = {name: version for name, version in named.items() if name in from_git}
        others = tuple(p for p in environment.packages if _name_and_version(p)[0] not in swaps)
        skipped = environment.skipped_packages
        files = {path: _for_installing(tree, base.tree, path, skipped, swaps) for path in packages}
        settings_paths = [trees.in_folder(project.root, name) for name in _SETTINGS_FILES]
        files |= {path: file for path in settings_paths if (file := tree.get(path))}
        variables = _VARIABLES | {"PATH": _search_path(environment.path, node)}
        commands = _install_commands(project.manager, environment.replace(packages=others))
        folders = [posixpath.dirname(path) for path in packages]
        scripts = {} if "allowScripts" in project.root_package else _ALL_SCRIPTS
        # Native packages are compiled against the headers of the Node.js that will load them.
        headers = {"npm_config_nodedir": str(node.prefix)} if node.download else {}
        step = BuildStep(
            "installing the project's packages",
            "\n".join(commands),
            _ADVICE,
            layers=[base.layer],
            files=trees.prefix_paths(PROJECT, files),
            variables=variables | _BUILD_VARIABLES | scripts | headers,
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
            if get_str(package, "bin"):  # A single program is named after its package.
                names.append(get_str(package, "name"))
            else:
                names.extend(get_dict(package, "bin"))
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
    commands.append(_INSTALL_TWICE.format(install=install))
    if environment.packages:
        commands.append(f"{_NPM_INSTALL} --no-save {shlex.join(environment.packages)}")
    return commands


def _package_files(tree: Tree, root: str) -> list[str]:
    paths = [path for path in tree.paths if posixpath.basename(path) == "package.json"]
    return [path for path in paths if trees.is_under(path, root) and "node_modules/" not in path]


def _for_installing(
    reference: Tree, base: Tree, path: str, skipped: Collection[str], swaps: Mapping[str, str]
) -> File:
    """Return a package.json with only what installing needs: its scripts would build it.

    It keeps the packages that the fix removes, since the agent starts with code that uses them.
    """
    entries = read_package(reference, path).items()
    package = {key: value for key, value in entries if key in _INSTALL_KEYS or "ependencies" in key}
    present = {name for key in DEPENDENCY_KEYS for name in get_dict(package, key)}
    for key in DEPENDENCY_KEYS:
        earlier = get_dict(read_package(base, path), key).items()
        removed = {n: v for n, v in earlier if n not in present and not _IS_LOCAL.match(str(v))}
        wanted = removed | get_dict(package, key)
        if wanted:
            package[key] = {
                name: swaps.get(name, wanted[name]) for name in wanted if name not in skipped
            }
    return File(json.dumps(package, sort_keys=True).encode())


def _with_only_needed_packages(
    environment: Environment, request: EnvironmentRequest, *, lacks_git_host: bool
) -> Environment:
    project = NodeProject(request.reference, request.path)
    script = project.script(environment.runner)
    words = " ".join([script.program, *script.options, *script.variables.values()])
    packages = _package_files(project.tree, project.root)
    unneeded = unneeded_packages([request.base.tree, project.tree], packages, words)
    unreachable = _from_git_hosts(request) if lacks_git_host else []
    named = dict(map(_name_and_version, environment.packages))
    unreachable = [name for name in unreachable if name not in named]
    skipped = dict.fromkeys([*environment.skipped_packages, *unneeded, *unreachable])
    return environment.replace(skipped_packages=tuple(skipped))


def _from_git_hosts(request: EnvironmentRequest) -> list[str]:
    root = NodeProject(request.reference, request.path).root
    packages = _package_files(request.reference, root)
    return packages_from_git_hosts([request.base.tree, request.reference], packages)


def _name_and_version(package: str) -> tuple[str, str]:
    """Split `name@version`. A bare name asks for any version."""
    rest_of_name, _, version = package[1:].partition("@")  # A scoped name begins with `@`.
    return package[:1] + rest_of_name, version or "*"
