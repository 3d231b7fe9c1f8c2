"""What the page says first, and which arms it shows."""

import html
import re
from dataclasses import replace

import pytest

from fairtrial.features.report.html.page import render
from fairtrial.features.report.opening import opening
from fairtrial.features.report.overview import leaders, overview
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.comparison_view import rates_table, ratio_blocks
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.source import OtherRun
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project
from fairtrial.records.attempt import Metering


@pytest.fixture
def report(tmp_path):
    """The overview of arms that are given as the tasks that they pass of 40, and a trial's cost."""

    def of(arms, gate="", pair=(), tasks=40):
        rows = [
            f"{arm},t{task},{task < passes},{cost}"
            for arm, (passes, cost) in arms.items()
            for task in range(tasks)
        ]
        (tmp_path / "r.csv").write_text("\n".join(["arm,task,resolved,cost_usd", *rows]))
        if gate:
            config = f"gate: {{baseline: old, candidate: new, {gate}}}"
            (tmp_path / "fairtrial.yaml").write_text(config)
        return overview(Project(tmp_path), [str(tmp_path / "r.csv")], pair)

    return of


@pytest.mark.parametrize(
    ("new", "gate", "headline"),
    [
        ((36, 2), "", "Choose new: it resolves more tasks than old."),
        ((2, 2), "", "Choose old: it resolves more tasks than new."),
        ((18, 1), "", "No clear winner between old and new."),
        ((36, 2), "require: better", "Replace old with new: it meets your criteria."),
        ((36, 2), "max_cost_ratio: 1.2", "Keep old: new fails your criteria."),
        ((18, 1), "require: better", "Keep old for now: new is not shown to meet your criteria."),
    ],
)
def test_the_headline_is_the_decision(report, new, gate, headline):
    assert opening(report({"old": (18, 1), "new": new}, gate)).headline == headline


@pytest.mark.parametrize("free, paid", [("old", "new"), ("new", "old")])
def test_an_arm_that_cost_nothing_gets_no_ratio_of_zero_or_infinity(report, free, paid):
    found = report({free: (0, 0), paid: (18, 0.45)}, pair=("old", "new"))
    assert f"{free} cost nothing, and {paid} cost $0.45 a trial." in (
        found.comparison.summary.established
    )
    costs = {row[0]: row[-1] for row in rates_table(found.comparison).rows}
    assert costs[free] == "no solves"
    assert "∞" not in str(ratio_blocks(found.comparison))


@pytest.mark.parametrize("free, paid", [("old", "new"), ("new", "old")])
def test_an_unknown_cost_does_not_bring_that_ratio_back(tmp_path, free, paid):
    rows = [f"{free},t{task},true,0\n{paid},t{task},true,{task or ''}" for task in range(40)]
    (tmp_path / "r.csv").write_text("\n".join(["arm,task,resolved,cost_usd", *rows]))
    found = overview(Project(tmp_path), [str(tmp_path / "r.csv")], ("old", "new"))
    assert found.comparison.summary.established == [
        f"{free} cost nothing, unlike {paid}, on the 39 tasks of known cost."
    ]


def test_a_gap_that_could_be_chance_among_three_arms_says_so_at_once(report):
    table = report({"old": (18, 1), "new": (24, 1), "third": (21, 1)}).table
    comparison = compare(table, "old", "new")
    assert comparison.verdict == "better"
    assert "this pair is one of several" in comparison.summary.not_established[0]


def test_a_dearer_arm_that_is_not_shown_to_be_better_is_advised_against(report):
    table = report({"old": (18, 1), "new": (18, 1.2), "third": (21, 1)}).table
    assert compare(table, "old", "new").summary.what_to_do.startswith("Keep old: new costs more")
    assert compare(table, "old", "third").summary.what_to_do.startswith("Nothing here gives")


def test_a_dearer_arm_that_leads_is_not_advised_against(report):
    table = report({"old": (18, 1), "new": (21, 1.05), "third": (18, 1)}).table
    assert compare(table, "old", "new").summary.what_to_do.startswith("Nothing here gives")


def test_a_much_lower_cost_is_named_even_on_a_few_tasks(report):
    said = opening(report({"old": (2, 1), "new": (2, 0.2)}, tasks=4))
    assert said.headline.endswith("but here new cost 20% as much for each trial.")
    assert "new spent $0.40" in said.lines["Cost"]
    assert "old spent $2.00" in said.lines["Cost"]


def test_a_saving_that_comes_only_from_an_uncertain_gap_is_not_named(report):
    said = opening(report({"old": (1, 1), "new": (3, 1)}, tasks=4))
    assert said.headline == "No clear winner between old and new."


def test_an_undecided_gate_says_what_is_open_and_what_would_settle_it(report):
    gate = "require: no_worse, margin: 10%"
    lines = opening(report({"old": (2, 1), "new": (3, 1)}, gate, tasks=4)).lines
    assert 'whether new meets the criterion "less than 10 points worse"' in lines["Next step"]
    assert "more tasks" in lines["To know more"]


def test_a_cost_that_is_partly_unknown_is_not_called_a_saving(report):
    source = report({"old": (2, 1), "new": (2, 0.2)}, tasks=4).table.source
    *trials, last = source.trials
    trials.append(last._replace(metering=Metering(cost_usd=0.2, cost_complete=False)))
    table = ResultsTable(replace(source, trials=trials))
    said = opening(leaders(table, score(table)))
    assert said.headline == "No clear winner between old and new."
    assert "new spent at least $0.40" in said.lines["Cost"]


def test_a_gate_that_cannot_be_judged_is_a_note(report):
    content = report({"old": (18, 1), "new": (36, 1)}, "metric: pass^3")
    assert "no task has 3 trials" in content.gate_note
    assert content.comparison.verdict == "better"
    assert "could not be judged" in render(content)


def test_the_named_pair_and_every_unbeaten_arm_are_shown_with_their_whole_names(report):
    name = "one-long-start-{:02}-and-one-long-end-as-well".format
    # Each of the first nine is better and dearer for each solve than the next. The rest are beaten.
    arms = {name(n): (39 - n, (39 - n) * (20 - n)) for n in range(9)}
    arms |= {name(n): (30 - n, 1000) for n in range(9, 20)}
    page = html.unescape(render(report(arms, pair=[name(18), name(19)])))
    sections = dict(re.findall(r'(?s)<section id="(\w+)">(.*?)</section>', page))
    entries = re.findall(
        r'<path class="([^"]*)" d="([^"]*)"/></svg><span>(\S+)(.*)', sections["cost"]
    )
    assert [arm for _, _, arm, rest in entries if "unbeaten" in rest] == list(arms)[:9]
    assert len({(colour, shape) for colour, shape, *_ in entries}) == len(entries) == 11
    assert f">{name(19)}</th>" in sections["measures"]
    assert f"← {name(18)} is better" in page
    assert not re.search(r"99\.9\d+%", render(report(arms)))


def test_earlier_runs_of_the_pair_are_on_the_page(calc):
    calc.configure(arms={"idle": {"harness": "noop"}, "right": {"harness": "reference"}})
    calc.run("add")
    assert 'id="history"' not in render(overview(calc.project, []))
    calc.run("add", new=True)
    assert "No alarm: right" in render(overview(calc.project, []))


def test_a_redacted_page_withholds_the_settings_of_other_runs(report):
    content = report({"old": (2, 1)}, tasks=4)
    settings = {"old.envelope.network": "internal.example.com"}
    other = OtherRun("0001", "finished", {"old": 0.5}, None, None, None, settings)
    content = replace(content, card=replace(content.card, earlier_runs=[other]))
    assert "internal.example.com" in render(content)
    redacted = render(content, redact=True)
    assert "old.envelope.network" in redacted
    assert "internal.example.com" not in redacted
