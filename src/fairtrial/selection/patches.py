"""Which of a run's trials left a patch. Those of a task with its own image leave none."""

from fairtrial.errors import FairtrialError
from fairtrial.output.format import format_list
from fairtrial.output.progress import Progress
from fairtrial.records.manifest import Manifest

_WHY = "their work was the state of a container, which is gone, and not a patch"


def require_patches(
    manifest: Manifest, done_to_them: str, progress: Progress | None = None
) -> None:
    """Raise if some of a run's tasks leave no patch. With `progress`, only if none leaves one."""
    names = manifest.image_task_names
    if not names:
        return
    cause = f"the trials of {format_list(names, 3)} cannot be {done_to_them}: {_WHY}"
    if progress and len(names) < len(manifest.task_names):
        progress.note(f"T{cause[1:]}. They are left as they are.")
        return
    fix = (
        "`fairtrial trials` shows their transcripts and what their verifiers printed, "
        "`fairtrial export harbor-job` shares them, and `fairtrial run --new` runs them again."
    )
    raise FairtrialError(cause, fix)
