"""Install a Go project's modules and their compiled form, and nothing of its own code."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import Builder, BuildStep, StepExecutor
from fairtrial.environments.provide import RuntimeKind, pins_of
from fairtrial.environments.runtimes import Runtime, RuntimeProbe
from fairtrial.files import trees
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import ChangedTree, Changes, File, Tree
from fairtrial.languages import installer
from fairtrial.languages.go.core import MANIFESTS
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import SYSTEM_PATH

_ADVICE = "Name another Go in fairtrial.yaml, `tests: {go: VERSION}`, or set GOPROXY or GOPRIVATE."
_OFFLINE = {"GOPROXY": f"file://{HOME}/go/pkg/mod/cache/download", "GOSUMDB": "off"}
_INSTALL_FOLDERS = (
    "/usr/local/go/bin",
    "/usr/lib/go-*/bin",
    "~/sdk/go*/bin",
    "~/.local/share/mise/installs/go/*/bin",
)
_IMPORT = re.compile(r'(?m)^(?:import)?\s*(?:[\w.]+ )?"([\w-]+\.[\w.-]+/[^"\s]+)"\s*$')
_IMPORT_COMMENT_VOTES = 100
_KEPT = ["go", ".cache/go-build"]
_OLDEST_USABLE = (1, 16)

# Compiling the standard library afresh would take most of every test run. No other compiled code
# is kept: neither the project's own, nor what a neighbouring commit needed.
_COMPILE_DEPENDENCIES = """\
is_other='not (or .ForTest (and .Module .Module.Main) .Error)'
go list -e -deps -test -f "{{if $is_other}}{{.ImportPath}}{{end}}" ./... | grep -v '[.]test$' |
    xargs go list -e -deps -export -f "{{if $is_other}}{{.Export}}{{end}}" \\
        testing testing/internal/testdeps >"$HOME/needed" || true
find "$HOME/.cache/go-build" -type f -name '*-d' | grep -vxFf "$HOME/needed" |
    xargs grep -lax '!<arch>' /dev/null | xargs rm -f"""
# Go rewrites the date of a cached file that it uses, which makes a sandbox copy the whole file.
_POSTDATE_CACHE = f"""\
touch -t 209901010000 {HOME}/far-future
find {HOME}/.cache/go-build -type f -name '*-[ad]' ! -newer {HOME}/far-future \\
    -exec touch -t 209901020000 {{}} + || true"""
# Only compiled code is taken over from a neighbouring commit. Its modules might be hints.
_FORGET_MODULES = f"rm -rf {HOME}/go"


class GoInstaller(installer.Installer):
    """Pins and installs a Go project's modules."""

    version_key = "go"
    offline_variables = tuple(_OFFLINE)

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        tree = request.reference
        declared = runtimes.declared_version(tree, request.path, {"go.mod": r"(?m)^go\s+([\d.]+)"})
        minimum = runtimes.version_numbers(declared or "")
        go = _choose_go(builder, request, minimum)
        has_module = installer.nearest_folder(tree, request.path, "go.mod") is not None
        return Environment(
            toolchain="go",
            runner="go",
            path=request.path,
            runtime=go.series,
            declared_runtime=None if request.settings.go or go.numbers >= minimum else declared,
            programs=pins_of(go),
            origin="go.mod" if has_module else "imports",
        )

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        go = GO_COMPILER.require(executor, environment.runtime or "", environment.programs)
        tree = ChangedTree(base.tree, manifests)
        paths = [path for path in tree.paths if posixpath.basename(path) in MANIFESTS]
        files = {path: file for path in paths if (file := tree.get(path))}
        folder = installer.nearest_folder(tree, environment.path, "go.mod")
        download = ["go mod download"]
        imports: list[str] = []
        if folder is None:
            folder = environment.path
            module, imports = _infer_module(tree, folder)
            go_mod = f"module {module}\n\ngo 1.13\n"
            files[trees.in_folder(folder, "go.mod")] = File(go_mod.encode())
            download = ["go mod tidy -e"] if imports else []
        is_vendored = tree.get(trees.in_folder(folder, "vendor/modules.txt")) is not None
        if is_vendored:
            download = []
        of_base = {} if is_vendored else _changed_manifests_of_base(base.tree, tree, folder)
        if of_base:
            # The agent starts from the base, which may need other modules or versions.
            download.append(f"GOWORK=off go mod download -modfile={HOME}/base/go.mod || true")
        keep = list(_KEPT)
        if installer.nearest_folder(base.tree, environment.path, "go.mod") is None:
            keep += [f"{PROJECT}/{trees.in_folder(folder, name)}" for name in MANIFESTS]
        has_workspace = any(path.endswith("go.work") for path in files)
        variables = {
            "PATH": f"{go.program.parent}:{SYSTEM_PATH}",
            "GOTOOLCHAIN": "local",
            # -mod=mod lets an agent import a module that the reference added.
            "GOFLAGS": "-modcacherw" if is_vendored or has_workspace else "-modcacherw -mod=mod",
        }
        if go.download:
            variables["CC"] = "cc"  # It would look for the compiler that it was itself built with.
        # A module that is replaced by a folder is the project's own code, of this commit.
        has_local_module = any(re.search(rb"=>\s*\.", file.data) for file in files.values())
        step = BuildStep(
            "downloading the project's modules",
            "\n".join([_FORGET_MODULES, *download, _COMPILE_DEPENDENCIES, _POSTDATE_CACHE]),
            _ADVICE,
            layers=[base.layer],
            files=trees.prefix_paths(PROJECT, files) | trees.prefix_paths("base", of_base),
            variables=variables,
            mounts=executor.mounts(go),
            folder=posixpath.join(WORKSPACE, folder),
            keep=keep,
            series="" if has_local_module or keep != _KEPT else f"go {go.version}",
        )
        commit = base.commit if has_local_module else False
        inputs = sorted(step.files.items())
        key = executor.key(go.version, step.script, inputs, imports, keep, commit)
        layer = executor.layer("packages", key, step)
        return BuiltEnvironment(key, [layer], step.mounts, variables | _OFFLINE)

    def default_image_lines(self, root: Path, version: str | None) -> list[str]:
        if not (version or (root / "go.mod").exists() or any(root.glob("*.go"))):
            return []
        folder = "/usr/local/go"
        return [
            f"COPY --from={installer.official_image('golang', version or '1')} {folder} {folder}",
            "ENV PATH=/usr/local/go/bin:$PATH",
        ]

    def export_image(self, environment: Environment) -> installer.ExportImage:
        version = environment.runtime
        return installer.ExportImage(
            installer.official_image("golang", version),
            Runtime(f"{version}", Path("/usr/local/go/bin/go"), Path("/usr/local/go")),
            check=f"go version | grep 'go{version}[. ]'",
            variables={"GOPATH": f"{HOME}/go"},
        )


def _installed_gos(executor: StepExecutor) -> list[Runtime]:
    def parse(lines: Sequence[str]) -> Runtime | None:
        if len(lines) != 2:
            return None
        version, root = lines
        program = Path(root, "bin/go")
        if not executor.in_image:
            program = program.resolve()
        return Runtime(version.removeprefix("go"), program, program.parent.parent)

    programs = runtimes.find_programs("go", _INSTALL_FOLDERS)
    probe = RuntimeProbe(programs, ["go"], ("env", "GOVERSION", "GOROOT"), parse)
    return executor.runtimes(probe)


GO_COMPILER = RuntimeKind("Go", "go", "go", "bin/go", _installed_gos)


def _choose_go(builder: Builder, request: EnvironmentRequest, minimum: tuple[int, ...]) -> Runtime:
    """Return an installed Go that is new enough, or else a download. New ones build old code."""
    if request.settings.go:
        return GO_COMPILER.require(builder, request.settings.go)
    installed = _installed_gos(builder)
    if fitting := [go for go in installed if go.numbers >= minimum]:
        # Tests often use more of the standard library than go.mod's version has.
        return runtimes.newest_runtime(fitting) if request.all_extras else fitting[0]
    series = ".".join(map(str, max(minimum[:2], _OLDEST_USABLE)))
    tested = [v for v in request.tested_versions if runtimes.version_numbers(v) >= minimum[:2]]
    if download := GO_COMPILER.first_download(builder, [*tested, series] if minimum else [""]):
        return download
    return runtimes.newest_runtime(installed) if installed else GO_COMPILER.require(builder, "")


def _changed_manifests_of_base(base: Tree, reference: Tree, folder: str) -> Changes:
    """Return the base's go.mod and go.sum by name, if the reference has another go.mod."""
    paths = {name: trees.in_folder(folder, name) for name in ("go.mod", "go.sum")}
    if base.get(paths["go.mod"]) in (None, reference.get(paths["go.mod"])):
        return {}
    return {name: file for name, path in paths.items() if (file := base.get(path))}


def _infer_module(tree: Tree, folder: str) -> tuple[str, list[str]]:
    """Return the name by which a project with no go.mod imports itself, and its other imports."""
    paths = [path for path in tree.paths if path.endswith(".go") and trees.is_under(path, folder)]
    paths = [path for path in paths if "vendor/" not in path]
    packages = {trees.from_folder(folder, posixpath.dirname(path)) for path in paths}
    suffixes = [f"/{package}" for package in packages - {"."}]
    all_imports: set[str] = set()
    votes = Counter[str]()
    for path in paths:
        text = trees.read_text(tree, path)
        imports = _IMPORT.findall(text)
        all_imports.update(imports)
        for name in imports:
            votes.update(name.removesuffix(suffix) for suffix in suffixes if name.endswith(suffix))
        if posixpath.dirname(path) != folder:
            continue
        for name in re.findall(r'(?m)^package \w+ // import "(.+)"', text):
            votes[name] += _IMPORT_COMMENT_VOTES
        if tested := re.search(r"(?m)^package (\w+)_test", text):
            own_name = re.compile(rf"[/.-]{tested[1]}(\.v\d+|[.-]go)?$")
            votes.update(filter(own_name.search, imports))
    module = max(votes, key=votes.__getitem__, default="example.com/project")
    return module, sorted(name for name in all_imports if not trees.is_under(name, module))
