"""Find the commits that conversations led to, and give their tasks the people's own requests."""

import dataclasses
import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.mine import candidates
from fairtrial.features.mine.candidates import Change, CommitTree
from fairtrial.features.mine.conversations.files import conversation_files, read_conversation
from fairtrial.features.mine.conversations.joining import CLOCK_ERROR, Join, Joiner
from fairtrial.features.mine.conversations.report import ConversationReport, RequestOutcome
from fairtrial.features.mine.conversations.requests import Request, requests_in
from fairtrial.features.mine.miner import keep_edits
from fairtrial.features.mine.prompts.prompt import guess_category
from fairtrial.features.mine.prompts.replacing import with_description
from fairtrial.features.mine.result import MiningResult
from fairtrial.git import Commit, Repository
from fairtrial.grading.core.roles import IN_TESTS, is_code
from fairtrial.records.task import REAL_FAILURE, UNSURE_JOIN, Flag, Passage, Task
from fairtrial.selection.fairness import is_short, runs_by_default
from fairtrial.store.suite import Suite

# How far back to look for requests whose files record no time.
COMMITS_WITHOUT_TIME = 200


class Conversations:
    """The requests in the files that a user has named, and the changes that they led to."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.report = ConversationReport()
        self._requests: list[Request] = []
        self._joins: dict[int, tuple[Repository, Join]] = {}  # By a request's position.
        for file in dict.fromkeys(file for path in paths for file in conversation_files(path)):
            try:
                conversation = read_conversation(file)
            except FairtrialError as error:
                self.report.unread[str(file)] = error.cause
                continue
            if conversation:
                self.report.files += 1
                self._requests += requests_in(conversation)
                conversation.steps = []  # They can be large, and are no longer needed.
        if not self.report.files:
            cause = next(iter(self.report.unread.values()), "holds no saved conversation")
            fix = "Name Claude Code's or Codex's .jsonl files, ATIF files, or a folder of them."
            raise FairtrialError(cause, fix, next(iter(self.report.unread), paths[0]))

    def changes_in(self, repository: Repository, history: Sequence[Commit]) -> list[Change]:
        """Return the changes of some commits that a request led to, newest first."""
        starts = [request.start for request in self._requests]
        earliest = min(filter(None, starts), default=None)
        commits = [
            commit
            for position, commit in enumerate(history)
            if (earliest and commit.date >= earliest - CLOCK_ERROR)
            or (None in starts and position < COMMITS_WITHOUT_TIME)
        ]
        changes = list(candidates.changes_of(repository, commits))
        joiner = Joiner(repository, changes)
        for position, request in enumerate(self._requests):
            join = joiner.join(request)
            is_here = joiner.is_about_repository(request.conversation)
            if join.change or (is_here and position not in self._joins):
                self._joins[position] = (repository, join)
        joined = {join.change for _, join in self._joins.values()}
        return [change for change in changes if change in joined]

    def give_prompts(self, suite: Suite, result: MiningResult) -> None:
        """Give each joined change's task its request, and report on all the requests."""
        by_commit = defaultdict(list)
        for repository, join in self._joins.values():
            if join.change:
                by_commit[repository, join.change.commit.id].append(join)
        stored = {task.id: task for task in suite.tasks()}
        tasks = {task.facts.commit: task for task in result.tasks if not task.facts.commits}
        made: dict[int, Task] = {}
        for (repository, commit), joins in by_commit.items():
            if (task := tasks.get(commit)) and not task.facts.retired:
                chosen = _one_conversation(joins)
                task = _with_request(task, repository, chosen, stored)
                result.keep(suite, task)
                made |= {id(join): task for join in chosen}
        self.report.elsewhere = len(self._requests) - len(self._joins)
        self.report.requests = [
            _outcome(repository, join, made.get(id(join)))
            for repository, join in self._joins.values()
        ]
        self.report.categories_with_tasks = {
            task.facts.category for task in suite.tasks() if runs_by_default(task)
        }
        result.conversations = self.report


def _one_conversation(joins: Sequence[Join]) -> list[Join]:
    """Return the requests of the conversation that most surely led to a commit."""
    best = next((join for join in joins if join.confidence == "sure"), joins[0])
    conversation = best.request.conversation
    as_sure = [join for join in joins if join.confidence == best.confidence]
    return [join for join in as_sure if join.request.conversation is conversation]


def _with_request(
    task: Task, repository: Repository, joins: Sequence[Join], stored: dict[str, Task]
) -> Task:
    """Return the task with the request as its prompt. An unsure join makes a flagged copy."""
    flags = [flag for flag in task.facts.flags if flag.name != REAL_FAILURE]
    if count := sum(len(join.request.corrections) for join in joins):
        times = "once" if count == 1 else f"{count} times"
        flags.append(Flag(name=REAL_FAILURE, evidence=f"a person corrected the agent {times}"))
    facts = task.facts.replace(flags=tuple(flags))
    if joins[0].confidence != "sure":
        doubt = f"its prompt may be about another commit: {joins[0].evidence}"
        flags.append(Flag(name=UNSURE_JOIN, evidence=doubt))
        name = f"{task.id[:92]}-request"
        facts = facts.replace(id=name, derived=True, accepted=False, flags=tuple(flags))
    text = "\n\n".join(join.request.text for join in joins)
    source = Passage(source="conversation", reference=joins[0].request.conversation.path.name)
    base = CommitTree(repository, facts.base)
    task = dataclasses.replace(task, facts=facts)
    # A few words lean on the rest of their conversation, which an agent will not have.
    if text.strip() and (is_short(task.prompt) or not is_short(text) or facts.derived):
        task = with_description(task, base, text.strip(), source)
    earlier = stored.get(task.id)
    if not earlier:
        return task
    return keep_edits(task, earlier, keep_prompt=earlier.prompt_kind == "edited")


def _outcome(repository: Repository, join: Join, task: Task | None) -> RequestOutcome:
    request, change = join.request, join.change
    folder = None
    if change and change.base:
        paths = repository.changed_entries(change.base, change.commit.id)
        folders = Counter(
            posixpath.dirname(p) or "." for p in paths if is_code(p) and not IN_TESTS.search(p)
        )
        folder = max(folders, key=lambda name: folders[name], default=None)
    return RequestOutcome(
        file=str(request.conversation.path),
        commit=change.commit.id if change else None,
        task=task.id if task else None,
        confidence=join.confidence,
        evidence=join.evidence,
        corrected=bool(request.corrections),
        category=task.facts.category if task else guess_category("", request.text),
        folder=folder,
    )
