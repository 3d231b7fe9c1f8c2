"""The `judge` and `review` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    Provider,
    RunName,
    Yes,
    confirm_spending,
    current_project,
    show,
    show_json,
    terminal_progress,
)


def judge(
    run: RunName = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: `judge.model`]")
    ] = None,
    provider: Provider = None,
    rubric: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML: a question for each dimension.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have a model score patches by a rubric, blind to the arm.

    \b
    Examples:
      fairtrial judge --model claude-sonnet-4-5
      fairtrial judge 3 --model gpt-5 --rubric rubric.yaml
    """
    from fairtrial.features.results.load import find_run
    from fairtrial.features.review import view
    from fairtrial.features.review.judge import open_judge

    project = current_project()
    stored_run = find_run(project, run)
    with open_judge(project, model, provider, rubric) as judge, terminal_progress() as progress:
        questions = judge.open_questions(stored_run)
        estimate = judge.estimate(questions)
        progress.note(view.cost_notice(judge.client.model, estimate))
        confirm_spending(yes or not estimate.questions)
        result = judge.answer(stored_run, questions, progress)
    if as_json:
        show_json(view.judged_json(stored_run, result))
    else:
        show(view.judged_blocks(stored_run, result))


def review(
    run: RunName = None,
    failures: Annotated[
        bool, typer.Option("--failures", help="Tag unresolved trials with a cause.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Accept or reject resolved patches yourself, blind to the arm.

    \b
    Examples:
      fairtrial review
      fairtrial review --failures

    Each answer is saved at once. Quit at any time, and run it again to go on.
    """
    from fairtrial.features.results.load import find_run
    from fairtrial.features.review import view
    from fairtrial.features.review.review import review_run

    count = review_run(
        find_run(current_project(), run),
        lambda patch, number, total: show(
            view.patch_blocks(patch, number, total), to_stderr=as_json
        ),
        failures=failures,
    )
    if as_json:
        show_json(count)
    else:
        show(view.reviewed_blocks(count, failures=failures))
