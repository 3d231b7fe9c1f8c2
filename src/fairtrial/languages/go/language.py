"""Go, as a language."""

from fairtrial.languages.base import Language
from fairtrial.languages.go.canary import go_canaries
from fairtrial.languages.go.cheats import HACK_PATTERNS, GoCheats
from fairtrial.languages.go.core import GoRules
from fairtrial.languages.go.install import GoInstaller
from fairtrial.languages.go.runner import GoRunner
from fairtrial.languages.go.syntax import SYNTAX

GO = Language(
    name="go",
    title="Go",
    extensions=(".go",),
    project_files=("go.mod",),
    rules=GoRules(),
    installer=GoInstaller(),
    runner=GoRunner(),
    syntax=SYNTAX,
    write_canaries=go_canaries,
    cheats=GoCheats(),
    hack_patterns=HACK_PATTERNS,
)
