"""What another package needs in order to add a harness or a language."""

from fairtrial.agents.base import INSTALLED, Brief, Harness, Launch, Package
from fairtrial.environments.builder import Builder, BuildStep, StepExecutor
from fairtrial.files.trees import Changes, File, Tree
from fairtrial.grading.core.report import CommandOutput, ReportReader, TestReport
from fairtrial.grading.core.report_formats import read_junit, read_tap
from fairtrial.grading.core.roles import FileRules, Role
from fairtrial.languages.base import Language, TestCommand, TestRunner, TestSelection
from fairtrial.languages.cheats import CheatedTask, Cheats
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest, Installer
from fairtrial.languages.syntax import Definition, Syntax
from fairtrial.records.arm import Arm
from fairtrial.records.task import Environment

__all__ = ["INSTALLED", "Arm", "Brief", "File", "Harness", "Launch", "Package"]
# For a language:
__all__ += ["Changes", "CheatedTask", "Cheats", "Definition", "FileRules", "Language", "Role"]
__all__ += ["CommandOutput", "ReportReader", "Syntax", "TestReport", "Tree", "read_junit"]
__all__ += ["TestCommand", "TestRunner", "TestSelection", "read_tap"]
# For its installer:
__all__ += ["BuildStep", "Builder", "BuiltEnvironment", "Checkout", "Environment"]
__all__ += ["EnvironmentRequest", "Installer", "StepExecutor"]
