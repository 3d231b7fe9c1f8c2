"""Have a model rewrite thin prompts. The results are labelled model-written."""

import dataclasses
from collections.abc import Sequence

from fairtrial.features.mine.view import flag_summary, task_json
from fairtrial.files.json_access import Json
from fairtrial.files.trees import text_of
from fairtrial.gateway.model_client import ModelClient
from fairtrial.output.blocks import Block, Paragraph, next_step
from fairtrial.output.format import dollars, format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode, warning_blocks
from fairtrial.records.attempt import total_cost
from fairtrial.records.task import TEST_WRITING, Passage, Task
from fairtrial.selection.choose import matching_tasks
from fairtrial.selection.fairness import TEST_WRITING_REQUEST, is_thin, split_prompt
from fairtrial.store.suite import Suite

_MAX_TEST_CHARACTERS = 30_000
_INSTRUCTIONS = """\
Write the ticket that an engineer would have been given for a change. You get a short note about
it, and the tests that check it. Describe the problem and the behaviour that is wanted, as a user
would see it, with any exact messages and public names that the tests rely on. Do not say how to
build it, do not mention tests, and do not list their inputs. Reply with the ticket alone."""


@dataclasses.dataclass(frozen=True)
class RewriteResult(HasWarnings):
    """The tasks with new prompts, the cost of all replies, and warnings of prompts that stayed."""

    tasks: Sequence[Task]
    cost_usd: float | None
    warnings: Sequence[CodedWarning]


def tasks_to_rewrite(suite: Suite, names: Sequence[str]) -> list[Task]:
    """Return the named tasks or, with no names, those in use whose prompts are thin.

    A published task with its own image is never flagged, and stays as its authors wrote it.
    """
    tasks = matching_tasks(suite.tasks(), names)
    if names:
        return tasks
    return [
        task
        for task in tasks
        if is_thin(task.prompt) and not (task.facts.retired or task.has_image)
    ]


def rewrite_prompts(
    suite: Suite, tasks: Sequence[Task], client: ModelClient, progress: Progress
) -> RewriteResult:
    """Store a new prompt for each task that gets a whole reply. The model never sees a fix."""
    rewritten = []
    kept_by_reason: dict[str, list[str]] = {}
    costs = []
    progress.stage("Writing prompts", len(tasks))
    for task in tasks:
        tests = text_of(task.check or task.tests)[:_MAX_TEST_CHARACTERS]
        note = task.prompt.removeprefix(TEST_WRITING_REQUEST)
        answer = client.ask(_INSTRUCTIONS, f"The note:\n{note}\n\nThe tests:\n{tests}")
        costs.append(answer.cost_usd)
        if ticket := answer.text.strip():
            rewritten.append(_store_prompt(suite, task, ticket, client.model))
        else:
            reason = "cut off at its token limit" if answer.is_cut_off else "empty"
            kept_by_reason.setdefault(reason, []).append(task.id)
        progress.step()
    warnings = []
    for reason, ids in kept_by_reason.items():
        text = f"Not rewritten, as the model's reply was {reason}: {format_list(ids)}."
        advice = "Run it again, or try another model."
        warnings.append(CodedWarning(WarningCode.PROMPTS_NOT_REWRITTEN, f"{text} {advice}"))
    return RewriteResult(rewritten, total_cost(costs), warnings)


def _store_prompt(suite: Suite, task: Task, ticket: str, model: str) -> Task:
    """Replace a task's prompt, keeping its list of required names and a copy of the original."""
    _, lists = split_prompt(task.prompt)
    request = TEST_WRITING_REQUEST if task.facts.kind == TEST_WRITING else ""
    prompt = f"{request}{ticket}\n\n{lists}".strip()
    passages = [Passage(source="model", reference=model)]
    if lists:
        passages.append(Passage(source="names"))
    if task.prompt_kind != "model-written":
        with open(suite.folder(task.id) / "prompt.original.md", "a", encoding="utf-8") as original:
            print(task.prompt, file=original)
    facts = task.facts.replace(passages=tuple(passages))
    task = dataclasses.replace(task, facts=facts).with_prompt(prompt)
    suite.add(task)
    return task


def rewritten_json(result: RewriteResult) -> Json:
    """Return the document of `tasks rewrite --json`."""
    return {
        "tasks": list(map(task_json, result.tasks)),
        "cost_usd": result.cost_usd,
        "warnings": result.warning_texts,
        "warning_codes": result.warning_codes,
    }


def rewritten_blocks(result: RewriteResult) -> list[Block]:
    """Return how many prompts a model wrote, and at what cost."""
    count = plural(len(result.tasks), "prompt")
    return [
        Paragraph(f"{count} model-written; cost: {dollars(result.cost_usd)}."),
        *flag_summary(result.tasks),
        *warning_blocks(result.warnings),
        next_step("read them, with `fairtrial tasks show ID`"),
    ]
