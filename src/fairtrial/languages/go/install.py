"""A layer with a Go project's modules and their compiled form, and nothing of its own code."""

import posixpath
import re
from collections import Counter
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import Builder, BuildStep
from fairtrial.environments.runtimes import Runtime
from fairtrial.errors import BuildError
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
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT, SYSTEM_PATH, WORKSPACE

MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")
ADVICE = 'Name another Go in fairtrial.yaml, `tests: {go: "1.22"}`, or set GOPROXY or GOPRIVATE.'
_MANAGED = (
    "/usr/local/go/bin",
    "/usr/lib/go-*/bin",
    "~/sdk/go*/bin",
    "~/.local/share/mise/installs/go/*/bin",
)
_IMPORT = re.compile(r'(?m)^(?:import)?\s*(?:[\w.]+ )?"([\w-]+\.[\w.-]+/[^"\s]+)"\s*$')

# Compiling the standard library afresh would take most of every test run.
_WARM = """\
others='{{if not (or .ForTest (and .Module .Module.Main) .Error)}}{{.ImportPath}}{{end}}'
go list -e -deps -test -f "$others" ./... | grep -v '[.]test$' |
    xargs go build testing testing/internal/testdeps || true"""


def _installed_gos(builder: Builder) -> list[Runtime]:
    if not (found := runtimes.answers(builder, "go", ("env", "GOVERSION", "GOROOT"), _MANAGED)):
        raise BuildError(
            f"Go is not installed{' in the image' if builder.in_image else ''}",
            "Install Go 1.16 or later.",
        )
    programs = [(version.removeprefix("go"), Path(root, "bin/go")) for version, root in found]
    return [
        Runtime(version, program if builder.in_image else program.resolve())
        for version, program in programs
    ]


def _module_folder(tree: Tree, path: str) -> str | None:
    return next((up for up in folder_and_parents(path) if tree.get(in_folder(up, "go.mod"))), None)


def resolve(builder: Builder, request: EnvironmentRequest) -> Environment:
    declared = runtimes.stated_in(
        request.reference, request.path, {"go.mod": r"(?m)^go\s+([\d.]+)"}
    )
    go, fits = runtimes.choose(
        _installed_gos(builder), lambda version: version >= runtimes.numbers(declared or "")
    )
    if request.wide:
        # Tests often use more of the standard library than go.mod's version has.
        go = max(_installed_gos(builder), key=lambda found: runtimes.numbers(found.version))
    if request.settings.go:
        go, fits = runtimes.named(_installed_gos(builder), request.settings.go, "go"), True
    return Environment(
        toolchain="go",
        runner="go",
        path=request.path,
        runtime=".".join(go.version.split(".")[:2]),
        declared_runtime=None if fits else declared,
        origin="imports" if _module_folder(request.reference, request.path) is None else "go.mod",
    )


def build(
    builder: Builder, environment: Environment, base: Checkout, manifests: Changes
) -> BuiltEnvironment:
    go = runtimes.named(_installed_gos(builder), environment.runtime or "", "go")
    tree = ChangedTree(base.tree, manifests)
    root = _module_folder(tree, environment.path)
    folder = environment.path if root is None else root
    files = {
        p: file for p in tree.paths if posixpath.basename(p) in MANIFESTS and (file := tree.get(p))
    }
    script, keep = ["go mod download"], ["go", ".cache/go-build"]
    imports: list[str] = []
    if root is None:
        name, imports = _before_modules(tree, folder)
        files[in_folder(folder, "go.mod")] = File(f"module {name}\n\ngo 1.13\n".encode())
        script = ["go mod tidy -e"] if imports else []
    is_vendored = tree.get(in_folder(folder, "vendor/modules.txt")) is not None
    has_workspace = any(path.endswith("go.work") for path in files)
    if _module_folder(base.tree, environment.path) is None:
        keep += [f"{PROJECT}/{in_folder(folder, name)}" for name in MANIFESTS]
    variables = {
        "PATH": f"{go.program.parent}:{SYSTEM_PATH}",
        "GOTOOLCHAIN": "local",
        # -mod=mod lets an agent import a module that the reference added.
        "GOFLAGS": "-modcacherw" if is_vendored or has_workspace else "-modcacherw -mod=mod",
    }
    mounts = builder.runtime_mounts(go.prefix)
    step = BuildStep(
        "downloading the project's modules",
        "\n".join([*([] if is_vendored else script), _WARM]),
        ADVICE,
        layers=[base.layer],
        files=prefix_paths(PROJECT, files),
        variables=variables,
        mounts=mounts,
        folder=posixpath.join(WORKSPACE, folder),
    )
    # A module that is replaced by a folder is the project's own code, of this commit.
    is_local = any(re.search(rb"=>\s*\.", file.data) for file in files.values())
    key = builder.key(
        go.version, step.script, sorted(files.items()), imports, keep, is_local and base.commit
    )
    layer = builder.layer("packages", key, step, keep=keep)
    offline = {"GOPROXY": f"file://{HOME}/go/pkg/mod/cache/download", "GOSUMDB": "off"}
    return BuiltEnvironment(key, [layer], mounts, variables | offline)


def _before_modules(tree: Tree, folder: str) -> tuple[str, list[str]]:
    """The name by which a project imports itself, and what else it imports."""
    sources = [
        p for p in tree.paths if p.endswith(".go") and is_under(p, folder) and "vendor/" not in p
    ]
    inner = {posixpath.relpath(posixpath.dirname(p) or ".", folder or ".") for p in sources} - {"."}
    imports, names = set(), Counter[str]()
    for path in sources:
        text = read_text(tree, path)
        imports.update(found := _IMPORT.findall(text))
        names.update(
            i.removesuffix(f"/{sub}") for i in found for sub in inner if i.endswith(f"/{sub}")
        )
        if posixpath.dirname(path) == folder:
            names.update(re.findall(r'(?m)^package \w+ // import "(.+)"', text) * 100)
            own = re.search(r"(?m)^package (\w+)_test", text)
            names.update(
                i for i in found if own and re.search(rf"[/.-]{own[1]}(\.v\d+|[.-]go)?$", i)
            )
    name = next((name for name, _ in names.most_common(1)), "example.com/project")
    return name, sorted(i for i in imports if not is_under(i, name))


class GoInstaller:
    """Pins and installs a Go project's packages."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return resolve(builder, request)

    def build(
        self, builder: Builder, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        return build(builder, environment, base, manifests)
