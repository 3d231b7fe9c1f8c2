"""What `judge` and `review` print."""

from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.scorecard_view import judge_blocks
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.review.anonymize import AnonymousPatch
from fairtrial.features.review.judge import JudgingCost
from fairtrial.features.review.review import ReviewCount
from fairtrial.files.json_access import Json
from fairtrial.output.blocks import Block, Heading, Paragraph, Verbatim, next_step
from fairtrial.output.format import dollars, plural
from fairtrial.store.runs import Run


def cost_notice(model: str, estimate: JudgingCost) -> str:
    """Return the sentence that says what judging will cost."""
    questions = plural(estimate.questions, "question")
    return f"{questions} for {model}; rough cost: {dollars(estimate.cost_usd)}."


def judged_json(run: Run, cost: JudgingCost) -> Json:
    """Return the document of `judge --json`, with all of the run's judgements."""
    rows = [
        {"arm": trial.arm, "task": trial.task, "trial": trial.trial, "grade": trial.grade}
        | judgement.model_dump(mode="json", exclude={"kind"})
        for trial in read_run(run).trials
        if trial.labels
        for judgement in trial.labels.judgements.values()
    ]
    summary = {"label": "model-labelled", "questions": cost.questions, "cost_usd": cost.cost_usd}
    return summary | {"judgements": rows}


def judged_blocks(run: Run, cost: JudgingCost) -> list[Block]:
    """Return the judge's opinions of each arm, and what they cost."""
    arms = score(ResultsTable(read_run(run))).arms
    count = plural(cost.judgements, "new judgement")
    summary = Paragraph(f"{count}; cost: {dollars(cost.cost_usd)}. No grade has changed.")
    advice = next_step("`fairtrial trials show ARM TASK` gives the reasons")
    return [*judge_blocks(arms), summary, advice]


def patch_blocks(patch: AnonymousPatch, number: int, total: int) -> list[Block]:
    """Return what a reviewer sees of a trial: the prompt, the patch, and how it failed."""
    diff = Verbatim(patch.text or "(no change)", is_diff=True)
    blocks: list[Block] = [Heading(f"{number} of {total}"), Verbatim(patch.prompt), diff]
    if patch.attempt.grade != "resolved":
        detail = patch.attempt.grading.detail if patch.attempt.grading else "not graded"
        blocks.append(Paragraph(f"{patch.attempt.stop}; {detail}"))
    return blocks


def reviewed_blocks(count: ReviewCount, *, failures: bool) -> list[Block]:
    """Return how far a review has come."""
    state = "unresolved trials are tagged" if failures else "resolved patches are reviewed"
    summary = Paragraph(f"{count.answered} of {count.total} {state}.", "strong")
    return [summary, next_step("fairtrial report")]
