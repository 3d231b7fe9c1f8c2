"""Give an agent all the tests, and then all the prompts, that mining could not supply."""

from collections.abc import Callable, Sequence
from functools import partial

from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError
from fairtrial.features.mine.authors.author import Author, Work
from fairtrial.features.mine.authors.prompts import needs_a_ticket, ticket_work, with_ticket
from fairtrial.features.mine.authors.report import Proposal
from fairtrial.features.mine.authors.tests import task_with_tests, tests_work, untested_changes
from fairtrial.features.mine.candidates import CommitTree
from fairtrial.features.mine.suite_update import SuiteUpdate
from fairtrial.files.trees import Changes
from fairtrial.output.format import plural
from fairtrial.output.progress import Progress
from fairtrial.records.task import Task
from fairtrial.sandbox.parallel import for_each

_Piece = tuple[Work, Callable[[Changes], Task]]


def write_tests(
    author: Author, update: SuiteUpdate, most: int | None, jobs: int | None, progress: Progress
) -> int:
    """Make tasks of a project's untested changes, or the newest `most`. Say how many it took on."""
    changes = untested_changes(update, update.suite.tasks())
    miner = update.miner
    pieces: Sequence[_Piece] = [
        (work, partial(task_with_tests, miner, change, author.name))
        for change in changes
        if author.is_worth_trying(work := tests_work(miner, change))
    ][:most]
    if pieces and not update.has_searched:
        update.find_setup(changes[0], progress)
    if update.no_setup:
        return 0
    _write_all(author, update, pieces, f"tests for {plural(len(pieces), 'change')}", jobs, progress)
    return len(pieces)


def write_prompts(
    author: Author, update: SuiteUpdate, jobs: int | None, progress: Progress
) -> None:
    """Replace those of a project's prompts that are thin or give the fix away."""
    repository = update.repository
    pieces: list[_Piece] = [
        (work, partial(with_ticket, task, CommitTree(repository, task.facts.base), author.name))
        for task in update.result.tasks
        if update.owns(task) and needs_a_ticket(task)
        if author.is_worth_trying(work := ticket_work(task, repository))
    ]
    _write_all(author, update, pieces, plural(len(pieces), "prompt"), jobs, progress)


def _write_all(
    author: Author,
    update: SuiteUpdate,
    pieces: Sequence[_Piece],
    what: str,
    jobs: int | None,
    progress: Progress,
) -> None:
    def write(piece: _Piece) -> Task | None:
        work, accept = piece
        try:
            return author.write(work, accept)
        except (BuildError, ServiceError) as error:
            author.report.proposals.append(Proposal(work.part, work.subject, False, 0, error.cause))
            return None

    def record(_: _Piece, task: Task | None) -> None:
        if task:
            update.result.keep(update.suite, update.with_revert_flags(task))
        progress.step()

    if pieces and not author.why_stopped:
        author.announce(what, len(pieces))
        progress.stage(f"Writing {what}", len(pieces))
        for_each(update.validator.builder.sandbox, jobs, pieces, write, record)
