"""Find the results in a file or a folder, by their content."""

import atexit
import contextlib
import dataclasses
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.readers import (
    harbor,
    inspect,
    swebench,
    swebench_details,
    tau,
    terminal_bench,
    trajectories,
)
from fairtrial.features.results.readers.base import ImportedFile, InputFile, Reader
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.source import Source
from fairtrial.files.tables import column_key
from fairtrial.files.text import is_packed, is_zip
from fairtrial.store.bundle import is_bundle, open_bundle
from fairtrial.store.runs import MANIFEST, Run

READERS: Sequence[Reader] = (
    inspect,
    harbor,
    terminal_bench,
    tau,
    trajectories,
    swebench,
    swebench_details,
)
MAX_FILES = 200_000
_SUFFIXES = (".json", ".jsonl", ".eval", ".traj", ".csv", ".tsv")

_KNOWN = (
    "Name a run, a table of arm, task and resolved, or results from Harbor, Inspect, "
    "Terminal-Bench, SWE-bench or tau-bench. For totals, use `fairtrial leaderboard`."
)


@dataclass
class ScanResult:
    """What one path holds. `name` is the user's name for its arm."""

    root: Path
    name: str | None
    taken: dict[Path, str | None]
    repeats: int = 0
    readings: list[ImportedFile] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)

    def is_new(self, path: Path) -> bool:
        """A file that is reached in two ways is read once."""
        if (real := path.resolve()) not in self.taken:
            self.taken[real] = self.name
            return True
        if self.name and self.taken[real] not in (None, self.name):
            cause = f"is named both {self.taken[real]} and {self.name}"
            raise FairtrialError(cause, "Give each arm results of its own.", path)
        self.repeats += 1
        return False


def search(root: Path, name: str | None, taken: dict[Path, str | None]) -> ScanResult:
    """`taken` holds the files that were read before, with the names that they were given."""
    found = ScanResult(root, name, taken)
    if root.is_dir():
        _walk(found)
    elif not _take(found, file := InputFile(root)):
        found.sources.append(_last_resort(file))
    if not (found.readings or found.sources or found.repeats):
        raise FairtrialError("holds no results that we can read", _KNOWN, root)
    return found


def _take(found: ScanResult, file: InputFile) -> bool:
    if not found.is_new(file.path):
        return True
    if is_packed(file.head) and not is_zip(file.head):
        return False
    if not is_zip(file.head) and not file.text.strip():
        raise file.error("is empty", "Copy or download it again, or remove it.")
    if file.head.lstrip().startswith(b"<"):
        raise file.error("is a web page or XML", "Download the raw file.")
    if is_zip(file.head) and is_bundle(file.path):
        # Its patches and transcripts are read later, if at all.
        atexit.register((unpacked := contextlib.ExitStack()).close)
        found.sources.append(read_run(unpacked.enter_context(open_bundle(file.path)).run))
    elif _is_table(file):
        found.sources.append(read_table(file.text, file.path))
    elif reader := next((reader for reader in READERS if reader.claims(file)), None):
        found.readings += (dataclasses.replace(r, root=found.root) for r in reader.read(file))
    else:
        return False
    return True


def _is_table(file: InputFile) -> bool:
    """By the names of its columns, which spares parsing a large one twice."""
    if is_zip(file.head):
        return False
    start = file.text[:20_000].lstrip()
    if start.startswith(("{", "[")):
        keys = {column_key(key) for key in re.findall(r'"([^"]*)"\s*:', start.partition("}")[0])}
        is_flat = start.partition("}")[0].count("{") == 1
        return is_flat and bool(keys & {"arm", "arm_name"})
    words = {*re.findall("[a-z]+", start.lower())}
    return {"arm", "resolved"} <= words


def _last_resort(file: InputFile) -> Source:
    """What looks at all like a table gets the table's own message about its columns."""
    if is_packed(file.head):
        fix = "Unpack an archive, or save a spreadsheet as CSV, and name that."
        raise file.error("is an archive or a spreadsheet, which we do not open", fix)
    if (
        re.search(r"pass_rate|\bscore\b", file.text[:2000], re.I)
        and "task_id" not in file.text[:2000]
    ):
        fix = f"Audit its totals with `fairtrial leaderboard {file.path.name}`."
        raise file.error("has no result for each task", fix)
    if file.json is None or "resolved" in map(column_key, file.first) or "arm" in file.first:
        return read_table(file.text, file.path)
    raise file.error("is in no format that we know", _KNOWN)


def _walk(found: ScanResult) -> None:
    covered, seen = set[Path](), 0
    for top, folders, files in os.walk(found.root, onerror=_raise, followlinks=True):
        if not found.is_new(folder := Path(top)):
            folders.clear()
            continue
        if (seen := seen + len(files) + 1) > MAX_FILES:
            cause = f"holds more than {MAX_FILES:,} files"
            raise FairtrialError(cause, "Name the folders that hold the results.", found.root)
        if MANIFEST in files and "ledger.sqlite" in files:
            found.sources.append(read_run(Run(folder)))
            covered.add(folder)
        # A file that heads its folder goes first, as it may make the others needless.
        for name in sorted(files, key=lambda name: (not name.startswith("result"), name)):
            if covered & {folder, folder.parent}:
                break
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                before = len(found.readings)
                if (path := folder / name).is_file() and not _take(
                    found, InputFile(path, found.root)
                ):
                    found.skipped.append(path)
                covered |= {reading.covers for reading in found.readings[before:] if reading.covers}
        inner = (name for name in folders if not name.startswith(".") and name != "node_modules")
        folders[:] = [] if covered & {folder, folder.parent} else sorted(inner)


def _raise(error: OSError) -> None:
    raise error
