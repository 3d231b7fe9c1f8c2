"""The steps that download and compile what a Cargo project needs, and then its base commit."""

import dataclasses
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairtrial.environments.builder import DOWNLOADS, BuildStep, StepExecutor
from fairtrial.environments.runtimes import Runtime
from fairtrial.files.redaction import is_secret_name
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, File, Tree, in_folder, prefix_paths
from fairtrial.languages.installer import Checkout
from fairtrial.languages.rust import cargo, scripts
from fairtrial.languages.rust.cargo import CARGO_HOME
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.packages import LOCK, MANIFEST, Package
from fairtrial.languages.rust.skeleton import Skeleton
from fairtrial.languages.rust.toolchains import RUST_KIND
from fairtrial.records.task import Environment
from fairtrial.records.variables import read_values
from fairtrial.sandbox.base import SYSTEM_PATH

OFFLINE = {"CARGO_HOME": f"{HOME}/{CARGO_HOME}", "CARGO_NET_OFFLINE": "true"}
COMPILED = b"compiled\n"
"""The content of the stamp if all of the base compiled."""
_ADVICE = (
    'Name another Rust in fairtrial.yaml, `tests: {rust: "1.85"}`, or a mirror in '
    "~/.cargo/config.toml."
)
_BASE_SKELETON = "before"
_COMPILER_VARIABLE = re.compile(r"(RUST|CARGO|PKG_CONFIG|OPENSSL).*|CC|CXX|C(XX)?FLAGS")
# An older Cargo would have to clone the whole index of packages.
_FIRST_QUICK_CARGO = (1, 70)
_MOST_PREBUILT_TESTS = 4
_SECONDS_FOR_BASE = 300
_LONG_AGO = 946_684_800  # The start of the year 2000.

_DOWNLOAD_VARIABLES = {
    "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback",
    "CARGO_TERM_COLOR": "never",
    "RUSTC_WRAPPER": "",
}


@dataclass(frozen=True)
class CargoSteps:
    """The steps for one environment. `root` is the folder of the project's workspace."""

    executor: StepExecutor
    environment: Environment
    rust: Runtime
    root: str

    @property
    def target_folder(self) -> str:
        """Where Cargo writes, from the home folder. Some tests look for programs in this place."""
        return posixpath.join(PROJECT, self.root, "target")

    @cached_property
    def variables(self) -> dict[str, str]:
        """The variables of every step that compiles, and of agents and test runs."""
        variables = {
            "PATH": f"{self.rust.program.parent}:{SYSTEM_PATH}:{HOME}/{CARGO_HOME}/bin",
            "CARGO_TARGET_DIR": f"{HOME}/{self.target_folder}",
            "CARGO_PROFILE_DEV_DEBUG": "false",
            "CARGO_PROFILE_TEST_DEBUG": "false",
            **OFFLINE,
        }
        # A user's own command or check script may be about warnings.
        if self.environment.runner == "cargo":
            variables["RUSTC_WRAPPER"] = f"{HOME}/{CARGO_HOME}/bin/rustc-wrapper"
        return variables

    def locking(self, project: Skeleton) -> BuildStep:
        """Return the step that writes a Cargo.lock for a skeleton that has none."""
        script = '"$cargo" generate-lockfile'
        return self._download_step("choosing the versions of the project's crates", script, project)

    def download(self, reference: Skeleton, base: Skeleton) -> Path:
        """Return the layer of the sources of all that two skeletons depend on."""
        mirrors = [name for name, table in base.sources.items() if table.keys() == {"registry"}]
        base_manifest = posixpath.join(HOME, _BASE_SKELETON, self.root, MANIFEST)
        values = {
            "base": base_manifest if self._differs(base, reference) else "",
            "is_vendored": "yes" if base.is_vendored else "",
            "own_sources": "".join(
                f'[source."{name}"]\nreplace-with = "vendored-sources"\n' for name in mirrors
            ),
            "wrapper": scripts.WRAPPER,
        }
        script = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
        step = self._download_step(
            "downloading the project's crates", script + scripts.VENDOR, reference
        )
        files = self._files_of(reference, base)
        step = dataclasses.replace(step, files=files, keep=[CARGO_HOME], verify=_backdate_folders)
        return self._layer("packages", step)

    def compile_dependencies(self, reference: Skeleton, base: Skeleton, sources: Path) -> Path:
        """Return the layer of all that two skeletons depend on, compiled."""
        lines = self._builds(reference, WORKSPACE)
        if self._differs(base, reference):
            lines += self._builds(base, f"{HOME}/{_BASE_SKELETON}")
        names = [package.name for package in self._packages(reference.tree)]
        project = self.executor.key(self.rust.version, self.root, names)[:32]
        last = f"last={DOWNLOADS}/cargo/{project}.tar"
        script = "\n".join([last, scripts.REUSE_LAST, *lines, scripts.KEEP_FOR_NEXT])
        step = self._compile_step("compiling the project's crates", script, [sources], {})
        files = self._files_of(reference, base)
        step = dataclasses.replace(step, files=files, keep=[self.target_folder])
        return self._layer("packages", step)

    def _builds(self, project: Skeleton, place: str) -> list[str]:
        """Return the commands that compile the dependencies of a skeleton which lies in `place`."""
        folder = shlex.quote(posixpath.join(place, self.environment.path))
        # A dependency gets the features that the chosen packages ask for, so each can differ.
        commands = [self._test_command(one, place) for one in self._packages(project.tree)]
        commands.append("cargo test --no-run")
        builds = [f"{command} --message-format json >>~/built || true" for command in commands]
        return [f"mkdir -p {folder}", f"cd {folder}", *builds]

    def _differs(self, base: Skeleton, reference: Skeleton) -> bool:
        return base.files != reference.files and in_folder(self.root, MANIFEST) in base.files

    def _files_of(self, reference: Skeleton, base: Skeleton) -> Changes:
        """Return the files of a step that needs both skeletons, unless they are alike."""
        of_base = base.files if self._differs(base, reference) else {}
        return prefix_paths(PROJECT, reference.files) | prefix_paths(_BASE_SKELETON, of_base)

    def compile_base(self, base: Checkout, layers: Sequence[Path], lock: File | None) -> Path:
        """Return the layer of the base's compiled tests, so that a run compiles only changes."""
        folder = shlex.quote(posixpath.join(WORKSPACE, self.environment.path))
        lines = [
            f"mkdir -p {folder}; cd {folder}",
            f"result={COMPILED.decode().strip()}",
            f"end=$(($(date +%s) + {_SECONDS_FOR_BASE}))",
        ]
        for package in self._packages(base.tree):
            targets = package.targets
            if sum(target.kind == "test" for target in targets) > _MOST_PREBUILT_TESTS:
                targets = [target for target in targets if target.kind != "test"]
            targets = [target for target in targets if not target.required_features]
            options = [option for target in targets for option in target.options]
            command = f"{self._test_command(package)} {shlex.join(options)}"
            lines.append(f"[ $(date +%s) -gt $end ] || {command} || result=failed")
        lines += [
            'mkdir -p "$CARGO_TARGET_DIR"',
            f'echo $result >"$CARGO_TARGET_DIR/{cargo.STAMP}"',
        ]
        lock_path = in_folder(self.root, LOCK)
        files = {lock_path: lock} if lock else {}
        all_layers = [base.layer, *layers]
        step = self._compile_step("compiling the project", "\n".join(lines), all_layers, files)
        # Cargo does not run a build script again to replace what it wrote beside the source.
        step = dataclasses.replace(step, keep=[PROJECT], drop=[f"{PROJECT}/{lock_path}"])
        return self._layer("projects", step, base.commit, [layer.name for layer in layers])

    def _packages(self, tree: Tree) -> list[Package]:
        return packages.project_packages(tree, self.environment.path)

    def _test_command(self, package: Package, place: str = WORKSPACE) -> str:
        options = cargo.package_options(package, self.environment, package.features, place)
        return shlex.join(["cargo", "test", "--no-run", *options])

    def _download_step(self, description: str, script: str, project: Skeleton) -> BuildStep:
        downloader = self.rust
        if downloader.numbers < _FIRST_QUICK_CARGO:
            installed = RUST_KIND.installed(self.executor)
            quick = [rust for rust in installed if rust.numbers >= _FIRST_QUICK_CARGO]
            downloader = quick[0] if quick else RUST_KIND.download(self.executor)
        return BuildStep(
            description,
            f"{scripts.SHARE_DOWNLOADS}cargo={shlex.quote(str(downloader.program))}\n{script}",
            _ADVICE,
            files=prefix_paths(PROJECT, project.files),
            variables={"PATH": self.variables["PATH"], **_DOWNLOAD_VARIABLES},
            mounts=[*self.executor.mounts(self.rust), *self.executor.mounts(downloader)],
            folder=self._folder_in(project.files),
        )

    def _compile_step(
        self, description: str, script: str, layers: Sequence[Path], files: Mapping[str, File]
    ) -> BuildStep:
        for_compiler = {
            name: value
            for name, value in read_values(self.environment.variables).items()
            if _COMPILER_VARIABLE.fullmatch(name) and not is_secret_name(name)
        }
        return BuildStep(
            description,
            f"{scripts.FORGET_USER_SETTINGS}\n{cargo.BACKDATE_FOLDERS}{script}",
            _ADVICE,
            layers=layers,
            files=prefix_paths(PROJECT, files),
            variables=self.variables | for_compiler,
            mounts=self.executor.mounts(self.rust),
        )

    def _folder_in(self, files: Mapping[str, File]) -> str:
        """Return the folder of a skeleton in which Cargo is run."""
        path = self.environment.path
        return posixpath.join(WORKSPACE, path if in_folder(path, MANIFEST) in files else self.root)

    def key_of(self, step: BuildStep, *inputs: object) -> str:
        """Return the cache key of a step. Of its layers, only those among `inputs` count."""
        files = sorted(step.files.items())
        return self.executor.key(self.rust.version, step.script, step.variables, files, *inputs)

    def _layer(self, section: str, step: BuildStep, *inputs: object) -> Path:
        return self.executor.layer(section, self.key_of(step, *inputs), step)


def _backdate_folders(layer: Path) -> None:
    """Date the folders of the sources like their files. Saving a layer makes its folders anew."""
    for folder, _, _ in os.walk(layer / cargo.SOURCES):
        os.utime(folder, (_LONG_AGO, _LONG_AGO))
