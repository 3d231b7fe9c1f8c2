"""Join the commits of one ticket into one larger task. The tasks of its parts stay as well."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from fairtrial.features.mine.candidates import Candidate, Change, Rejected
from fairtrial.features.mine.miner import keep_edits
from fairtrial.features.mine.suite_update import ALWAYS_RETRIED, SuiteUpdate
from fairtrial.features.mine.ticket_references import ticket_keys
from fairtrial.git import Entry
from fairtrial.grading.core.roles import is_prose
from fairtrial.output.progress import Progress
from fairtrial.records.base import digest
from fairtrial.records.task import Task
from fairtrial.sandbox.parallel import for_each

MOST_PARTS = 10
LONGEST_SPAN = timedelta(days=30)


def add_ticket_tasks(
    update: SuiteUpdate, stored: Mapping[str, Task], jobs: int | None, progress: Progress
) -> None:
    """Validate the whole of each ticket that took several changes, and store those that pass."""
    suite = update.suite
    wholes = [
        t for t in stored.values() if t.facts.derived and t.facts.commits and t.facts.kind == "fix"
    ]
    spans = {(task.facts.base, task.facts.commit) for task in update.tasks.values()}

    def note_of(commits: Sequence[str]) -> str:
        return f"ticket-{digest(update.settings_hash, commits)[:16]}.txt"

    pending = {}
    for key, parts in _parts_by_ticket(update):
        commits = tuple(part.change.commit.id for part in parts)
        earlier = next((t for t in wholes if not set(commits).isdisjoint(t.facts.commits)), None)
        is_same = earlier and earlier.facts.commits == commits
        # The commits that were read may hold only a part of a ticket that is stored whole.
        has_more = earlier and not set(earlier.facts.commits) <= set(commits)
        if earlier and (has_more or (is_same and update.miner.is_current(earlier))):
            update.result.keep(suite, earlier)
            continue
        is_task_already = (parts[0].change.base, commits[-1]) in spans
        if not (is_task_already or suite.read_note(note_of(commits))):
            whole = _joined(update, parts)
            if whole and update.has_wanted_size(whole):
                pending[commits] = (key, whole, earlier)

    def validate(commits: tuple[str, ...]) -> Task | Rejected:
        key, whole, earlier = pending[commits]
        is_same = earlier and earlier.facts.commits == commits
        try:
            with progress.doing(f"ticket {key}"):
                task = update.miner.mine(whole, earlier if is_same else None)
        except Rejected as rejected:
            return rejected
        parts = [part.facts for part in update.tasks.values() if part.facts.commit in commits]
        facts = task.facts.replace(id=f"{task.id[:93]}-ticket", derived=True, commits=commits)
        facts = facts.replace(held_out=any(part.held_out for part in parts))
        task = dataclasses.replace(task, facts=facts)
        return keep_edits(task, earlier, keep_prompt=earlier.has_own_prompt) if earlier else task

    def record(commits: tuple[str, ...], outcome: Task | Rejected) -> None:
        if isinstance(outcome, Task):
            update.result.keep(suite, update.with_revert_flags(outcome))
        elif outcome.kind not in ALWAYS_RETRIED:
            suite.write_note(note_of(commits), outcome.reason)
        progress.step()

    if pending and not update.no_setup:
        progress.stage("Joining the changes of each ticket", len(pending))
        for_each(update.validator.builder.sandbox, jobs, pending, validate, record)


def _parts_by_ticket(update: SuiteUpdate) -> Iterator[tuple[str, list[Candidate]]]:
    """Yield each ticket that has several changes to code, with those changes, oldest first."""
    parts = defaultdict(list)
    for candidate in reversed(update.changes_read):
        if candidate.has_source or candidate.has_tests:
            task = update.stored_task(candidate)
            keys = task.facts.tickets if task else ticket_keys(candidate.change.commits)
            if len(keys) == 1:  # A change for several tickets belongs to none of them alone.
                parts[keys[0]].append(candidate)
    for key, changes in parts.items():
        span = changes[-1].change.commit.date - changes[0].change.commit.date
        if 1 < len(changes) <= MOST_PARTS and span <= LONGEST_SPAN:
            yield key, changes


def _joined(update: SuiteUpdate, parts: Sequence[Candidate]) -> Candidate | None:
    """Return some changes as one, or None if other work between them touched the same files.

    Prose is left out, since every change edits the changelog.
    """
    repository = update.repository
    base = parts[0].change.base
    assert base
    paths = {path for part in parts for path in part.changed if not is_prose(path)}
    changed: dict[str, Entry | None] = {}

    def since_base(commit: str) -> dict[str, Entry | None]:
        entries = repository.changed_entries(base, commit)
        return {path: entry for path, entry in entries.items() if path in paths}

    for part in parts:
        assert part.change.base
        if (
            not repository.is_ancestor(base, part.change.base)
            or since_base(part.change.base) != changed
        ):
            return None
        changed = since_base(part.change.commit.id)
    roles = {path: role for part in parts for path, role in part.roles.items() if path in changed}
    *earlier, last = [part.change for part in parts]
    inner = tuple(commit for change in earlier for commit in change.commits) + last.inner
    whole = Candidate(Change(last.commit, base, inner), changed, roles)
    whole = whole.with_split_files(repository, update.validator.language)
    return whole if whole.has_source and whole.has_tests else None
