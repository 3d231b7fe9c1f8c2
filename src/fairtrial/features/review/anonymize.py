"""A run's patches, with nothing that says which arm made them."""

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


@dataclass(frozen=True)
class AnonymousPatch:
    run: Run
    attempt: Attempt
    labels: Labels

    @property
    def prompt(self) -> str:
        return self.run.task(self.attempt.task).prompt

    @property
    def patch(self) -> str:
        text = _SIGNATURE.sub(r"\1[hidden]", text_of(self.run.read(self.attempt, PATCH)))
        for arm in (entry.settings for entry in self.run.manifest.arms.values()):
            # A short name may be an ordinary word of the code.
            text = (
                text.replace(arm.model, "[hidden]") if arm.model and len(arm.model) >= 5 else text
            )
        return text


def anonymous_patches(run: Run) -> list[AnonymousPatch]:
    """The counted trials, in an order that is the same each time and tells nothing."""
    found = [
        AnonymousPatch(run, h.counted, h.labels or Labels()) for h in run.histories() if h.counted
    ]
    return sorted(
        found,
        key=lambda item: digest(run.manifest.id, run.manifest.contract.seed, item.attempt.key),
    )
