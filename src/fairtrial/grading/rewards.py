"""Grade a container's final state by the reward that its task's verifier wrote."""

import math
from collections.abc import Mapping

from fairtrial.files.json_access import parse_json
from fairtrial.files.trees import text_of
from fairtrial.output.format import format_list, shortened
from fairtrial.records.attempt import Grading
from fairtrial.sandbox.inside.protocol import REWARD_FILES


def main_reward(rewards: Mapping[str, object]) -> object:
    """Return the only one of some rewards, or else the one that is called "reward"."""
    return rewards.get(min(rewards) if len(rewards) == 1 else "reward")


def grade_rewards(files: Mapping[str, bytes]) -> Grading:
    """Return the grade for the reward files of one verifier. Only a full reward resolves a task."""
    name = next((name for name in REWARD_FILES if name in files), None)
    if name is None:
        return Grading(grade="grader_error", detail="the verifier wrote no reward file")
    text = text_of(files[name])
    value = parse_json(text) if name.endswith(".json") else _number(text)
    if isinstance(value, dict):
        if len(value) > 1 and "reward" not in value:
            detail = f"the verifier wrote the rewards {format_list(value)}; none is called reward"
            return Grading(grade="grader_error", detail=detail)
        value = main_reward(value)
    reward = _number(value) if isinstance(value, int | float) else math.nan
    if not math.isfinite(reward):
        detail = f"the verifier's {name} holds no number: {shortened(text.strip(), 60)!r}"
        return Grading(grade="grader_error", detail=detail)
    return Grading(
        grade="resolved" if reward >= 1 else "incomplete" if reward > 0 else "incorrect",
        detail=f"the verifier gave a reward of {reward:g}",
        reward=reward,
        regression_check="skipped",
        regression_check_reason="own_verifier",
    )


def _number(value: str | float) -> float:
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan
