"""Find the results in files and folders, and give each file to the reader that knows it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.readers.base import ImportedFile, InputFile
from fairtrial.features.results.readers.registry import READERS
from fairtrial.features.results.readers.table import read_as_last_resort
from fairtrial.features.results.source import Source
from fairtrial.files.text import is_packed
from fairtrial.store.runs import MANIFEST, Run

_MAX_FILES = 200_000
_SUFFIXES = tuple(suffix for reader in READERS for suffix in reader.suffixes)
_NAME_A_FORMAT = (
    f"Name a run, or results as one of: {'; '.join(reader.title for reader in READERS)}. "
    "For totals, use `fairtrial leaderboard`."
)


@dataclass
class ScanResult:
    """What a path holds: complete `sources`, and `files` that have yet to be assembled."""

    root: Path
    arm_name: str | None
    arm_by_path: dict[Path, str | None]
    was_read_before: bool = False
    files: list[ImportedFile] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    covered: set[Path] = field(default_factory=set)

    def visit(self, path: Path) -> bool:
        """Record a path, and return whether it is new. One reached in two ways is read once."""
        real_path = path.resolve()
        if real_path not in self.arm_by_path:
            self.arm_by_path[real_path] = self.arm_name
            return True
        if self.arm_name and self.arm_by_path[real_path] not in (None, self.arm_name):
            cause = f"is named both {self.arm_by_path[real_path]} and {self.arm_name}"
            raise FairtrialError(cause, "Give each arm results of its own.", path)
        self.was_read_before = True
        return False

    def covers(self, folder: Path) -> bool:
        """Return whether what has been read makes it needless to read a folder."""
        return folder in self.covered or folder.parent in self.covered


def scan_path(root: Path, arm_name: str | None, arm_by_path: dict[Path, str | None]) -> ScanResult:
    """Read a file or folder. `arm_by_path` gathers what is read, with the user's name for each."""
    scan = ScanResult(root, arm_name, arm_by_path)
    file = InputFile(root)
    if root.is_dir():
        _read_folder(scan)
    elif scan.visit(root) and not _read_file(scan, file):
        if is_packed(file.head):
            fix = "Unpack an archive, or save a spreadsheet as CSV, and name that."
            raise file.error("is an archive or a spreadsheet, which we do not open", fix)
        source = read_as_last_resort(file)
        if not source:
            raise file.error("is in no format that we know", _NAME_A_FORMAT)
        scan.sources.append(source)
    if not (scan.files or scan.sources or scan.was_read_before):
        raise FairtrialError("holds no results that we can read", _NAME_A_FORMAT, root)
    return scan


def _read_file(scan: ScanResult, file: InputFile) -> bool:
    """Add a file's results to the scan. Return False if no reader recognises it."""
    for reader in READERS:
        contents = reader.read(file)
        for content in contents:
            if isinstance(content, Source):
                scan.sources.append(content)
                continue
            content.root = scan.root
            scan.files.append(content)
            if content.covers:
                scan.covered.add(content.covers)
        if contents:
            return True
    if not is_packed(file.head) and not file.text.strip():
        raise file.error("is empty", "Copy or download it again, or remove it.")
    if file.head.lstrip().startswith(b"<"):
        raise file.error("is a web page or XML", "Download the raw file.")
    return False


def _read_folder(scan: ScanResult) -> None:
    entries = 0
    for top, subfolders, names in os.walk(scan.root, onerror=_raise, followlinks=True):
        folder = Path(top)
        if not scan.visit(folder):
            subfolders.clear()
            continue
        entries += len(names) + 1
        if entries > _MAX_FILES:
            cause = f"holds more than {_MAX_FILES:,} files"
            raise FairtrialError(cause, "Name the folders that hold the results.", scan.root)
        if MANIFEST in names and "ledger.sqlite" in names:
            scan.sources.append(read_run(Run(folder)))
            scan.covered.add(folder)
        # A file that heads its folder goes first, as it may make the others needless.
        for name in sorted(names, key=lambda name: (not name.startswith("result"), name)):
            path = folder / name
            if scan.covers(folder):
                break
            if name.startswith(".") or not name.lower().endswith(_SUFFIXES) or not path.is_file():
                continue
            if scan.visit(path) and not _read_file(scan, InputFile(path, scan.root)):
                scan.skipped.append(path)
        visible = [n for n in subfolders if not n.startswith(".") and n != "node_modules"]
        subfolders[:] = [] if scan.covers(folder) else sorted(visible)


def _raise(error: OSError) -> None:
    raise error
