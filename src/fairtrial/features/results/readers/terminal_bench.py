"""Read Terminal-Bench 1: results.json, with run_metadata.json beside it. Later ones use Harbor."""

from functools import partial

from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, InputFile
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.records.attempt import Status, Stop
from fairtrial.records.base import digest

_RESULTS = "results.json"
_GRADER_ERRORS = ("parse_error", "test_timeout")
_STOPS: dict[str, Stop] = {
    "none": "finished",
    "unset": "finished",
    "agent_timeout": "timeout",
    "context_length_exceeded": "token_limit",
    "output_length_exceeded": "token_limit",
    "unknown_agent_error": "crashed",
    "fatal_llm_parse_error": "crashed",
    "agent_installation_failed": "sandbox_error",
}


def read(file: InputFile) -> list[ImportedFile]:
    """Read a run's results."""
    rows = get_dicts(file.object.get("results"))
    if not rows or not {"task_id", "is_resolved"} <= rows[0].keys():
        return []
    metadata_path = file.path.with_name("run_metadata.json")
    metadata = InputFile(metadata_path).object if metadata_path.is_file() else {}
    has_repeats = len({str(row.get("task_id")) for row in rows}) < len(rows)
    arm = _arm(file, metadata, has_repeats)
    imported = ImportedFile(file.path, [_trial(file, row, arm, metadata) for row in rows])
    imported.covers = file.path.parent if file.path.name == _RESULTS else None
    imported.published_rate = values.amount(file.object.get("accuracy"))
    imported.expect(get_int(metadata, "dataset_size") * get_int(metadata, "n_attempts"), "run")
    return [imported]


def _arm(file: InputFile, metadata: Json, has_repeats: bool) -> arms.ImportedArm:
    harness = get_str(metadata, "agent_name")
    model = get_str(metadata, "model_name")
    settings = arms.options("options", get_dict(metadata, "agent_kwargs"))
    settings |= arms.options("grader", {"dataset_version": metadata.get("dataset_version")})
    if harness and model:
        return arms.arm_from_settings(harness, model, settings)
    place = file.path.parent if file.path.name == _RESULTS else file.path
    runs = [
        other.with_suffix("") if other.is_file() else other
        for other in place.parent.iterdir()
        if (other / _RESULTS).is_file() or (other.suffix == ".json" and place.is_file())
    ]
    # A folder that holds only the runs of one arm names it best.
    if len(runs) > 1 and not has_repeats and len(set(map(arms.without_run_number, runs))) == 1:
        place = place.parent
    return arms.arm_from_path(place, harness, model, settings)


def _trial(file: InputFile, row: Json, arm: arms.ImportedArm, metadata: Json) -> ImportedTrial:
    task = values.task_id(file, row, "task_id")
    resolved = values.is_full(values.parse_reward(file, row.get("is_resolved"), task))
    failure_mode = get_str(row, "failure_mode")
    prompt = get_str(row, "instruction")
    # An agent that does not report its usage is given zeros.
    tokens_in = get_int(row, "total_input_tokens") or None
    tests: dict[str, Status] = {
        name: "passed" if status == "passed" else "failed"
        for name, status in get_dict(row, "parser_results").items()
    }
    return ImportedTrial(
        arm,
        task,
        resolved,
        id=f"{get_str(row, 'id')} {get_str(row, 'trial_name')}" if get_str(row, "id") else None,
        dataset=get_str(metadata, "dataset_name") or None,
        task_info=TaskInfo(digest(prompt) if prompt else None),
        stop=_STOPS.get(failure_mode),
        grade="grader_error" if failure_mode in _GRADER_ERRORS and not resolved else None,
        seconds=values.seconds_between(row.get("agent_started_at"), row.get("agent_ended_at")),
        tokens_in=tokens_in,
        tokens_out=get_int(row, "total_output_tokens") if tokens_in else None,
        read_artifacts=partial(TrialArtifacts, prompt=prompt, tests=tests),
    )
