"""The installer for a project in a language that we do not know."""

from fairtrial.environments.builder import Builder
from fairtrial.environments.steps import StepExecutor
from fairtrial.files.trees import Changes
from fairtrial.languages.installer import (
    BuiltEnvironment,
    Checkout,
    EnvironmentRequest,
    ExportImage,
    Installer,
)
from fairtrial.records.task import Environment


class NoInstaller(Installer):
    """Installs nothing: `tests.setup` builds the project's whole environment."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return Environment(toolchain="command", runner="command", path=request.path)

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        return BuiltEnvironment("bare")

    def export_image(self, environment: Environment) -> ExportImage:
        return ExportImage("buildpack-deps:bookworm")
