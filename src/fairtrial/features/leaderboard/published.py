"""A leaderboard's rows, as their publisher states them, and when two may be compared."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fairtrial.output.format import plural
from fairtrial.output.warnings import CodedWarning

_VERSION = re.compile(r"(?i)[\s@(]+(v?\d[\w.+-]*(, ?\d[\w.+-]*)*)\)?$|-(v\d[\w.]*|\d+\.\d[\w.]*)$")
_CHOSEN_RUN = re.compile(
    r"(?i)best|chosen|selected|max|top|pick|any of|pass ?@ ?(?!1\b)\d|parallel|vot(e|ing)"
)
_MEAN = re.compile(r"(?i)mean|av(era)?g|median")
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


@functools.lru_cache(maxsize=8192)
def name_key(name: str) -> str:
    """Return a key that is the same for SWE-Bench Pro and swebench_pro, but not for 4.1 and 41."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace("τ", "tau")
    hyphenated = re.sub(r"[^\w+@^]+|_", "-", folded)
    return re.sub(r"(?<!\d)-|-(?!\d)", "", hyphenated)


def without_version(harness: str) -> str:
    """Return a harness's name without the version at its end."""
    return _VERSION.sub("", harness)


def harness_key(harness: str) -> str:
    """Return a key that is the same for every version and spelling of a harness."""
    return name_key(without_version(harness)).removesuffix("cli")


@dataclass(frozen=True)
class PublishedRow:
    """One published score. It and its 95% margin are fractions. Blank text is not stated."""

    line: int
    benchmark: str
    model: str
    score: float
    margin: float | None = None
    tasks: int | None = None
    harness: str = ""
    effort: str = ""
    edit_format: str = ""
    tools: str = ""
    turn_limit: str = ""
    time_limit: str = ""
    resources: str = ""
    enforcement: str = ""
    trials: str = ""
    metric: str = ""
    publisher: str = ""
    tokens: str = ""
    subset: str = ""
    domain: str = ""
    task_release: str = ""
    user_simulator: str = ""
    prompts: str = ""

    @property
    def title(self) -> str:
        """The benchmark's name. A domain is a benchmark of its own, whichever column names it."""
        names_domain = name_key(self.domain) in name_key(self.benchmark)
        return self.benchmark if names_domain else f"{self.benchmark} {self.domain}"

    @property
    def is_chosen_run(self) -> bool:
        return bool(_CHOSEN_RUN.search(self.trials))

    @property
    def label(self) -> dict[str, str | None]:
        """What a reader must know before citing the score."""
        trials = self.trials
        if trials not in ("", "1") and not self.is_chosen_run and not _MEAN.search(trials):
            trials += " (mean or chosen run not stated)"
        task_count = plural(self.tasks, "task") if self.tasks else ""
        label = {
            "harness": self.harness,
            "effort": self.effort,
            "edit_format": self.edit_format,
            "tools": self.tools,
            "limits": _join_parts(turns=self.turn_limit, time=self.time_limit),
            "resources": _join_parts(size=self.resources, enforcement=self.enforcement),
            "trials": trials,
            "metric": self.metric,
            "publisher": self.publisher,
            "tokens": self.tokens,
            "subset": ", ".join(filter(None, [self.subset, task_count])),
        }
        return {name: value or None for name, value in label.items()}


@dataclass(frozen=True)
class Leaderboard:
    """A file's rows, with warnings of what was left out of it or assumed about it."""

    rows: list[PublishedRow] = field(default_factory=list)
    warnings: list[CodedWarning] = field(default_factory=list)


def _join_parts(**parts: str) -> str:
    phrases = (f"{name} {value or 'not stated'}" for name, value in parts.items())
    return ", ".join(phrases) if any(parts.values()) else ""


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
