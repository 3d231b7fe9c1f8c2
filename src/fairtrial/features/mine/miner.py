"""One candidate to one task, or to the reason why not."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from fairtrial.features.mine.candidates import Candidate, Rejected, test_files
from fairtrial.features.mine.labels import environment_flags, guess_category
from fairtrial.features.mine.prompt import changelog_entry, title_of, write_prompt
from fairtrial.features.mine.prompt_requirements import RequirementFinder
from fairtrial.features.mine.targets import Targets, find_targets
from fairtrial.features.mine.tickets.base import Ticket, Tracker, Unavailable
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.files.trees import ChangedTree, Changes
from fairtrial.git import make_patch
from fairtrial.grading.grader import Grader, ReferenceCheck
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.installer import Checkout
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest
from fairtrial.records.task import Provenance, Task, TaskFacts

MINER_VERSION = 1


@dataclass(frozen=True)
class Miner:
    """`problems` gathers the reasons why tickets could not be read."""

    workshop: ChangeValidator
    tracker: Tracker | None = None
    problems: set[str] = field(default_factory=set)

    @property
    def basis(self) -> Provenance:
        settings = self.workshop.settings.model_dump(
            mode="json",
            exclude_defaults=True,
            exclude={"envelope", "regression_scope", "build_env"},
        )
        return Provenance(
            settings=digest(settings)[:12],
            tickets=digest(self.tracker.identity)[:12] if self.tracker else "",
        )

    def is_current(self, task: Task) -> bool:
        """A task that a person added or retired is theirs, and is left alone."""
        known, basis = task.facts.mined, self.basis
        is_theirs = not known.settings or task.facts.retired
        return bool(is_theirs) or (
            known.settings == basis.settings and basis.tickets in ("", known.tickets)
        )

    def mine(self, candidate: Candidate, earlier: Task | None = None) -> Task:
        """`earlier` is the same change as it was mined before, whose edits are kept."""
        change, workshop = candidate.change, self.workshop
        assert change.base
        base, changes = (
            workshop.checkout(change.base),
            workshop.repository.changes(candidate.changed),
        )
        hidden = {path: file for path, file in changes.items() if candidate.is_hidden(path)}
        fix = {path: file for path, file in changes.items() if path not in hidden}
        is_proven = earlier and earlier.facts.mined.settings == self.basis.settings
        if (
            earlier
            and not is_proven
            and earlier.facts.mined.grader not in ("", earlier.graded_hash[:12])
        ):
            raise Rejected(
                "edited", f"{earlier.id} was edited by hand; delete its folder to mine it afresh"
            )
        task = earlier if earlier and is_proven else self._validated(candidate, base, hidden, fix)
        task = self._described(task, candidate, base, hidden, fix)
        return _with_edits(task, earlier) if earlier else task

    def _validated(
        self, candidate: Candidate, base: Checkout, hidden: Changes, fix: Changes
    ) -> Task:
        commit, workshop = candidate.change.commit, self.workshop
        folder, cache = workshop.outline.path, workshop.builder.cache
        reference = ChangedTree(base.tree, {**fix, **hidden})
        files = test_files(candidate, language_of(workshop.outline), reference, folder)
        if not files and workshop.outline.runner != "command":
            raise Rejected("no_tests", "it changes test data that no test file seems to use")
        bench, found = workshop.validate(
            base,
            hidden,
            fix,
            commit.date,
            lambda bench: find_targets(bench, files, bench.canary(cache)),
        )
        name = re.sub(r"[^A-Za-z0-9._-]+", "-", folder.rpartition("/")[2]).strip("._-")
        facts = facts_of(
            bench,
            found,
            files,
            f"{name or workshop.repository.name}-{commit.id[:8]}",
            workshop.repository.name,
            commit.date,
        )
        task = Task(
            facts.replace(commit=commit.id),
            "",
            make_patch(base.tree, hidden),
            make_patch(base.tree, fix),
        )
        # What was just seen is the proof that a run would otherwise begin with.
        Grader(task, bench, cache, None).keep(
            ReferenceCheck(targets=facts.targets, seconds=found.seconds), found.warm
        )
        return task

    def _described(
        self, task: Task, candidate: Candidate, base: Checkout, hidden: Changes, fix: Changes
    ) -> Task:
        change, changelog, basis = candidate.change, changelog_entry(base.tree, fix), self.basis
        tickets: list[Ticket] = []
        try:
            said = "\n".join(
                [*(commit.message for commit in (change.commit, *change.inner)), changelog]
            )
            tickets += self.tracker.find(change.commit.id, said) if self.tracker else ()
        except Unavailable as problem:
            self.problems.add(str(problem))
            basis = basis.replace(tickets="")
        analysis = RequirementFinder(
            language_of(task.facts.environment), base.tree, {**fix, **hidden}
        )
        tests = {re.split(r"[\[/]", target.rpartition("::")[2])[0] for target in task.facts.targets}
        named = [test for test in tests if re.fullmatch(r"[Tt]est[A-Z_]\w+", test)]
        prompt, passages = write_prompt(change, tickets, changelog, analysis, named)
        category = guess_category(
            title_of(change), prompt, [label for t in tickets for label in t.labels]
        )
        grader = task.facts.mined.grader or task.graded_hash[:12]
        mined = basis.replace(prompt=digest(prompt)[:12], category=category, grader=grader)
        facts = task.facts.replace(
            title=title_of(change),
            category=category,
            needs=analysis.needs,
            passages=passages,
            mined=mined,
        )
        return dataclasses.replace(task, facts=facts, prompt=prompt)


def facts_of(
    bench: TaskTestRunner,
    found: Targets,
    files: Sequence[str],
    id: str,
    repository: str,
    date: datetime,
) -> TaskFacts:
    return TaskFacts(
        id=id,
        repository=repository,
        base=bench.base.commit,
        date=date,
        flags=environment_flags(bench, found.has_canary),
        test_files=tuple(bench.files_of(found.targets, bench.reference, files)),
        targets=tuple(found.targets),
        quarantined=tuple(found.quarantined),
        seconds=found.seconds,
        environment=bench.environment,
    )


def _with_edits(task: Task, earlier: Task) -> Task:
    old = earlier.facts
    facts = task.facts.replace(**old.model_dump(include={"id", "accepted", "held_out", "retired"}))
    if old.category != old.mined.category:
        facts = facts.replace(category=old.category)
    # A ticket that cannot be read today must not take yesterday's away.
    lost_its_ticket = old.mined.tickets and not facts.mined.tickets
    if earlier.prompt_kind not in ("edited", "model-written") and not lost_its_ticket:
        return dataclasses.replace(task, facts=facts)
    mined = facts.mined.replace(prompt=old.mined.prompt)
    return dataclasses.replace(
        task, facts=facts.replace(passages=old.passages, mined=mined), prompt=earlier.prompt
    )
