"""What every reader must do. A new reader needs an example here."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.imported import load, pass_counts
from support.outside import (
    harbor_trial,
    inspect_log,
    instance_report,
    mini_trajectory,
    run_report,
    scored,
    tau2,
    terminal_bench,
    write,
)

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.base import InputFile
from fairtrial.features.results.readers.registry import READERS
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.warnings import CodedWarning

TABLE = "a table of arm, task and resolved"
# By the reader's title. A bundle is made from a run; tests/features/exchange reads one back.
EXAMPLES = {
    TABLE: [[{"arm": "a", "task": "t", "resolved": True}]],
    "Harbor": [harbor_trial("a", 1)],
    "Inspect": [inspect_log([scored("C"), scored("I")])],
    "Terminal-Bench": [terminal_bench("r", {"a": True, "b": None})],
    "tau-bench": [tau2("airline", [1, 0]), [{"task_id": 1, "reward": 0.5}]],
    "trajectories": [mini_trajectory("a")],
    "SWE-bench": [
        run_report(["a"], ["b"], total_instances=3),
        instance_report("a", False, failed=["test"]),
    ],
}
CASES = [(name, example) for name, examples in EXAMPLES.items() for example in examples]
JUNK = [None, True, -1, 1e300, 10**400, float("nan"), "", "x", [], [[]], [{}], {}, {"a": {}}]
each_example = pytest.mark.parametrize("name, example", CASES, ids=[name for name, _ in CASES])
each_reader = pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader.title)


def test_every_reader_has_an_example():
    assert {reader.title for reader in READERS} == {*EXAMPLES, "a bundle"}


@each_example
def test_only_its_own_reader_recognises_a_file_whatever_its_name(name, example, tmp_path):
    file = InputFile(write(tmp_path / "saved.txt", example))
    assert [reader.title for reader in READERS if reader.read(file)] == [name]


@each_reader
@pytest.mark.parametrize("content", [b"", b"{}", b"[1]", b"<html>", b"notes", b"\x1f\x8b\x08\0"])
def test_a_file_of_another_kind_is_passed_over(reader, content, tmp_path):
    (tmp_path / "other.json").write_bytes(content)
    assert not reader.read(InputFile(tmp_path / "other.json"))


@each_example
def test_a_file_gives_trials_and_only_coded_warnings(name, example, tmp_path):
    write(tmp_path / "saved.json", example)
    source = load(tmp_path)
    assert source.trials or source.ungraded
    assert all(isinstance(warning, CodedWarning) for warning in source.warnings)


@each_example
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(name, example, encoding, tmp_path):
    path = write(tmp_path / "saved.txt", example)
    expected = pass_counts(load(tmp_path, path))
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert pass_counts(load(tmp_path, path)) == expected


@each_example
def test_a_file_that_is_cut_off_is_refused_with_its_line(name, example, tmp_path):
    text = json.dumps(example, indent=1)
    cause = "not valid JSON" if name == TABLE else "is cut off"
    with pytest.raises(FairtrialError, match=rf"saved.txt, line \d+: {cause}"):
        load(tmp_path, write(tmp_path / "saved.txt", text[: len(text) // 2]))


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@each_example
@given(st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(name, example, tmp_path_factory, data):
    document = copy.deepcopy(example)
    *path, last = data.draw(st.sampled_from(list(places(document))[1:]))
    holder = document
    for key in path:
        holder = holder[key]
    holder[last] = data.draw(st.sampled_from(JUNK))
    file = write(tmp_path_factory.getbasetemp() / f"damaged-{name}.json", document)
    try:
        source = load(file.parent, file)
    except FairtrialError as error:
        assert error.fix
    else:
        for arm in score(ResultsTable(source)).arms:
            assert 0 <= (arm.resolve_rate.value or 0) <= 1
