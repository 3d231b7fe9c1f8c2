"""Turn one candidate into one task, or into the reason why not."""

import dataclasses
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from fairtrial.features.mine import lfs
from fairtrial.features.mine.candidates import Candidate, Change, Rejected, files_to_run
from fairtrial.features.mine.edited_first import find_edited_targets_first
from fairtrial.features.mine.prompts.prompt import (
    changelog_entry,
    guess_category,
    manual_text,
    title_of,
    write_prompt,
)
from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.features.mine.reverts import REVERT_FLAGS
from fairtrial.features.mine.targets import find_targets
from fairtrial.features.mine.ticket_references import templates_in, ticket_key, ticket_keys
from fairtrial.features.mine.tickets import Ticket, Tracker, TrackerUnavailable
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.files.trees import Changes, Tree
from fairtrial.git import make_patch
from fairtrial.grading.core.task_files import TaskFiles
from fairtrial.grading.grader import Grader, ReferenceCheck
from fairtrial.languages.installer import Checkout
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest
from fairtrial.records.task import REAL_FAILURE, Provenance, Task

# Raise this when the same change may give another task or rejection. `mine` then examines again
# whatever an earlier version stored.
MINER_VERSION = 3
# Raise this when the same task may get another prompt. `mine` writes it again, and runs no test.
WRITER_VERSION = 4
HASH_LENGTH = 12
_UNHASHED_SETTINGS = {
    "envelope",
    "regression_scope",
    "regression_time",
    "build_env",
    "download_from",
}


@dataclass(frozen=True)
class Miner:
    """Validates the changes of one project, and writes their prompts.

    `repository_name` overrides the repository's present name. `ticket_problems` gathers the
    reasons why tickets could not be read. `authors` names the model that wrote the set-up, if any.
    """

    validator: ChangeValidator
    tracker: Tracker | None = None
    repository_name: str = ""
    ticket_problems: set[str] = field(default_factory=set)
    authors: dict[str, str] = field(default_factory=dict)
    _shared_by_runs: dict[str, bytes] = field(default_factory=dict)

    @property
    def provenance(self) -> Provenance:
        """The hashes of the settings and the tickets that tasks are mined with now."""
        settings = self.validator.settings
        hashed = settings.model_dump(mode="json", exclude_defaults=True, exclude=_UNHASHED_SETTINGS)
        tickets = digest(self.tracker.identity)[:HASH_LENGTH] if self.tracker else ""
        settings_hash = digest(hashed)[:HASH_LENGTH]
        return Provenance(
            miner=MINER_VERSION, writer=WRITER_VERSION, settings=settings_hash, tickets=tickets
        )

    def is_current(self, task: Task) -> bool:
        """Whether a task needs no mining again. One that a person added or retired never does."""
        stored = task.facts.mined
        if not stored.settings or task.facts.retired:
            return True
        has_todays_tickets = self.provenance.tickets in ("", stored.tickets)
        has_todays_prompt = has_todays_tickets and stored.writer >= WRITER_VERSION
        return has_todays_prompt and self._grades_as_today(task)

    def _grades_as_today(self, task: Task) -> bool:
        """Whether a task's tests were run by this miner, with today's settings and LFS files."""
        facts = task.facts
        if facts.mined.settings != self.provenance.settings or is_from_older_miner(task):
            return False
        if facts.commit and task.has_flag(lfs.LFS_MISSING):
            flags = lfs.missing_flags(self.validator.repository, facts.base, facts.commit)
            return any(flag in facts.flags for flag in flags)
        return True

    def mine(self, candidate: Candidate, earlier: Task | None = None) -> Task:
        """Return a candidate's task, or raise `Rejected`.

        `earlier` is the same change as it was mined before. A person's edits to it are kept.
        """
        assert candidate.change.base
        commit = candidate.change.commit.id
        lfs.require_changed_content(self.validator.repository, candidate)
        base = self.validator.checkout(candidate.change.base)
        changes = self.validator.repository.read_changes(candidate.changed)
        hidden, fix = candidate.hidden_and_fix({**changes, **candidate.written})
        if earlier and earlier.facts.commit == commit and self._grades_as_today(earlier):
            task = earlier
        elif earlier and _grading_was_edited(earlier):
            reason = f"{earlier.id} was edited by hand; delete its folder to mine it afresh"
            raise Rejected("edited", reason)
        else:
            task = self._validate(candidate, base, hidden, fix, earlier)
        task = self._describe(task, candidate, base.tree, hidden, fix)
        return keep_edits(task, earlier, keep_prompt=earlier.has_own_prompt) if earlier else task

    def _validate(
        self,
        candidate: Candidate,
        base: Checkout,
        hidden: Changes,
        fix: Changes,
        earlier: Task | None,
    ) -> Task:
        """Run the tests, and return a task that has its targets but no prompt yet."""
        validator = self.validator
        commit = candidate.change.commit
        cache = validator.builder.cache
        path = validator.template.path
        reference = TaskFiles(validator.language.rules, path, base.tree, hidden, fix).reference
        files = files_to_run(candidate, validator.language, reference, path)
        if not files and validator.language.runner.ids_name_files:
            raise Rejected("no_tests", "it changes test data that no test file seems to use")
        obstacles = {path: validator.language.runner.obstacle(path, reference) for path in files}
        files = [path for path in files if not obstacles[path]]
        if obstacles and not files:
            raise Rejected("no_tests_ran", f"its tests {next(iter(obstacles.values()))}")
        # A task that came from whole files keeps its hash only if it is found the same way again.
        if earlier and not earlier.facts.tests_tried:
            examine = partial(find_targets, files, cache)
        else:
            examine = partial(find_edited_targets_first, files, cache, self._shared_by_runs)
        try:
            validated = validator.validate(base, hidden, fix, commit.date, examine)
        except Rejected as rejected:
            missing = lfs.missing_files(validator.repository, base.commit, commit.id)
            raise lfs.with_missing_files(rejected, missing) from None
        repository = self.repository_name or validator.repository.name
        folder = posixpath.basename(path)
        project = re.sub(r"[^A-Za-z0-9._-]+", "-", folder).strip("._-") or repository
        facts = validated.facts(f"{project}-{commit.id[:8]}", repository, commit.date)
        facts = facts.replace(commit=commit.id, authors=self.authors)
        lfs_flags = lfs.missing_flags(validator.repository, base.commit, commit.id)
        facts = facts.replace(flags=(*facts.flags, *lfs_flags))
        task = Task(facts, "", make_patch(base.tree, hidden), make_patch(base.tree, fix))
        # A run begins by checking the reference fix. That was just done, so store the result.
        check = ReferenceCheck(targets=facts.targets, seconds=facts.seconds)
        grader = Grader(task, validated.test_runner, cache, None)
        grader.cache_check(check, validated.bytecode_cache)
        return task

    def _with_fix_commit_first(self, change: Change) -> Change:
        """Return the change to take messages from, with the commit that holds the fix first.

        If the later of two commits only adds tests, its message says little about the work.
        """
        last = change.commit
        if len(change.inner) != 1 or len(last.parents) != 1:
            return change
        if self.validator.classify(Change(last, last.parents[0])).has_source:
            return change
        return Change(change.inner[0], change.base, (last,))

    def _describe(
        self, task: Task, candidate: Candidate, base: Tree, hidden: Changes, fix: Changes
    ) -> Task:
        """Return the task with its prompt, title and category."""
        change = candidate.change
        # A file of the product can be named like a changelog, and its new lines are the answer.
        prose = {path: fix[path] for path in candidate.paths_with_role("other")}
        changelog = changelog_entry(base, prose)
        provenance = self.provenance
        tickets: Sequence[Ticket] = ()
        if self.tracker:
            messages = [commit.message for commit in change.commits]
            text = "\n\n".join([*messages, changelog])
            try:
                tickets = self.tracker.find(change.commit.id, text, templates_in(base))
            except TrackerUnavailable as problem:
                self.ticket_problems.add(str(problem))
                provenance = provenance.replace(tickets="")
        language = language_of(task.facts.environment)
        files = TaskFiles(language.rules, task.facts.environment.path, base, hidden, fix)
        finder = RequirementFinder(language, base, files.changes)
        function_names = {language.runner.function_name(test) for test in task.facts.targets}
        test_names = [name for name in function_names if name]
        manual = manual_text(base, prose, finder)
        described = self._with_fix_commit_first(change)
        prompt, passages = write_prompt(described, tickets, changelog, finder, test_names, manual)
        title = title_of(described)
        labels = [label for ticket in tickets for label in ticket.labels]
        category = guess_category(title, prompt, labels)
        provenance = provenance.replace(
            prompt=digest(prompt)[:HASH_LENGTH],
            category=category,
            grader=task.facts.mined.grader or task.graded_hash[:HASH_LENGTH],
        )
        facts = task.facts.replace(title=title, category=category, mined=provenance)
        issues = [ticket_key(ticket.id) for ticket in tickets if ticket.kind == "issue"]
        keys = tuple(dict.fromkeys([*ticket_keys(change.commits), *issues]))
        facts = facts.replace(needs=finder.requirements, passages=passages, tickets=keys)
        return dataclasses.replace(task, facts=facts, prompt=prompt)


def _grading_was_edited(task: Task) -> bool:
    """Return whether a person changed how a task is graded after it was mined."""
    as_mined = task.facts.mined.grader
    return bool(as_mined) and as_mined != task.graded_hash[:HASH_LENGTH]


def is_from_older_miner(task: Task) -> bool:
    """Whether an older miner made a task that is in use. A task that a person added has none."""
    mined = task.facts.mined
    return bool(mined.settings) and mined.miner < MINER_VERSION and not task.facts.retired


def keep_edits(task: Task, earlier: Task, *, keep_prompt: bool) -> Task:
    """Return a task that was mined again, with what a person had changed in its earlier form."""
    old = earlier.facts
    facts = task.facts.replace(
        id=old.id,
        title=old.title,
        accepted=old.accepted,
        held_out=old.held_out,
        retired=old.retired,
        amendments=old.amendments,
    )
    facts = facts.without_dropped_targets()
    if old.commit == facts.commit:
        from_history = [f for f in old.flags if f.name in (*REVERT_FLAGS, REAL_FAILURE)]
        facts = facts.replace(flags=tuple(dict.fromkeys([*facts.flags, *from_history])))
    # A ticket that cannot be read today must not take yesterday's away.
    lost_its_ticket = old.mined.tickets and not facts.mined.tickets
    if lost_its_ticket or old.category != old.mined.category:
        facts = facts.replace(category=old.category)
    if lost_its_ticket:
        facts = facts.replace(mined=facts.mined.replace(category=old.mined.category))
    if not keep_prompt and not lost_its_ticket:
        return dataclasses.replace(task, facts=facts)
    facts = facts.replace(passages=old.passages, mined=facts.mined.replace(prompt=old.mined.prompt))
    return dataclasses.replace(task, facts=facts, prompt=earlier.prompt)
