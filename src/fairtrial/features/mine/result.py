"""What one call of `mine` found."""

from dataclasses import dataclass, field

from fairtrial.features.mine.authors.report import AuthorReport
from fairtrial.features.mine.conversations.report import ConversationReport
from fairtrial.features.mine.corrections import Correction
from fairtrial.features.mine.working_setup import WorkingSetup
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.records.task import Rejection, Task
from fairtrial.store.suite import Suite, read_task


@dataclass
class MiningResult(HasWarnings):
    """What the commits in the window gave, whether examined now or earlier.

    `outdated_reasons` says why tasks that were left as they are fail under today's config.
    `reexamined` counts the tasks of an older miner that were examined again, and `not_reexamined`
    says by id why others could not be. These and `corrected` include tasks outside the window.
    With `--want`, `ready` counts the suite's tasks that would run, and `unexamined` the candidates
    that were read and not needed. `why_too_few` says why history gave fewer tasks than were wanted.
    `of_other_sizes` counts the candidates that `--size` passed over. `is_whole_history` says that
    there are no older commits to read.
    """

    commits: int = 0
    commits_in_merges: int = 0
    candidates: int = 0
    new: int = 0
    reexamined: int = 0
    ready: int | None = None
    unexamined: int = 0
    of_other_sizes: int = 0
    is_whole_history: bool = False
    tasks: list[Task] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    corrected: list[Correction] = field(default_factory=list)
    outdated_reasons: list[str] = field(default_factory=list)
    setups: list[WorkingSetup] = field(default_factory=list)
    not_reexamined: dict[str, str] = field(default_factory=dict)
    warnings: list[CodedWarning] = field(default_factory=list)
    author: AuthorReport | None = None
    conversations: ConversationReport | None = None
    why_too_few: str | None = None

    def keep(self, suite: Suite, task: Task) -> None:
        """Store a task that was made or changed after its project was mined, and list it."""
        folder = suite.folder(task.id)
        earlier = read_task(folder) if folder.exists() else None
        if earlier and earlier.hash != task.hash:
            suite.keep_earlier_version(earlier)
        if earlier != task:
            suite.add(task)
        self.new += earlier is None
        self.tasks = list(({each.id: each for each in self.tasks} | {task.id: task}).values())
