from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    Provider,
    RunName,
    Yes,
    agree_to_spend,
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
    from fairtrial.errors import FairtrialError
    from fairtrial.features.results.load import find_run
    from fairtrial.features.results.own_runs import read_run
    from fairtrial.features.results.scorecard import score
    from fairtrial.features.results.scorecard_view import judgements
    from fairtrial.features.results.table import ResultsTable
    from fairtrial.features.review.judge import RUBRIC, CostEstimate, judge, load_rubric
    from fairtrial.features.trials.view import judgements_json
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.format import dollars, plural
    from fairtrial.running.model_access import open_model_client

    project = current_project()
    stored, settings = find_run(project, run), project.settings.judge
    if not (name := model or settings.model):
        raise FairtrialError(
            "no model is named as the judge",
            "Pass `--model NAME`, or write `judge: {model: NAME}`.",
        )
    questions = load_rubric(rubric) if rubric else settings.rubric or RUBRIC
    with (
        open_model_client(
            project, name, provider or (None if model else settings.provider)
        ) as asker,
        terminal_progress() as shown,
    ):

        def confirm(bill: CostEstimate) -> None:
            shown.note(
                f"{plural(bill.questions, 'question')} for {name}; rough cost: "
                f"{dollars(bill.cost_usd)}."
            )
            agree_to_spend(yes or not bill.questions)

        bill = judge(stored, asker, questions, project.cache, shown, confirm)
    source = read_run(stored)
    if as_json:
        return show_json(
            {
                "label": "model-labelled",
                "questions": bill.questions,
                "cost_usd": bill.cost_usd,
                "judgements": judgements_json(source.trials),
            }
        )
    said = Paragraph(
        f"{plural(bill.judgements, 'new judgement')}; cost: {dollars(bill.cost_usd)}. "
        "No grade has changed."
    )
    return show(
        [
            *judgements(score(ResultsTable(source)).arms),
            said,
            next_step("`fairtrial trials show ARM TASK` gives the reasons"),
        ]
    )
