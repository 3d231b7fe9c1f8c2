"""When two published rows may be compared, and which benchmarks have been given up."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fairtrial.features.leaderboard.published import Published, harness_key, name_key

Facts = dict[str, str]
TAU_NEEDS = ("domain", "task_release", "user_simulator", "prompts", "metric")
_CONDITIONS = ("subset", "publisher", "turn_limit", "time_limit", "resources", "enforcement")
_DOMAIN = re.compile(r"airline|retail|telecom|banking")
_ONE_TRY = re.compile(r"pass(@|\^|at)?1|accuracy|resolved?(rate)?|(success|pass|resolution)rate")
# Only on the publisher's own word; docs/leaderboards.md has the sources.
_RETIRED = {
    r"swebenchverified(mini|500)?": "OpenAI, which published SWE-bench Verified, gave it up in "
    "February 2026: some tests reject correct fixes, and models have trained on its solutions.",
    r"aider(code)?edit(ing)?": "Aider has replaced its code editing "
    "leaderboard with the harder polyglot one.",
    r"tau1?(bench)?(airline|retail)?": "Sierra calls the original tau-bench's tasks outdated, "
    "and points to the corrected ones of tau3-bench.",
}


def title_of(row: Published) -> str:
    """A domain is a benchmark of its own, whichever column names it."""
    is_named = name_key(row.domain) in name_key(row.benchmark)
    return row.benchmark if is_named else f"{row.benchmark} {row.domain}"


def retirement(row: Published) -> str | None:
    names = (row.benchmark, row.benchmark.rpartition(": ")[2], f"{row.benchmark} {row.subset}")
    keys = [re.sub("leaderboard|results|benchmark", "", name_key(name)) for name in names]
    return next((why for p, why in _RETIRED.items() for key in keys if re.fullmatch(p, key)), None)


def conditions(rows: Sequence[Published]) -> list[Facts]:
    """For each row of one benchmark, what must match. Unstated matches only unstated."""
    counts: dict[int | None, str] = {None: ""}
    full = 0
    # A run that lost about one task in a hundred is still a run of the same tasks.
    for count in sorted({row.tasks for row in rows if row.tasks}, reverse=True):
        full = full if full and full - count <= round(full / 100) else count
        counts[count] = str(full)
    found = []
    for row in rows:
        facts = {name: name_key(getattr(row, name)) for name in (*_CONDITIONS, *TAU_NEEDS)}
        facts["domain"] = "+".join(_DOMAIN.findall(name_key(title_of(row)))) or facts["domain"]
        facts["metric"] = "pass@1" if _ONE_TRY.fullmatch(facts["metric"]) else facts["metric"]
        facts["chosen_run"] = name_key(row.trials) if row.is_chosen_run else ""
        found.append({"task_count": counts[row.tasks], **facts})
    return found


def lacking(row: Published, facts: Facts) -> list[str]:
    """What a row must state before it can be compared with any other."""
    is_tau = re.search(r"tau\^?(\d|bench|airline|retail|$)", name_key(row.benchmark))
    needs = [name for name in TAU_NEEDS if is_tau and not facts[name]]
    return needs if row.harness else ["harness", *needs]


def contender(row: Published) -> Facts:
    """What is being measured. Comparable rows may differ in these."""
    facts = {name: name_key(getattr(row, name)) for name in ("effort", "edit_format", "tools")}
    program = {"harness": harness_key(row.harness), "harness_version": name_key(row.harness)}
    return {"model": name_key(row.model), **program, **facts}


def differences(facts: Iterable[Mapping[str, str]]) -> list[str]:
    first, *rest = facts
    found = [name for name, value in first.items() if any(other[name] != value for other in rest)]
    return [name for name in found if name != "harness_version" or "harness" not in found]
