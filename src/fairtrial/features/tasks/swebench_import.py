"""Add SWE-bench instances to the suite, and flag those whose targets differ here."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.mine.detect import require_history
from fairtrial.features.tasks.add import AddedTasks, RejectedDraft, validate_and_add
from fairtrial.features.tasks.drafts import Draft, DraftFacts
from fairtrial.features.tasks.swebench import Instance, read_instances
from fairtrial.git import Repository, git
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, name_of, short_name_of
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.base import digest
from fairtrial.records.task import Flag, Passage, Task

_NO_BASE = "this clone lacks the base commit\nFix: Run `git fetch --all --tags`."
_ID_TAKEN = "the suite has another task with this id; delete its folder to replace it"
_DJANGO_TEST = re.compile(r"(?P<method>\w+) \((?P<test_class>[\w.]+?)(\.(?P=method))?\)")


def add_instances(
    project: Project, file: Path, path: Path | None, sandbox: str | None, progress: Progress
) -> AddedTasks:
    """Add the instances whose base commit is in this clone, whatever the clone is called."""
    instances = read_instances(file)
    require_history(project.repository)
    added = AddedTasks()
    new = _select_new(project, instances, file, added)
    drafts = [_draft_from_instance(instance) for instance in new.values()]
    outcomes = validate_and_add(
        project, drafts, path, sandbox, progress, lambda task: _annotate(task, new[task.id])
    )
    for draft, outcome in sorted(outcomes, key=lambda pair: pair[0].id or ""):
        is_bad_patch = isinstance(outcome, RejectedDraft) and outcome.kind == "bad_patch"
        if isinstance(outcome, Task):
            added.tasks.append(outcome)
        elif is_bad_patch and b"\r\n@@" in draft.tests:
            added.problems[draft.id or ""] = "its patches have CRLF line ends, and do not apply"
        else:
            added.problems[draft.id or ""] = str(outcome)
    return added


def _select_new(
    project: Project, instances: Sequence[Instance], file: Path, added: AddedTasks
) -> dict[str, Instance]:
    """Return the instances to validate, by id, and record in `added` why the rest are not."""
    repository = project.repository
    existing = {task.id: task.facts for task in project.suite.tasks()}
    has_base = _ids_with_base(repository, instances)
    local_repos = {instance.repo.lower() for instance in instances if instance.id in has_base}

    def is_local(instance: Instance) -> bool:
        repo = instance.repo.lower()
        has_our_name = repo.rpartition("/")[2] == repository.name.lower()
        return not repo or repo in local_repos or has_our_name

    if not any(map(is_local, instances)):
        repos = format_list(dict.fromkeys(instance.repo for instance in instances), 12)
        count = plural(len(instances), "instance")
        cause = f"holds {count} of {repos}, and none of {repository.name}"
        raise FairtrialError(cause, "Run this inside a clone of one of those.", file)
    new = {}
    for instance in instances:
        facts = existing.get(instance.id)
        if not is_local(instance):
            added.problems[instance.id] = "from another repository"
        elif instance.id not in has_base:
            added.problems[instance.id] = _NO_BASE
        elif not instance.prompt or not instance.tests:
            added.problems[instance.id] = "its problem_statement or its test_patch is empty"
        elif facts is None:
            new[instance.id] = instance
        elif facts.base.startswith(instance.base) and facts.mined.instance in ("", instance.hash):
            added.existing_ids.append(instance.id)
        else:
            added.problems[instance.id] = _ID_TAKEN
    return new


def _ids_with_base(repository: Repository, instances: Sequence[Instance]) -> set[str]:
    bases = "".join(f"{instance.base}\n" for instance in instances).encode()
    command = ("cat-file", "--batch-check=%(objecttype)")
    # A partial clone would ask its remote for every other repository's commit.
    kinds = git(repository.root, *command, stdin=bases, variables={"GIT_NO_LAZY_FETCH": "1"})
    pairs = zip(instances, kinds.splitlines(), strict=True)
    return {instance.id for instance, kind in pairs if kind == b"commit"}


def _draft_from_instance(instance: Instance) -> Draft:
    facts = DraftFacts(base=instance.base, targets=instance.fail_to_pass)
    return Draft(instance.id, facts, instance.prompt, instance.tests, instance.fix or None)


def is_same_test(published: str, test_id: str) -> bool:
    """Return whether a published name, in its runner's console form, means one of our tests."""
    name = name_of(test_id)
    if django := _DJANGO_TEST.fullmatch(published):
        module = group_of(test_id).removesuffix(".py").replace("/", ".")
        dotted = f".{module}.{name.replace(SEPARATOR, '.')}"
        return dotted.endswith(f".{django['test_class']}.{django['method']}")
    # SWE-bench's parser for pytest ends a name at its first space.
    truncated = test_id.partition(" ")[0] if "[" in published else test_id
    return published in (test_id, truncated, name, short_name_of(name), name.replace(" > ", " "))


def _annotate(task: Task, instance: Instance) -> Task:
    """Return the task with the instance's date, its origin, and flags where the targets differ."""
    facts = task.facts.replace(
        date=instance.date or task.facts.date,
        flags=(*task.facts.flags, *_target_flags(task.facts.targets, instance.fail_to_pass)),
        passages=(Passage(source="issue", reference=instance.id),),
        mined=task.facts.mined.replace(prompt=digest(task.prompt)[:12], instance=instance.hash),
    )
    return dataclasses.replace(task, facts=facts)


def _target_flags(targets: Sequence[str], published: Sequence[str]) -> list[Flag]:
    # Exact matches are set aside first, because the loose comparison tries every pair.
    exact = set(targets) & set(published)
    unseen = [name for name in published if name not in exact]
    unseen = [name for name in unseen if not any(is_same_test(name, test) for test in targets)]
    extra = [test for test in targets if test not in exact]
    extra = [test for test in extra if not any(is_same_test(name, test) for name in published)]
    flags = []
    if unseen:
        evidence = (
            f"{len(unseen)} of its {len(published)} FAIL_TO_PASS tests did not go from failing to "
            f"passing here as targets must, and are not required: {format_list(unseen)}"
        )
        flags.append(Flag(name="targets_unseen", evidence=evidence))
    if extra:
        evidence = (
            f"{len(extra)} of its {len(targets)} targets are not in FAIL_TO_PASS, "
            f"and are required here: {format_list(extra)}"
        )
        flags.append(Flag(name="targets_added", evidence=evidence))
    return flags
