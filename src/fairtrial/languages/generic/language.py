"""The language of a project that none of the others recognises."""

from fairtrial.languages.base import Language
from fairtrial.languages.generic.canary import generic_canaries
from fairtrial.languages.generic.core import GenericRules
from fairtrial.languages.generic.install import NoInstaller
from fairtrial.languages.generic.runner import CommandRunner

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
