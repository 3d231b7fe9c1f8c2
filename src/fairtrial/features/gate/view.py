"""A comparison, and the gate's decision with its memo."""

from collections.abc import Mapping
from xml.etree import ElementTree

from fairtrial.features.gate.criteria import Decision
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.scorecard_view import level_of, other_runs, per_solve_cell
from fairtrial.features.results.source import Source
from fairtrial.output.blocks import (
    Block,
    Checklist,
    Heading,
    Paragraph,
    TableBlock,
    warnings,
    without_control_characters,
)
from fairtrial.output.format import UNKNOWN, percent, plural, shortened, with_interval

_KINDS = {
    "model": "This compares models, with all else fixed",
    "harness": "This compares harnesses, with the model fixed",
    "infrastructure": "This compares infrastructure, with the agent fixed",
    "product": "This compares whole products: the gap cannot be put down to any one difference",
    "repeat": "No setting differs, so any gap is chance or drift",
    "unknown": "Too little is recorded to say what this compares",
}
_OUTCOMES = {
    "pass": "PASS: {candidate} meets the bar to replace {baseline}.",
    "fail": "FAIL: {candidate} does not meet the bar to replace {baseline}.",
    "inconclusive": (
        "INCONCLUSIVE: the results do not show whether {candidate} meets the bar to replace "
        "{baseline}."
    ),
}
_CONDITIONS = (
    "model",
    "effort",
    "harness",
    "harness_version",
    "budget.",
    "envelope.timeout",
    "envelope.cpus.",
    "envelope.memory.",
    "envelope.network",
    "sandbox.kind",
    "grader.version",
)


def _sides(found: Comparison) -> TableBlock:
    both = (found.baseline, found.candidate)
    headers = ["arm", "harness", f"pass@1 [{level_of([found.difference])}]"]
    rows = [[s.name, s.harness or UNKNOWN, with_interval(s.resolve_rate)] for s in both]
    if any(side.cost_per_solve_usd.low for side in both):
        headers.append("cost per solve")
        for row, side in zip(rows, both, strict=True):
            row.append(per_solve_cell(side.cost_per_solve_usd))
    return TableBlock(headers, rows, "llrr")


def kind_of(found: Comparison) -> str:
    if found.conditions_known or found.kind in ("unknown", "product"):
        return f"{_KINDS[found.kind]}."
    return f"{_KINDS[found.kind]}, as far as the source says."


def _what_differs(found: Comparison) -> list[Block]:
    blocks: list[Block] = [Paragraph(f"{kind_of(found)} {found.scope}")]
    rows = [
        [key, *("unset" if value is None else shortened(value, 120) for value in values)]
        for key, values in found.differences.items()
    ]
    if rows:
        blocks.append(TableBlock(["differs in", found.baseline.name, found.candidate.name], rows))
    return blocks


def comparison(found: Comparison) -> list[Block]:
    return [
        Paragraph(found.sentence, "strong"),
        _sides(found),
        *_what_differs(found),
        *other_runs(found.earlier_runs),
        *warnings(found.warnings),
    ]


def outcome_of(decision: Decision) -> str:
    bar = decision.bar
    said = _OUTCOMES[decision.outcome].format(baseline=bar.baseline, candidate=bar.candidate)
    return f"{said} The bar was set after the results." if decision.set_after_results else said


def criteria(decision: Decision) -> TableBlock:
    return TableBlock(
        ["criterion", "outcome", "evidence"],
        [[c.bar, c.outcome, c.evidence] for c in decision.criteria],
    )


def gate(decision: Decision) -> list[Block]:
    found = decision.comparison
    return [
        Paragraph(outcome_of(decision), "strong"),
        Paragraph(found.sentence),
        criteria(decision),
        *other_runs(found.earlier_runs),
        *warnings(decision.warnings),
    ]


def memo(decision: Decision, source: Source) -> list[Block]:
    found = decision.comparison
    old, new = found.baseline, found.candidate
    not_yet = "" if decision.outcome == "pass" else " (not yet: the gate has not passed)"
    frozen = (
        "was set after the results"
        if decision.set_after_results
        else "was frozen before the first trial"
    )
    return [
        Heading(f"Should {new.name} replace {old.name}?"),
        Paragraph(outcome_of(decision), "strong"),
        Paragraph(found.sentence),
        _sides(found),
        Heading("Criteria"),
        Paragraph(
            f"The bar {frozen}. A criterion passes when its whole interval meets the bar, and "
            "fails when none of it does."
        ),
        criteria(decision),
        Heading("Conditions"),
        Paragraph(f"From {source.name}, on {plural(found.tasks, 'task')}."),
        *_conditions(source.arms[old.name].conditions, source.arms[new.name].conditions),
        *_what_differs(found),
        *other_runs(found.earlier_runs),
        Heading("Limits"),
        Paragraph(
            "The tasks are not a random sample of future work, and no interval covers that. A "
            "pass means that hidden tests passed, not that a reviewer would merge the patch. "
            "Models change behind their names, so this ages."
        ),
        *warnings(decision.warnings),
        Heading(f"Staged roll-out{not_yet}"),
        Checklist(
            [
                f"Read a few of the patches of {new.name}, passes as well as failures.",
                f"Pin the model, harness version and settings above, and keep {old.name} ready.",
                f"Move a small group to {new.name} for a week, then half of the team, then all.",
                (
                    "At each stage, compare merged changes, reverts, review time and cost with "
                    "the rest."
                ),
            ]
        ),
        Heading("Revert"),
        Checklist(
            [
                "Name who decides, and how to switch back in one step.",
                (
                    "Switch back if work like these tasks succeeds less than "
                    f"{percent(new.resolve_rate.low)} of the time, or a criterion above is broken."
                ),
                "Turn each failure in real use into a task, and run this gate again.",
            ]
        ),
    ]


def _conditions(old: Mapping[str, str], new: Mapping[str, str]) -> list[Block]:
    rows = [
        [key, value]
        for key, value in old.items()
        if key.startswith(_CONDITIONS) and new.get(key) == value
    ]
    return [TableBlock(["the same for both", ""], rows)] if rows else []


def junit(decision: Decision) -> bytes:
    """An inconclusive criterion is skipped, which CI shows apart from passes and failures."""
    outcomes = [criterion.outcome for criterion in decision.criteria]
    counts = {
        "tests": len(outcomes),
        "failures": outcomes.count("fail"),
        "errors": 0,
        "skipped": outcomes.count("inconclusive"),
    }
    root = ElementTree.Element("testsuites", {name: str(count) for name, count in counts.items()})
    suite = ElementTree.SubElement(root, "testsuite", root.attrib, name="fairtrial gate")
    for criterion in decision.criteria:
        case = ElementTree.SubElement(
            suite, "testcase", classname="fairtrial.gate", name=criterion.name
        )
        said = without_control_characters(f"{criterion.bar}: {criterion.evidence}")
        if tag := {"fail": "failure", "inconclusive": "skipped"}.get(criterion.outcome):
            ElementTree.SubElement(case, tag, message=said)
        ElementTree.SubElement(case, "system-out").text = said
    ElementTree.SubElement(suite, "system-out").text = without_control_characters(
        f"{outcome_of(decision)} {decision.comparison.sentence}"
    )
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
