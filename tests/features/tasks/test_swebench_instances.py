"""SWE-bench instances, read from a file and added to a suite."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.repos import start

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.export_suite import export_suite
from fairtrial.features.tasks.swebench import MAX_BYTES, add_instances, is_same_test, read_instances
from fairtrial.output.progress import Progress

slow = pytest.mark.slow


def export(repo, kind, folder, *globs):
    folder.mkdir()
    return export_suite(repo.project, kind, folder, globs)


@slow
def test_our_own_instances_come_back_as_the_same_tasks(calc, tmp_path):
    task, file = calc.task("add"), tmp_path / "out/instances.jsonl"
    export(calc, "swebench-instances", tmp_path / "out", task.id)
    row = json.loads(file.read_text())
    rows = [
        row,
        row | {"instance_id": "gone", "base_commit": "1" * 40},
        row | {"instance_id": "theirs", "base_commit": "2" * 40, "repo": "other/thing"},
        row | {"instance_id": "torn", "test_patch": row["test_patch"].replace("zero", "one")},
    ]
    file.write_text(json.dumps(rows))
    shutil.rmtree(calc.project.suite.root)
    found = calc.json("tasks", "add", "--swebench", file)
    (back,) = calc.project.suite.tasks()
    assert back.id == task.id
    assert back.hash == task.hash
    assert back.facts.flags == ()
    assert back.facts.date == task.facts.date
    assert back.prompt_kind == "ticket"
    reasons = {entry["id"]: entry["reason"] for entry in found["left_out"]}
    assert "lacks the base commit" in reasons.pop("gone")
    assert "tests patch does not apply" in reasons.pop("torn")
    assert reasons == {"theirs": "from another repository"}
    file.write_text(json.dumps(rows[:3]))
    said = calc.cli("tasks", "add", "--swebench", file).stdout
    assert "the suite had 1 already" in said
    assert "Left out 1 instance (theirs)" in said


def instance(**fields):
    names = ("problem_statement", "patch", "test_patch")
    fixed = {"instance_id": "a__b-1", "repo": "a/b", "base_commit": "a" * 40}
    return fixed | dict.fromkeys(names, "text\n") | {"FAIL_TO_PASS": '["t"]'} | fields


def test_targets_that_differ_from_the_published_ones_are_told_and_flagged(calc, tmp_path):
    task, file = calc.task("add"), tmp_path / "in.jsonl"
    row = instance(
        base_commit=task.facts.base,
        problem_statement=task.prompt,
        patch=task.fix.decode(),
        test_patch=task.tests.decode(),
        FAIL_TO_PASS=[task.facts.targets[0], "tests/test_add.py::test_zero"],
    )
    file.write_text(json.dumps(row))
    shutil.rmtree(calc.project.suite.root)
    said = " ".join(calc.cli("tasks", "add", "--swebench", file).stdout.split())
    unseen, added = calc.project.suite.tasks()[0].facts.flags
    assert unseen.name == "targets_unseen"
    assert added.name == "targets_added"
    assert unseen.evidence.endswith("::test_zero")
    assert added.evidence.endswith("test_sum[a c]")
    assert unseen.evidence in said
    assert added.evidence in said
    file.write_text(json.dumps({"rows": [{"row": row | {"problem_statement": "Corrected."}}]}))
    assert "another task with this id" in str(
        add_instances(calc.project, file, None, None, Progress()).problems
    )


@pytest.mark.parametrize(
    "published, ours, is_same",
    [
        ("test_a", "sympy/tests/test_x.py::test_a", True),
        ("test_a", "sympy/tests/test_x.py::test_ab", False),
        ("t.py::test_a[x", "t.py::test_a[x y]", True),
        ("t.py::test_a", "u.py::test_a", False),
        ("test_a (app.tests.Case)", "tests/app/tests.py::Case::test_a", True),
        ("test_a (app.tests.Case.test_a)", "tests/app/tests.py::Case::test_a", True),
        ("test_a (app.tests.Case)", "tests/myapp/tests.py::Case::test_a", False),
        ("TestAdd/small", "add_test.go::TestAdd/small", True),
    ],
)
def test_published_names_are_matched_in_each_runners_form(published, ours, is_same):
    assert is_same_test(published, ours) == is_same


LINE = json.dumps(instance()).encode()


@pytest.mark.parametrize(
    "content, cause",
    [
        (b" \n", "is empty"),
        (b"[]", "is empty"),
        (LINE + b"\n" + LINE[:40], "line 2: is cut short"),
        (b"[" + LINE + b",", "is cut short"),
        (b"PAR1\0\0", "Parquet"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"id,repo\n1,a\n", "is not JSON"),
        (b"[" * 100_000, "too deep"),
        (b'{"instance_id": "a"}', "lacks base_commit"),
        (b'{"instance_id": "a", "model_patch": ""}', "a prediction"),
        (LINE.replace(b"a__b-1", b"../up"), "cannot be a task's id"),
        (LINE.replace(b"a" * 40, b"--help"), "not a commit's hash"),
        (LINE + LINE.replace(b"text", b"other"), "two different instances"),
        (None, "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(content, cause, tmp_path):
    with open(tmp_path / "in.json", "wb") as stream:
        stream.write(content) if content else stream.truncate(MAX_BYTES + 1)
    with pytest.raises(FairtrialError, match=cause):
        read_instances(tmp_path / "in.json")


@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans(), st.data())
def test_a_file_is_read_whole_or_refused(tmp_path_factory, text, encoding, as_list, draw):
    path = tmp_path_factory.getbasetemp() / "property.json"
    rows = [instance(instance_id=name, patch=f"+{text}\n") for name in "ab"]
    saved = json.dumps(rows, indent=1) if as_list else "\r\n".join(map(json.dumps, rows))
    path.write_bytes(saved.encode(encoding))
    assert [found.fix.decode() for found in read_instances(path)] == [f"+{text}\n"] * 2
    path.write_bytes(saved[: -draw.draw(st.integers(1, 100))].encode(encoding))
    with pytest.raises(FairtrialError, match="cut short"):
        read_instances(path)


def test_real_instances_are_read_and_those_of_other_repositories_named(data, repo):
    file = data / "swebench-instances/verified-sample.jsonl"
    found = {instance.id: instance for instance in read_instances(file)}
    assert len(found) == 12
    assert found["sympy__sympy-12419"].fail_to_pass == ("test_Identity",)
    start(repo)
    said = " ".join(repo.cli("tasks", "add", "--swebench", file, code=2).stderr.split())
    assert "12 instances of sympy/sympy" in said
    assert "none of work" in said
