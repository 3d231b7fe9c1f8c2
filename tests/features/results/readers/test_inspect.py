"""Inspect's logs."""

import struct
import zlib

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    inspect_log,
    scored,
    write,
    zipped,
)

from fairtrial.features.results.readers.inspect_archive import Archive, zipfile, zstd


def test_inspect_errors_and_limits_stay_in_the_denominator(tmp_path):
    samples = [scored("C"), scored("P"), scored(float("nan")), {"error": "RateLimitError()"}]
    log = inspect_log([*samples, scored("I") | {"limit": "message"}])
    header = {key: value for key, value in log.items() if key != "samples"}
    whole = zipped(tmp_path / "a.eval", {"header.json": header, "summaries.json": log["samples"]})
    members = {f"samples/{s['id']}_epoch_1.json": s for s in log["samples"]}
    crashed = zipped(tmp_path / "b.eval", {"_journal/start.json": {"eval": log["eval"]}, **members})
    for path in (whole, crashed, write(tmp_path / "c.json", log)):
        source = load(tmp_path, path)
        assert [(t.resolved, t.stop, t.grade) for t in source.trials] == [
            (True, "finished", "resolved"),
            (False, "finished", None),
            (False, "finished", "grader_error"),
            (False, "provider_error", None),
            (False, "turn_limit", None),
        ]
        assert ("crashed" in warning_text(source)) == (path == crashed)
    assert pass_counts(load(tmp_path)) == {"inspect/gpt-5": (1, 5)}


def test_inspect_samples_pair_by_their_content_not_their_tasks_name(tmp_path):
    for name, task, asked in (("a", "x", "law"), ("b", "pack/x", "law"), ("c", "x", "maths")):
        log = inspect_log([scored("C") | {"input": asked}], task, model=name, run=name)
        log["eval"]["task_args"] = {"subject": asked}
        write(tmp_path / f"{name}.json", log)
    assert [trial.task for trial in load(tmp_path).trials] == ["x-law/0", "x-law/0", "x-maths/0"]


@pytest.mark.parametrize("frames", [1, 3])
def test_a_zstandard_member_is_read_across_its_frames(frames, tmp_path):
    parts = [b"[1, 2, 3]"] if frames == 1 else [b"[1,", b" 2,", b" 3]"]
    with zipfile.ZipFile(tmp_path / "a.eval", "w") as archive:
        member = zipfile.ZipInfo("a.json")
        member.extra = b"\xfe\xca\0\0"
        archive.writestr(member, b"".join(map(zstd.compress, parts)))
    data = bytearray((tmp_path / "a.eval").read_bytes())
    # Mark the stored frames as Zstandard, in the member's header and in the directory.
    for method in (8, data.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H", data, method, zipfile.ZIP_ZSTANDARD)
        struct.pack_into("<I", data, method + 6, zlib.crc32(b"[1, 2, 3]"))
        struct.pack_into("<I", data, method + 14, len(b"[1, 2, 3]"))
    (tmp_path / "a.eval").write_bytes(data)
    assert Archive(tmp_path / "a.eval").json("a.json") == [1, 2, 3]
