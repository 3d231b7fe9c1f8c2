"""A leaderboard's row: a total, and whatever its publisher says of how it was measured."""

import functools
import re
import unicodedata
from dataclasses import dataclass

from fairtrial.output.format import plural

_VERSION = re.compile(r"(?i)[\s@(]+(v?\d[\w.+-]*(, ?\d[\w.+-]*)*)\)?$|-(v\d[\w.]*|\d+\.\d[\w.]*)$")
_CHOSEN = re.compile(
    r"(?i)best|chosen|selected|max|top|pick|any of|pass ?@ ?(?!1\b)\d|parallel|vot(e|ing)"
)
_MEAN = re.compile(r"(?i)mean|av(era)?g|median")


@functools.lru_cache(maxsize=8192)
def name_key(name: str) -> str:
    """The same for `SWE-Bench Pro` and `swebench_pro`, but not for `4.1` and `41`."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("τ", "tau")
    return re.sub(r"(?<!\d)-|-(?!\d)", "", re.sub(r"[^\w+@^]+|_", "-", plain))


def unversioned(harness: str) -> str:
    return _VERSION.sub("", harness)


def harness_key(harness: str) -> str:
    return name_key(unversioned(harness)).removesuffix("cli")


@dataclass(frozen=True)
class Published:
    """`score` and its 95% `margin` are fractions. Blank text is not stated."""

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
    def is_chosen_run(self) -> bool:
        return bool(_CHOSEN.search(self.trials))

    @property
    def label(self) -> dict[str, str | None]:
        """What a reader must know before citing the score."""
        trials = self.trials
        if trials not in ("", "1") and not self.is_chosen_run and not _MEAN.search(trials):
            trials += " (mean or chosen run not stated)"
        count = plural(self.tasks, "task") if self.tasks else ""
        label = {
            "harness": self.harness,
            "effort": self.effort,
            "edit_format": self.edit_format,
            "tools": self.tools,
            "limits": _both(turns=self.turn_limit, time=self.time_limit),
            "resources": _both(size=self.resources, enforcement=self.enforcement),
            "trials": trials,
            "metric": self.metric,
            "publisher": self.publisher,
            "tokens": self.tokens,
            "subset": ", ".join(filter(None, [self.subset, count])),
        }
        return {name: value or None for name, value in label.items()}


@dataclass(frozen=True)
class Board:
    """`notes` tell what was left out of the file, or assumed about it."""

    rows: list[Published]
    notes: list[str]


def _both(**parts: str) -> str:
    said = (f"{name} {value or 'not stated'}" for name, value in parts.items())
    return ", ".join(said) if any(parts.values()) else ""
