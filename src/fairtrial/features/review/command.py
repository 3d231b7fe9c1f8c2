"""The `judge` and `review` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.errors import FairtrialError


def judge(
    run: options.RunName = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model that scores. [default: `judge.model`]"),
    ] = None,
    provider: options.Provider = None,
    rubric: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML: a question for each dimension.")
    ] = None,
    yes: options.Yes = False,
    as_json: options.AsJson = False,
) -> None:
    """Have a model score patches by a rubric, blind to the arm.

    \b
    Examples:
      fairtrial judge --model {claude}
      fairtrial judge 3 --model {gpt} --rubric rubric.yaml
    """
    from fairtrial.features.results.load import find_run
    from fairtrial.features.review.judge import judged_blocks, judged_json, open_judge
    from fairtrial.output.format import dollars, plural

    project = options.current_project()
    stored_run = find_run(project, run)
    connection = open_judge(project, model, provider, rubric)
    with connection as judge, options.terminal_progress() as progress:
        questions = judge.open_questions(stored_run)
        estimate = judge.estimate(questions)
        count = plural(estimate.questions, "question")
        cost = dollars(estimate.cost_usd)
        progress.note(f"{count} for {judge.client.model}; rough cost: {cost}.")
        options.confirm_spending(yes or not estimate.questions)
        result = judge.answer(stored_run, questions, progress)
    if as_json:
        options.show_json(judged_json(stored_run, result))
    else:
        options.show(judged_blocks(stored_run, result))


def review(
    run: options.RunName = None,
    failures: Annotated[
        bool, typer.Option("--failures", help="Tag unresolved trials with a cause.")
    ] = False,
    references: Annotated[
        bool,
        typer.Option(
            "--with-references", help="Mix in your team's own fixes, unmarked, as a baseline."
        ),
    ] = False,
    revise: Annotated[
        bool, typer.Option("--revise", help="Go through your answers again.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Accept or reject resolved patches yourself, blind to the arm.

    \b
    Examples:
      fairtrial review
      fairtrial review --failures

    Each answer is saved at once. Quit at any time, and run it again to go on.
    """
    from fairtrial.features.results.load import find_run
    from fairtrial.features.review.review import review_run, reviewed_blocks

    stream = sys.stderr if as_json else sys.stdout
    if failures and references:
        raise FairtrialError("a reference fix is no failure", "Leave out `--with-references`.")
    stored_run = find_run(options.current_project(), run)
    count = review_run(stored_run, stream, failures=failures, references=references, revise=revise)
    options.show_result(count, reviewed_blocks(count, stored_run, failures=failures), as_json)
