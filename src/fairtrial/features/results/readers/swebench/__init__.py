"""Read SWE-bench's results, in which several files may describe one run and omit its failures."""

from collections.abc import Collection, Sequence

from fairtrial.features.results.readers.base import ImportedFile, InputFile
from fairtrial.features.results.readers.swebench.details import read_details
from fairtrial.features.results.readers.swebench.joining import join_files, pool_shards
from fairtrial.features.results.readers.swebench.runs import read_run_report, read_task_list
from fairtrial.features.results.readers.swebench.unlisted import add_unlisted_tasks

__all__ = ["join", "pool_shards", "read"]


def read(file: InputFile) -> Sequence[ImportedFile]:
    """Read any of SWE-bench's files."""
    return read_task_list(file) or read_run_report(file) or read_details(file)


def join(files: list[ImportedFile], other_tasks: Sequence[Collection[str]]) -> list[ImportedFile]:
    """Return the files with each trial once, and with the failures that no file lists."""
    files = join_files(files)
    add_unlisted_tasks(files, other_tasks)
    return files
