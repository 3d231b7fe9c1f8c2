"""Name imported arms, and decide which of them are the same."""

import glob
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.source import ArmInfo
from fairtrial.files.json_access import Json
from fairtrial.records.base import digest, flatten

_GENERIC_NAME = re.compile(r"(?i)(eval_|final_)?results?|report|trajs?|logs?")
_TIME = r"20\d\d-?\d\d-?\d\d[_T-]+\d\d[-:]?\d\d([-:]?\d\d)?|\d{10}"
_RUN_NUMBER = r"(run|trial|seed|rep|repeat|attempt)[_-]?\d{1,3}"
_REPEAT_SUFFIX = re.compile(rf"(?i)((^|[._-])({_RUN_NUMBER}|{_TIME})|\.r\d+)+(_+results)?$")
_SECRET_KEY = re.compile(r"(?i)key|secret|password|credential|auth|header|(?<![a-z])token$")
_URL_WITH_SECRET = re.compile(r"://.*[@?]")
_EFFORT_KEYS = ("reasoning_effort", "effort", "reasoning.effort", "thinking_level")
_LONGEST_OPTION = 80


class ImportedArm(NamedTuple):
    """An arm as a file describes it. `origin` tells apart arms of which files say too little."""

    name: str
    conditions: Conditions
    origin: Path | None = None


def named_arm(name: str, harness: str, model: str, *settings: Conditions) -> ImportedArm:
    """Return an arm with this name. Later settings win, and an empty value counts as unknown."""
    conditions = Conditions.from_values({"model": model, "harness": harness})
    for more in settings:
        conditions |= more
    return ImportedArm(name, Conditions(c for c in conditions.all if c.text))


def arm_from_settings(harness: str, model: str, *settings: Conditions) -> ImportedArm:
    """Return an arm that is named after its harness, model and effort."""
    arm = named_arm("unknown", harness, model, *settings)
    parts = [harness, model.rpartition("/")[2], arm.conditions.text_of("effort")]
    return arm._replace(name="/".join(filter(None, parts)) or arm.name)


def arm_from_path(path: Path, harness: str = "", model: str = "", *more: Conditions) -> ImportedArm:
    """Return an arm that is named after its file or folder. `x/run1` and `x/run2` are both `x`."""
    place = path.with_suffix("") if path.is_file() else path
    while place.name and (_GENERIC_NAME.fullmatch(place.name) or not without_run_number(place)):
        place = place.parent
    name = without_run_number(place) or path.stem
    return named_arm(name, harness, model, *more)._replace(origin=place.parent / name)


def without_run_number(path: Path) -> str:
    """Return a name without its run's number or time. `x_3` is a run only beside `x_1` or `x_0`."""
    name = _REPEAT_SUFFIX.sub("", path.name)
    if numbered := re.fullmatch(r"(.+)_\d{1,2}", name):
        first_run = f"{glob.escape(numbered[1])}_[01]"
        if any(path.parent.glob(first_run)) or any(path.parent.glob(f"{first_run}.json")):
            return numbered[1]
    return name


def options(group: str, values: Json) -> Conditions:
    """Return a tool's options as a group of conditions, without secrets. Long texts are hashed."""
    conditions = []
    for key, text in flatten(_hash_deep_values(values)).items():
        if key in _EFFORT_KEYS:
            conditions += Conditions.from_values({"effort": text}).all
        elif not _SECRET_KEY.search(key):
            must_hide = len(text) > _LONGEST_OPTION or _URL_WITH_SECRET.search(text)
            value = short_hash(text) if must_hide else text
            conditions += Conditions.from_values({group: {key: value}}).all
    return Conditions(conditions)


def short_hash(value: object) -> str:
    """Return a stand-in for a value that is too long or too private to show."""
    return f"#{digest(value)[:8]}"


def _hash_deep_values(values: Json, depth: int = 4) -> Json:
    """Return `values` with a hash for each nested list, and for each object below `depth`."""
    shallow: Json = {}
    for key, value in values.items():
        items = value if isinstance(value, list) else [value]
        if isinstance(value, dict) and depth:
            shallow[key] = _hash_deep_values(value, depth - 1)
        elif any(isinstance(item, dict | list) for item in items):
            shallow[key] = short_hash(json.dumps(value, sort_keys=True))
        elif items:
            shallow[key] = value
    return shallow


def resolve_arms(arms: Iterable[ImportedArm]) -> dict[ImportedArm, ArmInfo]:
    """Return the arm that each imported arm counts as. Unlike arms of one name are numbered."""
    imported = dict.fromkeys(arms)
    namesakes = defaultdict(list)
    for arm in imported:
        namesakes[arm.name, arm.origin].append(arm)
    fullest = {arm: _fullest(arm, namesakes[arm.name, arm.origin]) for arm in imported}
    distinct = dict.fromkeys(fullest.values())
    totals = Counter(arm.name for arm in distinct)
    numbers: Counter[str] = Counter()
    infos = {}
    for arm in distinct:
        numbers[arm.name] += 1
        name = f"{arm.name}@{numbers[arm.name]}" if totals[arm.name] > 1 else arm.name
        infos[arm] = ArmInfo.imported(name, arm.conditions)
    return {arm: infos[fullest[arm]] for arm in imported}


def _fullest(arm: ImportedArm, namesakes: Sequence[ImportedArm]) -> ImportedArm:
    """Return the one namesake that describes the same arm more fully, or else the arm itself.

    An arm with no origin may lack only a version: any other absent setting is at its default.
    """
    fuller = []
    for other in namesakes:
        if arm.conditions < other.conditions:
            added = [change.name for change in arm.conditions.diff(other.conditions)]
            if arm.origin or added == ["harness_version"]:
                fuller.append(other)
    return fuller[0] if len(fuller) == 1 else arm
