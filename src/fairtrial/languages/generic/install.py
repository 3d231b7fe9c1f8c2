"""The installer for a project in a language that we do not know."""

from fairtrial.environments.builder import Builder
from fairtrial.files.trees import Changes
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.records.task import Environment


class NoInstaller:
    """Installs nothing: `tests.setup` builds the project's whole environment."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return Environment(toolchain="command", runner="command", path=request.path)

    def build(
        self, builder: Builder, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        return BuiltEnvironment("bare")
