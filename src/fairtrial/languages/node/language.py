"""JavaScript, as a language."""

from fairtrial.languages.base import Language
from fairtrial.languages.node.canary import node_canaries
from fairtrial.languages.node.cheats import HACK_PATTERNS, NodeCheats
from fairtrial.languages.node.core import NodeRules
from fairtrial.languages.node.install import NodeInstaller
from fairtrial.languages.node.runner import NodeRunner
from fairtrial.languages.node.syntax import SYNTAX

NODE = Language(
    name="node",
    title="JavaScript",
    extensions=(".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts"),
    project_files=("package.json",),
    rules=NodeRules(),
    installer=NodeInstaller(),
    runner=NodeRunner(),
    syntax=SYNTAX,
    write_canaries=node_canaries,
    cheats=NodeCheats(),
    hack_patterns=HACK_PATTERNS,
    ignored_output=("node_modules/", ".nyc_output/"),
)
