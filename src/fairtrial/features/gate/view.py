"""The views of a gate's decision: for the terminal, as a memo, and as JUnit XML."""

from xml.etree import ElementTree

from fairtrial.features.gate.decision import Decision
from fairtrial.features.results import comparison_view as view
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.setup_use import setup_use_blocks
from fairtrial.features.results.source import Source
from fairtrial.features.results.summary import summary_blocks
from fairtrial.features.results.view import other_run_blocks
from fairtrial.output.blocks import (
    Block,
    Checklist,
    Heading,
    Paragraph,
    TableBlock,
    escape_controls,
)
from fairtrial.output.format import percent, plural
from fairtrial.output.warnings import warning_blocks

_OUTCOMES = {
    "pass": "PASS: {new} meets",
    "fail": "FAIL: {new} does not meet",
    "inconclusive": "INCONCLUSIVE: the results do not show whether {new} meets",
}
# An inconclusive criterion is skipped, which CI shows apart from passes and failures.
_JUNIT_TAGS = {"fail": "failure", "inconclusive": "skipped"}


def describe_outcome(decision: Decision) -> str:
    """Return the sentence that gives the outcome."""
    opening = _OUTCOMES[decision.outcome].format(new=decision.comparison.candidate.name)
    text = f"{opening} the criteria to replace {decision.comparison.baseline.name}."
    return f"{text} {_describe_timing(decision)}" if decision.set_after_results else text


def _describe_timing(decision: Decision) -> str:
    """Return the sentence that says when the criteria were set."""
    if decision.uses_defaults:
        return "No criteria were set before the run, so the default applies: `require: better`."
    if decision.set_after_results:
        return "The criteria were set after the results."
    return "The criteria were recorded before the first trial."


def opening_blocks(decision: Decision) -> list[Block]:
    """Return what is established and what is not, and what to do."""
    return summary_blocks(decision.summary, is_final=not decision.comparison.unfinished)


def criteria_block(decision: Decision) -> TableBlock:
    """Return the table of each criterion's outcome and evidence."""
    rows = [[result.requirement, result.outcome, result.evidence] for result in decision.criteria]
    return TableBlock(["criterion", "outcome", "evidence"], rows)


def decision_blocks(decision: Decision) -> list[Block]:
    """Return what `fairtrial gate` prints."""
    return [
        Paragraph(describe_outcome(decision), "strong"),
        Paragraph(decision.comparison.sentence),
        *opening_blocks(decision),
        criteria_block(decision),
        *setup_use_blocks(decision.comparison.setup_use),
        *other_run_blocks(decision.comparison.earlier_runs),
        *warning_blocks(decision.warnings),
    ]


def memo(decision: Decision, source: Source) -> list[Block]:
    """Return the memo: the decision, its conditions and limits, and how to roll out and revert."""
    old = decision.comparison.baseline.name
    new = decision.comparison.candidate.name
    lowest_rate = percent(decision.comparison.candidate.resolve_rate.low)
    not_yet = "" if decision.outcome == "pass" else " (not yet: the gate has not passed)"
    roll_out = [
        f"Read a few of the patches of {new}, passes as well as failures.",
        f"Pin the model, harness version and settings above, and keep {old} ready.",
        f"Move a small group to {new} for a week, then half of the team, then all.",
        "At each stage, compare merged changes, reverts, review time and cost with the rest.",
    ]
    revert = [
        "Name who decides, and how to switch back in one step.",
        f"Switch back if work like these tasks succeeds less than {lowest_rate} of the time, or a "
        "criterion above is broken.",
        "Turn each failure in real use into a task, and run this gate again.",
    ]
    return [
        Heading(f"Should {new} replace {old}?"),
        Paragraph(describe_outcome(decision), "strong"),
        Paragraph(decision.comparison.sentence),
        *opening_blocks(decision),
        view.rates_table(decision.comparison),
        *view.ratio_blocks(decision.comparison),
        *view.paired_quality_blocks(decision.comparison),
        *setup_use_blocks(decision.comparison.setup_use),
        Heading("Criteria"),
        Paragraph(
            f"{_describe_timing(decision)} A criterion passes when its whole interval meets the "
            "requirement, and fails when none of it does."
        ),
        criteria_block(decision),
        Heading("Conditions"),
        Paragraph(f"From {source.name}, on {plural(decision.comparison.tasks, 'task')}."),
        *_shared_conditions(source.arms[old].conditions, source.arms[new].conditions),
        *view.difference_blocks(decision.comparison),
        *other_run_blocks(decision.comparison.earlier_runs),
        Heading("Limits"),
        Paragraph(
            "The tasks are not a random sample of future work, and no interval covers that. A "
            "pass means that hidden tests passed, not that a reviewer would merge the patch. "
            "Models change behind their names, so this ages."
        ),
        *warning_blocks(decision.warnings),
        Heading(f"Staged roll-out{not_yet}"),
        Checklist(roll_out),
        Heading("Revert"),
        Checklist(revert),
    ]


def _shared_conditions(old: Conditions, new: Conditions) -> list[Block]:
    shared = [condition for condition in old.all if condition in new.all]
    rows = [[condition.name, condition.text] for condition in shared if condition.traits.in_memo]
    return [TableBlock(["the same for both", ""], rows)] if rows else []


def junit(decision: Decision) -> bytes:
    """Return JUnit XML with a test case for each criterion."""
    outcomes = [result.outcome for result in decision.criteria]
    counts = {
        "tests": str(len(outcomes)),
        "failures": str(outcomes.count("fail")),
        "errors": "0",
        "skipped": str(outcomes.count("inconclusive")),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="fairtrial gate")
    for result in decision.criteria:
        attributes = {"classname": "fairtrial.gate", "name": result.name}
        case = ElementTree.SubElement(suite, "testcase", attributes)
        message = escape_controls(f"{result.requirement}: {result.evidence}")
        if tag := _JUNIT_TAGS.get(result.outcome):
            ElementTree.SubElement(case, tag, message=message)
        ElementTree.SubElement(case, "system-out").text = message
    summary = f"{describe_outcome(decision)} {decision.comparison.sentence}"
    ElementTree.SubElement(suite, "system-out").text = escape_controls(summary)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
