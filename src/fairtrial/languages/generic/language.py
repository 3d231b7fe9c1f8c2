"""The language of a project that none of the others recognises."""

from fairtrial.environments.builder import Builder, StepExecutor
from fairtrial.files.trees import Changes
from fairtrial.languages import installer
from fairtrial.languages.base import Language
from fairtrial.languages.generic.core import GenericRules
from fairtrial.languages.generic.runner import CommandRunner, generic_canaries
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.records.task import Environment

# What to suggest for `tests` in a project that has one of these files.
EXAMPLE_SETTINGS = {
    "pom.xml": '{setup: "mvn -q test || true", command: "mvn -o -q test"}',
    "build.gradle": (
        '{setup: "./gradlew test || true", command: "./gradlew --offline cleanTest test"}'
    ),
    "Cargo.toml": '{setup: "cargo fetch", command: "cargo nextest run"}',
    "Makefile": "{command: make test}",
}


class NoInstaller(installer.Installer):
    """Installs nothing: `tests.setup` builds the project's whole environment."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return Environment(toolchain="command", runner="command", path=request.path)

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        return BuiltEnvironment("bare")

    def export_image(self, environment: Environment) -> installer.ExportImage:
        return installer.ExportImage("docker.io/library/buildpack-deps:bookworm")


GENERIC = Language(
    name="command",
    title="any language",
    extensions=(),
    project_files=(),
    rules=GenericRules(),
    installer=NoInstaller(),
    runner=CommandRunner(canary_writer=lambda path: generic_canaries),
    write_canaries=generic_canaries,
    ignored_output=(".DS_Store",),
)
