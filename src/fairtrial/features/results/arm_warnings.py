"""Warnings about an arm in a run that is under way."""

from collections.abc import Mapping

from fairtrial.features.results.source import ArmInfo
from fairtrial.features.results.warnings import setting_mismatches
from fairtrial.records.arm import Arm


def arm_warnings(name: str, arm: Arm, observed: Mapping[str, set[str]]) -> list[str]:
    """Return a warning for each setting of an arm that the gateway saw to be otherwise."""
    joined = {key: ", ".join(sorted(values)) for key, values in observed.items()}
    info = ArmInfo.stated(name, arm.model, arm.harness, effort=arm.effort, **joined)
    return list(setting_mismatches(info))
