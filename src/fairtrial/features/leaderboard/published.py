"""A leaderboard's rows: totals, and whatever their publisher says of how they were measured."""

import functools
import re
import unicodedata
from dataclasses import dataclass, field

from fairtrial.output.format import plural
from fairtrial.output.warnings import CodedWarning

_VERSION = re.compile(r"(?i)[\s@(]+(v?\d[\w.+-]*(, ?\d[\w.+-]*)*)\)?$|-(v\d[\w.]*|\d+\.\d[\w.]*)$")
_CHOSEN_RUN = re.compile(
    r"(?i)best|chosen|selected|max|top|pick|any of|pass ?@ ?(?!1\b)\d|parallel|vot(e|ing)"
)
_MEAN = re.compile(r"(?i)mean|av(era)?g|median")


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
