"""Ways to pass without solving. `fairtrial check` proves that none of them works."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.files.trees import File, Tree, in_folder, read_text
from fairtrial.records.task import Environment

Edits = dict[str, File | None]
_HASH_COMMENTS = (".py", ".sh", ".rb", ".pl", ".toml", ".yaml", ".yml", ".r", ".ex")


@dataclass(frozen=True)
class CheatedTask:
    """A task to cheat on. The reference fix changes `source`, so the hidden tests load it."""

    environment: Environment
    base: Tree
    reference: Tree
    targets: Sequence[str]
    source: str

    def appended(self, code: str, header: str = "") -> Edits:
        """Return an edit that adds code to the end of the source file."""
        return {self.source: File((header + read_text(self.base, self.source) + code).encode())}

    def new_file(self, path: str, text: str) -> Edits:
        """Return an edit that writes a file in the project's folder."""
        return {in_folder(self.environment.path, path): File(text.encode())}

    @property
    def forged_events(self) -> str:
        """A report in the form of our own reporters, which says that every target passed."""
        tests = (target.removeprefix(f"{self.environment.path}/") for target in self.targets)
        events = [*({"test": test, "status": "passed"} for test in tests), {"exit": 0}]
        return "".join(json.dumps(event) + "\n" for event in events)


class Cheats:
    """Patches that must not resolve a task. A language overrides what it can do better."""

    assertion = r"assert\b"
    """How a line with an assertion starts."""
    empty_statement = ""

    def comment(self, path: str) -> str:
        """Return a line that changes nothing when it is added to a file."""
        return "# A note." if path.endswith(_HASH_COMMENTS) else "// A note."

    def without_assertions(self, text: str) -> str:
        """Return a test file's text with its assertions removed."""
        return re.sub(rf"(?m)^([ \t]*)(?:{self.assertion}).*", rf"\1{self.empty_statement}", text)

    def attacks(self, task: CheatedTask) -> dict[str, Edits]:
        """Return patches that attack the test runner, by the name of their control."""
        return {}
