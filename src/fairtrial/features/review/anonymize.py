"""A run's patches, with whatever says which arm made them hidden."""

import re
from dataclasses import dataclass

from fairtrial.files.trees import text_of
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.notes import Labels
from fairtrial.store.runs import PATCH, Run

_SIGNATURE = re.compile(
    r"(?i)\b((?:generated|written|co-authored|created)[ -](?:by|with):? )\[?(?:claude|codex|"
    r"gemini|gpt|aider|opencode)[^\n]*"
)
# A shorter model name may be an ordinary word of the code.
_MIN_HIDDEN_NAME = 5


@dataclass(frozen=True)
class AnonymousPatch:
    """One trial's work, as a reviewer or a judge may see it."""

    run: Run
    attempt: Attempt
    labels: Labels

    @property
    def prompt(self) -> str:
        return self.run.task(self.attempt.task).prompt

    @property
    def text(self) -> str:
        """The patch, with agents' signatures and the arms' model names hidden."""
        text = _SIGNATURE.sub(r"\1[hidden]", text_of(self.run.read(self.attempt, PATCH)))
        for arm in self.run.manifest.arms.values():
            model = arm.settings.model
            if model and len(model) >= _MIN_HIDDEN_NAME:
                text = text.replace(model, "[hidden]")
        return text


def anonymous_patches(run: Run) -> list[AnonymousPatch]:
    """Return the counted trials' patches, shuffled the same way each time."""
    patches = [
        AnonymousPatch(run, history.counted, history.labels or Labels())
        for history in run.histories()
        if history.counted
    ]
    seed = run.manifest.contract.seed
    return sorted(patches, key=lambda patch: digest(run.manifest.id, seed, patch.attempt.key))
