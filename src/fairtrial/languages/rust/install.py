"""Choose a Cargo project's toolchain, features and lock, and build its environment."""

import re
from pathlib import Path

from fairtrial.environments.builder import Builder, StepExecutor
from fairtrial.environments.provide import pins_of
from fairtrial.environments.runtimes import Runtime
from fairtrial.errors import BuildError
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import ChangedTree, Changes, File, in_folder, read_file
from fairtrial.languages import installer
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.languages.rust import cargo, features, toolchains
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.packages import LOCK, MANIFEST
from fairtrial.languages.rust.skeleton import Skeleton
from fairtrial.languages.rust.steps import COMPILED, OFFLINE, CargoSteps
from fairtrial.languages.rust.toolchains import RUST_KIND
from fairtrial.records.base import digest
from fairtrial.records.task import Environment

# The first Cargo that can read the fourth format of lock files.
_READS_NEW_LOCKS = (1, 78)


class RustInstaller(installer.Installer):
    """Pins and installs a Cargo project's crates. `Environment.packages` holds its features."""

    version_key = "rust"
    offline_variables = tuple(OFFLINE)

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        if not packages.project_packages(request.reference, request.path):
            cause = f"there is no package of Cargo in {request.path or 'the root folder'}"
            raise BuildError(cause, f"Name the folder that has {MANIFEST} with `--path`.")
        rust, declared = toolchains.choose_rust(builder, request)
        needed = features.needed_features(request)
        first = _environment(builder, request, rust, declared, needed)
        if not request.all_extras:
            return first
        channel = toolchains.pinned_channel(request.reference, request.path) or ""
        is_chosen = request.settings.rust or (channel[:1].isdigit() and not declared)
        # Without a lock of their own, old commits get crates that an old Rust cannot compile.
        may_be_older = not is_chosen and first.origin == LOCK
        is_too_new = may_be_older and toolchains.is_much_newer(rust, request.date)
        if not is_too_new and self._compiles_base(builder, first, request):
            return first.replace(packages=features.all_features(request))
        if needed and not is_too_new:
            return first.replace(packages=())  # A feature may need a library that is missing.
        older = None if is_chosen else toolchains.rust_of_the_time(builder, request.date)
        return _environment(builder, request, older, declared, needed) if older else first

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        rust = RUST_KIND.require(executor, environment.runtime or "", environment.programs)
        own_files = {path: File(text.encode()) for path, text in environment.files.items()}
        before = ChangedTree(base.tree, own_files)
        after = ChangedTree(before, manifests)
        root = packages.workspace_root(after, environment.path)
        steps = CargoSteps(executor, environment, rust, root)
        of_reference, of_base = (Skeleton(tree, environment.path) for tree in (after, before))
        # The sources come first, since that layer is searched for copies of the project.
        layers = [steps.download(of_reference, of_base)]
        if not of_base.is_vendored:
            layers.append(steps.compile_dependencies(of_reference, of_base, layers[0]))
        # Cargo would overlook an edit that an older layer above this one makes to the source.
        lock = own_files.pop(in_folder(root, LOCK), None)
        if not (environment.setup or own_files):
            layers.append(steps.compile_base(base, layers, lock))
        key = digest([layer.name for layer in layers], steps.variables)
        return BuiltEnvironment(key, layers, executor.mounts(rust), steps.variables)

    def default_image_lines(self, root: Path, version: str | None) -> list[str]:
        if not (version or (root / MANIFEST).exists()):
            return []
        image = installer.official_image("rust", version or "1")
        return [
            f"COPY --from={image} /usr/local/rustup /usr/local/rustup",
            "RUN ln -s /usr/local/rustup/toolchains/*/bin/* /usr/local/bin/",
        ]

    def _compiles_base(
        self, builder: Builder, environment: Environment, request: EnvironmentRequest
    ) -> bool:
        """Return whether the base compiles in an environment. Its layers are cached by now."""
        if request.settings.setup:
            return True  # That cannot be told without the set-up.
        changes = request.changes.items()
        manifests = {path: file for path, file in changes if path.endswith((MANIFEST, LOCK))}
        environment = environment.replace(variables=environment.variables | request.settings.env)
        layer = self.build(builder, environment, request.base, manifests).layers[-1]
        root = packages.workspace_root(request.reference, request.path)
        stamp = read_file(layer / PROJECT, in_folder(root, f"target/{cargo.STAMP}"))
        return stamp is not None and stamp.data == COMPILED


def _environment(
    builder: Builder,
    request: EnvironmentRequest,
    rust: Runtime,
    declared: str | None,
    chosen_features: tuple[str, ...],
) -> Environment:
    """Return the environment for a toolchain. A project that has no lock is given one."""
    environment = Environment(
        toolchain="rust",
        runner="cargo",
        path=request.path,
        runtime=rust.series,
        declared_runtime=declared,
        programs=pins_of(rust),
        packages=chosen_features,
        origin=LOCK,
        # This lets a stable compiler accept the features of a nightly one.
        variables={"RUSTC_BOOTSTRAP": "1"} if declared == "nightly" else {},
    )
    base = request.base.tree
    root = packages.workspace_root(request.reference, request.path)
    lock = in_folder(root, LOCK)
    skeleton = Skeleton(base, request.path)
    if base.get(lock) or skeleton.is_vendored or not base.get(in_folder(root, MANIFEST)):
        return environment
    # The agent sees this lock, so it is made for the base.
    steps = CargoSteps(builder, environment, rust, root)
    step = steps.locking(skeleton)
    text = builder.output(steps.key_of(step), step, f"{PROJECT}/{lock}").removesuffix("\n")
    if rust.numbers < _READS_NEW_LOCKS:
        text = re.sub(r"(?m)^version = 4$", "version = 3", text)
    return environment.replace(files={lock: text}, origin=MANIFEST)
