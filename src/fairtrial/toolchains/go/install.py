"""A layer with a Go project's modules and their compiled form, and nothing of its own code."""

from __future__ import annotations

import functools
import posixpath
import re
import subprocess
from collections import Counter
from pathlib import Path

from fairtrial.errors import BuildError
from fairtrial.records.files import ChangedTree, Changes, File, Tree, beneath, is_under, read_text
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT, SYSTEM_PATH, WORKSPACE, Mount
from fairtrial.toolchains import runtimes
from fairtrial.toolchains.base import Built, Checkout, Request
from fairtrial.toolchains.builder import Builder, Step
from fairtrial.toolchains.roles import upwards, within
from fairtrial.toolchains.runtimes import Runtime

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


@functools.cache
def installed_gos() -> list[Runtime]:
    found = []
    for program in runtimes.programs("go", _MANAGED):
        ask = [program, "env", "GOVERSION", "GOROOT"]
        answer = subprocess.run(ask, capture_output=True, text=True, cwd="/").stdout.splitlines()
        if len(answer) == 2 and answer[0]:
            found.append(Runtime(answer[0].removeprefix("go"), Path(answer[1], "bin/go").resolve()))
    if not found:
        raise BuildError("Go is not installed", "Install Go 1.16 or later.")
    return list(dict.fromkeys(found))


def module_folder(tree: Tree, path: str) -> str | None:
    return next((up for up in upwards(path) if tree.get(within(up, "go.mod"))), None)


def resolve(request: Request) -> Environment:
    declared = runtimes.stated_in(
        request.reference, request.path, {"go.mod": r"(?m)^go\s+([\d.]+)"}
    )
    go, fits = runtimes.choose(
        installed_gos(), lambda version: version >= runtimes.numbers(declared or "")
    )
    if request.wide:
        # Tests often use more of the standard library than go.mod's version has.
        go = max(installed_gos(), key=lambda found: runtimes.numbers(found.version))
    if request.settings.go:
        go, fits = runtimes.named(installed_gos(), request.settings.go, "go"), True
    return Environment(
        toolchain="go",
        runner="go",
        path=request.path,
        runtime=".".join(go.version.split(".")[:2]),
        declared_runtime=None if fits else declared,
        origin="imports" if module_folder(request.reference, request.path) is None else "go.mod",
    )


def build(builder: Builder, environment: Environment, base: Checkout, manifests: Changes) -> Built:
    go = runtimes.named(installed_gos(), environment.runtime or "", "go")
    tree = ChangedTree(base.tree, manifests)
    root = module_folder(tree, environment.path)
    folder = environment.path if root is None else root
    files = {
        p: file for p in tree.paths if posixpath.basename(p) in MANIFESTS and (file := tree.get(p))
    }
    script, keep = ["go mod download"], ["go", ".cache/go-build"]
    imports: list[str] = []
    if root is None:
        name, imports = _before_modules(tree, folder)
        files[within(folder, "go.mod")] = File(f"module {name}\n\ngo 1.13\n".encode())
        script = ["go mod tidy -e"] * bool(imports)
    is_vendored = tree.get(within(folder, "vendor/modules.txt")) is not None
    if module_folder(base.tree, environment.path) is None:
        keep += [f"{PROJECT}/{within(folder, name)}" for name in MANIFESTS]
    variables = {
        "PATH": f"{go.program.parent}:{SYSTEM_PATH}",
        "GOTOOLCHAIN": "local",
        # -mod=mod lets an agent import a module that the reference added.
        "GOFLAGS": "-modcacherw"
        + " -mod=mod" * (not is_vendored and not any(p.endswith("go.work") for p in files)),
    }
    mounts = [Mount.in_place(go.prefix)]
    step = Step(
        "downloading the project's modules",
        "\n".join([*([] if is_vendored else script), _WARM]),
        ADVICE,
        layers=[base.layer],
        files=beneath(PROJECT, files),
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
    return Built(key, [layer], mounts, variables | offline)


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
