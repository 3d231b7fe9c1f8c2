"""What hidden tests take from the fix, and so a fair prompt must state: names and exact wording."""

from collections import defaultdict

from fairtrial.features.mine.prompts.changed_files import ChangedFile
from fairtrial.features.mine.prompts.examples import changed_values, layout_examples, route_examples
from fairtrial.features.mine.prompts.names import mocked_imports, required_keys, required_names
from fairtrial.features.mine.prompts.wording import required_wording
from fairtrial.files.trees import ChangedTree, Changes, Tree
from fairtrial.grading.core.evidence import Roles
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.languages.base import Language
from fairtrial.records.task import PromptRequirements
from fairtrial.selection.fairness import NAMES_HEADING, WORDING_HEADING, has_wording, quoted

# With more, the tests hold a whole document, and a person should judge the task.
MOST_EXAMPLES = 20


class RequirementFinder:
    """Compares a change's source files with its tests, to find what its prompt must state."""

    def __init__(self, language: Language, base: Tree, changes: Changes) -> None:
        reference = ChangedTree(base, changes)
        role_of = Roles(language.rules, reference).of
        roles = {path: role_of(path) for path in changes}
        sources: list[ChangedFile] = []
        tests = []
        for path, role in roles.items():
            if role in HIDDEN_ROLES:
                tests.append(ChangedFile(path, base, reference))
            elif role == "source" and (inline := language.rules.inline_tests(path)):
                sources.append(ChangedFile(path, base, reference, inline.code))
                tests.append(ChangedFile(path, base, reference, inline.tests))
            elif role == "source" and not _only_declares(path, changes):
                sources.append(ChangedFile(path, base, reference))
        self.sources = sources
        self.names = [*required_names(sources, tests), *mocked_imports(sources, tests)]
        defined = {word for name in self.names for word in (name.definition.name, *name.words)}
        keys = {key.words[0]: key for key in required_keys(sources, tests)}
        self.names += [key for word, key in keys.items() if word not in defined]
        names = dict.fromkeys(word for name in self.names for word in name.words)
        self._wording = [
            each for each in required_wording(sources, tests) if each.text not in names
        ]
        self._examples = [
            *route_examples(sources, tests),
            *layout_examples(sources, tests),
            *changed_values(sources, tests),
        ]
        wording = dict.fromkeys(each.text for each in self._wording)
        self.requirements = PromptRequirements(names=tuple(names), wording=tuple(wording))

    def missing_signatures(self, prompt: str) -> str:
        """Return a passage that lists the signatures which a prompt lacks, if there are any."""
        paths = defaultdict(list)
        for name in self.names:
            if not name.is_private_state and not name.is_stated_in(prompt):
                paths[name.definition.signature].append(f"`{name.path}`")
        lines = [f"- `{text}` in {' and '.join(dict.fromkeys(paths[text]))}" for text in paths]
        return "\n".join([NAMES_HEADING, "", *lines]) if lines else ""

    def missing_wording(self, prompt: str) -> str:
        """Return a passage with an example of each exact text that a prompt lacks, if any."""
        lines: list[str] = []
        for text, example in self._wording:
            # A prompt can have a message's words without saying that they are the message.
            if example not in prompt and not has_wording("\n".join(lines), text):
                lines.append(f"- {quoted(example)}")
        for example in self._examples:
            if example.strip('"') not in prompt and f"- {example}" not in lines:
                lines.append(f"- {example}")
        return "\n".join([WORDING_HEADING, "", *lines[:MOST_EXAMPLES]]) if lines else ""


def _only_declares(path: str, changes: Changes) -> bool:
    """Return whether a file holds the types of another changed file, as x.pyi does for x.py."""
    return path.endswith(".pyi") and path.removesuffix("i") in changes
