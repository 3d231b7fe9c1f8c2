"""Mine recent history into the suite. Each result is stored as soon as it is known."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from fairtrial.config.settings import Config, TestSettings, load_config
from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import candidates, projects
from fairtrial.features.mine.authors.author import Author, AuthorRequest, resolve_author
from fairtrial.features.mine.authors.rounds import write_prompts, write_tests
from fairtrial.features.mine.authors.setup import repair_setup, with_stored_repair
from fairtrial.features.mine.candidates import Change
from fairtrial.features.mine.code_hosts import ticket_tracker
from fairtrial.features.mine.conversations.tasks import Conversations
from fairtrial.features.mine.goal import MOST_LOST_IN_A_ROW, Goal, count_ready, portions
from fairtrial.features.mine.lfs import LFS_MISSING
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.result import MiningResult
from fairtrial.features.mine.suite_update import SuiteUpdate
from fairtrial.features.mine.test_writing import add_test_writing_tasks
from fairtrial.features.mine.ticket_tasks import add_ticket_tasks
from fairtrial.features.mine.tickets import Tracker
from fairtrial.files.lfs import FETCH_ADVICE
from fairtrial.git import SUBMODULE, Commit, Repository
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.task import Environment
from fairtrial.running.local_context import open_context
from fairtrial.selection.size import parse_sizes

DEFAULT_LAST = 200
_LOST_TO_SETUP = ("environment", "tests_fail")


class _Plan(NamedTuple):
    """What to mine in one repository: the changes beneath `folder`, for each of its projects.

    `config` is as the user wrote it. `authors` names the model that repaired its `settings`.
    """

    repository: Repository
    config: Config
    folder: str
    templates: Sequence[Environment]
    settings: TestSettings
    tracker: Tracker | None
    authors: dict[str, str]


@dataclass(frozen=True)
class _Request:
    """Which commits to read, and which of them to make tasks of."""

    last: int | None
    since: date | None
    want: int | None
    sizes: Sequence[str]
    conversations: Conversations | None
    jobs: int | None


def mine(
    project: Project,
    *,
    last: int | None = None,
    since: date | None = None,
    want: int | None = None,
    path: Path | None = None,
    sizes: Sequence[str] = (),
    test_writing: bool = False,
    conversations: Sequence[Path] = (),
    author: AuthorRequest | None = None,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> MiningResult:
    """Mine the project's repository, and the config's other `repositories` under their configs.

    With `want`, read back until the suite has that many tasks that would run. With
    `conversations`, mine only the commits that those led to.
    """
    progress = progress or Progress()
    if want and conversations:
        cause = "`--conversations` chooses the commits by itself"
        raise FairtrialError(cause, "Leave out `--want`.")
    if not (last or since or want or conversations):
        last = DEFAULT_LAST
    # All that the user has named is checked before any slow work begins.
    plans = _plans(project, path)
    arm = resolve_author(project, author) if author else None
    saved = Conversations(conversations) if conversations else None
    request = _Request(last, since, want, parse_sizes(sizes), saved, jobs)

    with project.lock("mine"), open_context(project, sandbox, progress) as context:
        writer = Author(project, context, arm, author, progress) if arm and author else None
        result, updates = _mine_history(project, plans, context.builder, request, progress)
        if writer and _repair_setups(project, plans, context.builder, writer, updates):
            plans = _plans(project, path)
            result, updates = _mine_history(project, plans, context.builder, request, progress)
        _add_derived_tasks(project, result, updates, request, writer, progress)
        if test_writing:
            add_test_writing_tasks(project.suite, result)
        if want:
            # The tasks and prompts that were added after history was mined count too.
            result.ready = count_ready(project.suite.tasks(), request.sizes)
    _add_warnings(result, want)
    return result


def _plans(project: Project, path: Path | None) -> list[_Plan]:
    repositories = [(project.repository, project.config)]
    if path is None:
        repositories += [(other, load_config(other.root)) for other in project.other_repositories]
    plans = []
    for repository, own_config in repositories:
        candidates.require_history(repository)
        config, authors = with_stored_repair(project.suite, repository, own_config)
        folder = candidates.project_folder(repository, project.folder, path)
        stored = project.tasks_from(repository)
        if path is None:
            templates = projects.environment_templates(repository, config, stored)
        else:
            templates = [projects.environment_template(repository, config, folder)]
        tracker = ticket_tracker(repository, config, project.cache)
        settings = config.settings.tests
        plans.append(_Plan(repository, own_config, folder, templates, settings, tracker, authors))
    return plans


def _mine_history(
    project: Project,
    plans: Sequence[_Plan],
    builder: Builder,
    request: _Request,
    progress: Progress,
) -> tuple[MiningResult, list[SuiteUpdate]]:
    """Make a task of each change that can give one. Return the result and each project's update."""
    result = MiningResult()
    last, since, jobs = request.last, request.since, request.jobs
    histories = [candidates.mainline(p.repository, last, since, p.folder) for p in plans]
    minings = [_RepositoryMining(project, plan, builder, result, request) for plan in plans]
    updates = [update for mining in minings for update in mining.updates]
    if request.want:
        goal = Goal(request.want, project.suite.tasks(), updates, jobs, progress)
        _mine_until(goal, minings, histories)
        result.ready, result.unexamined = goal.ready, goal.unexamined
        if goal.missing:
            result.why_too_few = _why_too_few(goal, updates, is_limited=bool(last or since))
    else:
        result.is_whole_history = all(
            candidates.reaches_the_start(plan.repository, commits, plan.folder)
            for plan, commits in zip(plans, histories, strict=True)
        )
        for mining, commits in zip(minings, histories, strict=True):
            for update, changes in mining.changes_by_project(commits):
                update.mine(changes, jobs, progress)
                update.finish()
    result.warnings += [warning for mining in minings for warning in mining.warnings()]
    return result, updates


def _repair_setups(
    project: Project,
    plans: Sequence[_Plan],
    builder: Builder,
    author: Author,
    updates: Sequence[SuiteUpdate],
) -> bool:
    """Have the author repair each repository that gave no task for its set-up. Say if any was."""
    repaired = []
    for plan in plans:
        own = [update for update in updates if update.repository is plan.repository]
        lost = [
            rejection
            for update in own
            for rejection in update.result.rejected
            if rejection.kind in _LOST_TO_SETUP and update.has_read(rejection.commit)
        ]
        if lost and not any(update.tasks for update in own):
            suite = project.suite
            repaired.append(
                repair_setup(author, suite, builder, plan.repository, plan.config, lost[-1])
            )
    return any(repaired)


def _add_derived_tasks(
    project: Project,
    result: MiningResult,
    updates: Sequence[SuiteUpdate],
    request: _Request,
    author: Author | None,
    progress: Progress,
) -> None:
    """Add the tasks of whole tickets and of a model's tests, and then give tasks better prompts."""
    stored = {task.id: task for task in project.suite.tasks()}
    from_history = len(result.tasks)
    # Once there are enough tasks, nothing more is made.
    missing = max(0, request.want - (result.ready or 0)) if request.want else None
    for update in updates:
        result.tasks += [
            task
            for task in stored.values()
            if "tests" in task.authors and task.facts.kind == "fix" and update.owns(task)
        ]
        if missing != 0:
            add_ticket_tasks(update, stored, request.jobs, progress)
            if author:
                taken_on = write_tests(author, update, missing, request.jobs, progress)
                missing = None if missing is None else missing - taken_on
    # They were listed as they finished, which differs from one call to the next.
    result.tasks[from_history:] = sorted(result.tasks[from_history:], key=lambda task: task.id)
    if request.conversations:
        request.conversations.give_prompts(project.suite, result)
    if author:
        for update in updates:
            write_prompts(author, update, request.jobs, progress)
        author.report.sort()
        result.author = author.report
        if author.why_stopped:
            text = f"{author.report.arm} did not get to all its work, as {author.why_stopped}."
            advice = "The same command goes on from there."
            result.warnings.append(CodedWarning(WarningCode.AUTHOR_STOPPED, f"{text} {advice}"))
    with_new_tests = {task.facts.commit for task in result.tasks if "tests" in task.authors}
    result.rejected = [each for each in result.rejected if each.commit not in with_new_tests]


def _add_warnings(result: MiningResult, want: int | None) -> None:
    if want and result.why_too_few and (missing := want - (result.ready or 0)) > 0:
        text = f"The suite is {plural(missing, 'task')} short of {want:,}: {result.why_too_few}."
        result.warnings.insert(0, CodedWarning(WarningCode.FEW_TASKS, text))
    if reasons := result.outdated_reasons:
        text = f"{plural(len(reasons), 'task')} kept their earlier `tests` settings: {reasons[0]}"
        result.warnings.append(CodedWarning(WarningCode.OLD_TEST_SETTINGS, text))
    if skipped := result.not_reexamined:
        first = next(iter(skipped))
        text = (
            f"{plural(len(skipped), 'task')} from an older miner could not be examined again, "
            f"such as {first}: {skipped[first]}"
        )
        result.warnings.append(CodedWarning(WarningCode.NOT_REEXAMINED, text))
    if partial := [task.id for task in result.tasks if task.has_flag(LFS_MISSING)]:
        text = f"Some Git LFS files are only pointers in {format_list(partial)}. {FETCH_ADVICE}"
        result.warnings.append(CodedWarning(WarningCode.LFS_MISSING, text))


class _RepositoryMining:
    """The projects of one repository, each with the update that mines it."""

    def __init__(
        self,
        project: Project,
        plan: _Plan,
        builder: Builder,
        result: MiningResult,
        request: _Request,
    ) -> None:
        self._conversations = request.conversations
        self._repository = plan.repository
        self._result = result
        self._stored = stored = project.tasks_from(plan.repository)
        # A repository keeps the name that its tasks have, whatever it is called today.
        name = stored[0].facts.repository if stored else plan.repository.name
        project.remember_location(plan.repository, name)
        has_several = len(plan.templates) > 1
        self._validators = projects.validators(
            plan.repository, builder, plan.templates, plan.settings, plan.folder
        )
        self._ticket_problems: set[str] = set()
        self.updates = []
        for validator in self._validators:
            # Two projects in different languages can share a folder.
            language = validator.template.toolchain
            own = [
                t for t in stored if not has_several or t.facts.environment.toolchain == language
            ]
            miner = Miner(validator, plan.tracker, name, self._ticket_problems, plan.authors)
            self.updates.append(SuiteUpdate(project.suite, own, miner, result, request.sizes))

    def changes_by_project(self, commits: list[Commit]) -> list[tuple[SuiteUpdate, list[Change]]]:
        """Count some commits as read, and give each of their changes to its project."""
        if self._conversations:
            changes = self._conversations.changes_in(self._repository, commits)
            self._result.commits += len(changes)
        else:
            changes = list(candidates.changes_of(self._repository, commits))
            self._result.commits += len(commits)
            self._result.commits_in_merges += len({c.commit.id for c in changes}) - len(commits)
        shares = projects.changes_by_project(self._validators, changes, self._stored)
        return list(zip(self.updates, shares, strict=True))

    def warnings(self) -> Iterator[CodedWarning]:
        """Yield what the user should know about the repository's tickets and submodules."""
        repository = self._repository
        for problem in self._ticket_problems:
            text = (
                f"Some prompts come from history alone, as {problem}. Mining again adds their "
                "tickets; `tickets: {host: none}` stops asking."
            )
            yield CodedWarning(WarningCode.TICKETS_UNAVAILABLE, text)
        if not (repository.root / ".gitmodules").exists():
            return
        entries = repository.entries("HEAD")
        submodules = [path for path, entry in entries.items() if entry.mode == SUBMODULE]
        if empty := [path for path in submodules if not (repository.root / path / ".git").exists()]:
            text = (
                f"Submodules are empty in every task, as they are here: {format_list(empty)}. "
                "Run `git submodule update --init --recursive`."
            )
            yield CodedWarning(WarningCode.EMPTY_SUBMODULES, text)


def _mine_until(
    goal: Goal, minings: Sequence[_RepositoryMining], histories: Sequence[list[Commit]]
) -> None:
    """Read a portion of each repository's history in turn, until the goal is reached."""
    for one_of_each in itertools.zip_longest(*map(portions, histories)):
        for mining, portion in zip(minings, one_of_each, strict=True):
            if portion and not all(map(goal.has_given_up, mining.updates)):
                for update, changes in mining.changes_by_project(portion):
                    goal.add(update, changes)
        goal.work()
        if not goal.missing:
            break
    goal.finish()
    for mining in minings:
        for update in mining.updates:
            update.finish()


def _why_too_few(goal: Goal, updates: Sequence[SuiteUpdate], *, is_limited: bool) -> str:
    if any(update.no_setup for update in updates):
        return "no set-up was found that works"
    if any(map(goal.has_given_up, updates)):
        return f"{MOST_LOST_IN_A_ROW} changes in a row were lost to their set-up"
    if is_limited:
        return "`--last` or `--since` allows no more commits"
    return "there are no more commits to read"


def require_tasks(result: MiningResult) -> None:
    """Raise an error if mining gave no task and its set-up is the reason."""
    broken = [each for each in result.rejected if each.kind in _LOST_TO_SETUP]
    if broken and not (result.tasks or result.ready):
        raise FairtrialError(f"no task could be validated: {broken[-1].reason}", broken[-1].fix)
