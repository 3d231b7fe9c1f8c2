"""Have a model write a thin prompt again. The result is labelled model-written."""

import dataclasses
from collections.abc import Sequence

from fairtrial.files.trees import text_of
from fairtrial.gateway.model_client import ModelClient
from fairtrial.output.progress import Progress
from fairtrial.records.attempt import total_cost
from fairtrial.records.base import digest
from fairtrial.records.task import Passage, Task
from fairtrial.selection.fairness import NAMES_HEADING
from fairtrial.store.suite import Suite

MAX_SHOWN = 30_000
_INSTRUCTIONS = """\
Write the ticket that an engineer would have been given for a change. You get a short note about
it, and the tests that check it. Describe the problem and the behaviour that is wanted, as a user
would see it, with any exact messages and public names that the tests rely on. Do not say how to
build it, do not mention tests, and do not list their inputs. Reply with the ticket alone."""


def rewrite(
    suite: Suite, tasks: Sequence[Task], asker: ModelClient, progress: Progress
) -> tuple[list[Task], float | None]:
    """The model never sees the fix. Returns the tasks that changed, and the cost."""
    written, costs = [], []
    progress.stage("Writing prompts", len(tasks))
    for task in tasks:
        _, heading, names = task.prompt.partition(NAMES_HEADING)
        tests = text_of(task.check or task.tests)[:MAX_SHOWN]
        answer = asker.ask(_INSTRUCTIONS, f"The note:\n{task.prompt}\n\nThe tests:\n{tests}")
        costs.append(answer.cost_usd)
        if answer.text.strip():
            prompt = f"{answer.text.strip()}\n\n{heading}{names}".strip()
            passages = (
                Passage(source="model", reference=asker.model),
                *([Passage(source="names")] if names else []),
            )
            facts = task.facts.replace(
                passages=passages, mined=task.facts.mined.replace(prompt=digest(prompt)[:12])
            )
            if task.prompt_kind != "model-written":
                with open(
                    suite.folder(task.id) / "prompt.original.md", "a", encoding="utf-8"
                ) as kept:
                    print(task.prompt, file=kept)
            written.append(dataclasses.replace(task, facts=facts, prompt=prompt))
            suite.add(written[-1])
        progress.step()
    return written, total_cost(costs)
