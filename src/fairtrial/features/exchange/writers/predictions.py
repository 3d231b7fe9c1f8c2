"""A run's patches as SWE-bench predictions."""

import json
from pathlib import Path

from fairtrial.features.exchange.writers.runs import Arms, file_names
from fairtrial.records.manifest import Manifest


def write_predictions(manifest: Manifest, arms: Arms, folder: Path) -> None:
    """SWE-bench keeps only the last row of an instance, so each arm and repeat gets a file."""
    for arm, name in file_names(arms).items():
        for trial in arms[arm]:
            row = {
                "instance_id": trial.attempt.task,
                # It becomes the name of a folder and of a container.
                "model_name_or_path": name,
                "model_patch": trial.patch.decode(errors="replace"),
            }
            with open(folder / f"{name}.{trial.attempt.trial}.jsonl", "a") as stream:
                print(json.dumps(row), file=stream)
