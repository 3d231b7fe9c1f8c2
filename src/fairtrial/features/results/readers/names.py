"""Which system a result belongs to, and what to call it."""

import glob
import json
import re
from collections.abc import Mapping
from pathlib import Path

from fairtrial.features.results.readers.base import ImportedArm
from fairtrial.features.results.source import ArmInfo
from fairtrial.files.json_access import Json
from fairtrial.records.base import digest, flatten

_SAYS_NOTHING = re.compile(
    r"(eval_|final_)?results?|report|per_instance_details|trajs?|logs?", re.I
)
_TIME = r"20\d\d-?\d\d-?\d\d[_T-]+\d\d[-:]?\d\d([-:]?\d\d)?|\d{10}"
_REPEAT = re.compile(
    rf"((^|[._-])((run|trial|seed|rep|repeat|attempt)[_-]?\d{{1,3}}|{_TIME})|\.r\d+)+(_+results)?$",
    re.I,
)
_SECRET = re.compile(r"key|secret|password|credential|auth|header|(?<![a-z])token$", re.I)
_EFFORTS = ("reasoning_effort", "effort", "reasoning.effort", "thinking_level")


def known(harness: str, model: str, facts: Mapping[str, str]) -> ImportedArm:
    """A system that the file describes."""
    name = "/".join(filter(None, [harness, model.rpartition("/")[2], facts.get("effort")]))
    return ImportedArm(ArmInfo.stated(name or "unknown", model, harness, **facts))


def placed(path: Path, harness: str = "", model: str = "", **facts: str) -> ImportedArm:
    """A system known by where its file is. `x/run1` and `x/run2` are repeats of `x`."""
    place = path.with_suffix("") if path.is_file() else path
    while place.name and (_SAYS_NOTHING.fullmatch(place.name) or not unnumbered(place)):
        place = place.parent
    name = unnumbered(place) or path.stem
    return ImportedArm(ArmInfo.stated(name, model, harness, **facts), place.parent / name)


def unnumbered(place: Path) -> str:
    """Its name without a run's number or time. `x_3` is a run only beside `x_1` or `x_0`."""
    counted = re.fullmatch(r"(.+)_\d{1,2}", name := _REPEAT.sub("", place.name))
    firsts = (f"{glob.escape(counted[1])}_[01]{end}" for end in ("", ".json") if counted)
    return counted[1] if counted and any(any(place.parent.glob(f)) for f in firsts) else name


def options(prefix: str, given: Json) -> dict[str, str]:
    """Settings as conditions. Keys are left out, and a long text is kept as its hash."""
    found = {}
    for key, value in flatten(_shallow(given)).items():
        if key in _EFFORTS:
            found["effort"] = value
        elif not _SECRET.search(key):
            is_plain = len(value) <= 80 and not re.search(r"://.*[@?]", value)
            found[f"{prefix}.{key}"] = value if is_plain else f"#{digest(value)[:8]}"
    return found


def _shallow(given: Json, depth: int = 4) -> Json:
    def cut(value: object) -> object:
        if isinstance(value, dict) and depth:
            return _shallow(value, depth - 1)
        items = value if isinstance(value, list) else [value]
        is_flat = not any(isinstance(item, dict | list) for item in items)
        return value if is_flat else f"#{digest(json.dumps(value, sort_keys=True))[:8]}"

    return {key: cut(value) for key, value in given.items() if value != []}
