"""When two published rows may be compared, and which benchmarks have been given up."""

import re
from collections.abc import Iterable, Sequence

from fairtrial.features.leaderboard.published import PublishedRow, harness_key, name_key

Facts = dict[str, str]
TAU_CONDITIONS = ("domain", "task_release", "user_simulator", "prompts")
_TAU_REQUIRES = (*TAU_CONDITIONS, "metric")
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


def retirement_reason(rows: Iterable[PublishedRow]) -> str | None:
    """Return why the publisher gave up these rows' benchmark, or None if it has not."""
    for row in rows:
        names = (row.benchmark, row.benchmark.rpartition(": ")[2], f"{row.benchmark} {row.subset}")
        keys = [re.sub("leaderboard|results|benchmark", "", name_key(name)) for name in names]
        for pattern, reason in _RETIRED.items():
            if any(re.fullmatch(pattern, key) for key in keys):
                return reason
    return None


def conditions_of(rows: Sequence[PublishedRow]) -> list[Facts]:
    """Return what must match, for each row of one benchmark. A blank matches only a blank."""
    full_counts: dict[int | None, str] = {None: ""}
    full = 0
    # A run that lost about one task in a hundred is still a run of the same tasks.
    for count in sorted({row.tasks for row in rows if row.tasks}, reverse=True):
        if not full or full - count > round(full / 100):
            full = count
        full_counts[count] = str(full)
    conditions = []
    for row in rows:
        facts = {name: name_key(getattr(row, name)) for name in (*_CONDITIONS, *_TAU_REQUIRES)}
        facts["domain"] = "+".join(_DOMAIN.findall(name_key(row.title))) or facts["domain"]
        facts["metric"] = "pass@1" if _ONE_TRY.fullmatch(facts["metric"]) else facts["metric"]
        facts["chosen_run"] = name_key(row.trials) if row.is_chosen_run else ""
        conditions.append({"task_count": full_counts[row.tasks], **facts})
    return conditions


def missing_facts(row: PublishedRow, conditions: Facts) -> list[str]:
    """Return what a row has yet to state before it can be compared with any other."""
    is_tau = re.search(r"tau\^?(\d|bench|airline|retail|$)", name_key(row.benchmark))
    missing = [name for name in _TAU_REQUIRES if is_tau and not conditions[name]]
    return missing if row.harness else ["harness", *missing]


def agent_of(row: PublishedRow) -> Facts:
    """Return the facts about what is being measured. Comparable rows may differ in these."""
    harness = {"harness": harness_key(row.harness), "harness_version": name_key(row.harness)}
    settings = {name: name_key(getattr(row, name)) for name in ("effort", "edit_format", "tools")}
    return {"model": name_key(row.model), **harness, **settings}


def differences(facts: Iterable[Facts]) -> list[str]:
    """Return the names of the facts that differ. Another harness implies another version."""
    first, *others = facts
    names = [name for name in first if any(other[name] != first[name] for other in others)]
    return [name for name in names if name != "harness_version" or "harness" not in names]
