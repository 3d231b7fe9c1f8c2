"""Terminal-Bench 1: results.json, with run_metadata.json beside it. Later ones use Harbor."""

from functools import partial

from fairtrial.features.results.readers import names, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.output.format import plural
from fairtrial.records.attempt import Stop
from fairtrial.records.base import digest
from fairtrial.records.grade import Status

_GRADER_FAULTS = ("parse_error", "test_timeout")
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


def claims(file: InputFile) -> bool:
    rows = get_dicts(file.object.get("results"))
    return bool(rows) and {"task_id", "is_resolved"} <= rows[0].keys()


def read(file: InputFile) -> list[ImportedFile]:
    rows, beside = get_dicts(file.object["results"]), file.path.with_name("run_metadata.json")
    about = InputFile(beside).object if beside.is_file() else {}
    system = _system(file, about, len({str(row.get("task_id")) for row in rows}) < len(rows))
    reading = ImportedFile(
        file.path,
        [_result(file, row, system, about) for row in rows],
        covers=file.path.parent if file.path.name == "results.json" else None,
        published=values.amount(file.object.get("accuracy")),
    )
    if planned := get_int(about, "dataset_size") * get_int(about, "n_attempts"):
        reading.planned = planned, f"The run planned {plural(planned, 'trial')}"
    return [reading]


def _system(file: InputFile, about: Json, has_repeats: bool) -> ImportedArm:
    harness, model = get_str(about, "agent_name"), get_str(about, "model_name")
    facts = names.options("options", get_dict(about, "agent_kwargs"))
    facts |= names.options("grader", {"dataset_version": about.get("dataset_version")})
    if harness and model:
        return names.known(harness, model, facts)
    place = file.path.parent if file.path.name == "results.json" else file.path

    # A folder that holds only the runs of one system names it best.
    runs = [
        other.with_suffix("") if other.is_file() else other
        for other in place.parent.iterdir()
        if (other / "results.json").is_file() or (other.suffix == ".json" and place.is_file())
    ]
    if runs[1:] and not has_repeats and len({*map(names.unnumbered, runs)}) == 1:
        place = place.parent
    return names.placed(place, harness, model, **facts)


def _result(file: InputFile, row: Json, system: ImportedArm, about: Json) -> ImportedTrial:
    task, mode = values.task_in(file, row, "task_id"), get_str(row, "failure_mode")
    resolved = values.is_full(values.reward_of(file, row.get("is_resolved"), task))
    # An agent that does not report its usage is given zeros.
    sent, received = get_int(row, "total_input_tokens"), get_int(row, "total_output_tokens")
    tests: dict[str, Status] = {
        name: "passed" if status == "passed" else "failed"
        for name, status in get_dict(row, "parser_results").items()
    }
    return ImportedTrial(
        system,
        task,
        resolved,
        id=f"{get_str(row, 'id')} {get_str(row, 'trial_name')}" if get_str(row, "id") else None,
        dataset=get_str(about, "dataset_name") or None,
        about=TaskInfo(digest(asked) if (asked := get_str(row, "instruction")) else None),
        stop=_STOPS.get(mode),
        grade="grader_error" if mode in _GRADER_FAULTS and not resolved else None,
        seconds=values.between(row.get("agent_started_at"), row.get("agent_ended_at")),
        tokens_in=sent or None,
        tokens_out=received if sent else None,
        work=partial(TrialArtifacts, prompt=asked, tests=tests),
    )
