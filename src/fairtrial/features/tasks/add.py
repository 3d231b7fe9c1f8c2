"""Tasks that people bring: from a commit, from a prompt and a check, or drafted many at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.detect import (
    environment_template,
    project_folder,
    require_history,
    ticket_tracker,
)
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.features.tasks.authoring import author
from fairtrial.features.tasks.drafts import FACTS, Draft, read_draft, write_draft
from fairtrial.features.tasks.incidents import drafts_from
from fairtrial.features.tasks.swebench import (
    Instance,
    as_published,
    draft_from_instance,
    read_instances,
)
from fairtrial.files.ownership import remove_tree
from fairtrial.git import Repository, git
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.task import Task, is_name
from fairtrial.running.local_context import open_builder
from fairtrial.sandbox.parallel import for_each


@dataclass
class AddedTasks:
    """`drafts` says, by folder, what each still needs. `left_out` gives ids by reason."""

    tasks: list[Task] = field(default_factory=list)
    drafts: dict[str, str] = field(default_factory=dict)
    known: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)


def example(name: str) -> Draft:
    folder = Path(str(resources.files("fairtrial.features.tasks") / "examples"))
    if name not in (known := sorted(path.name for path in folder.iterdir())):
        raise FairtrialError(f"no example is called '{name}'", did_you_mean(name, known))
    return read_draft(folder / name)


def saved_draft(project: Project, name: str) -> Draft | None:
    folders = (project.suite.root / "drafts" / name, project.folder / name)
    return next((read_draft(folder) for folder in folders if (folder / FACTS).is_file()), None)


def add(
    project: Project, draft: Draft, path: Path | None = None, sandbox: str | None = None
) -> Task:
    if draft.id and not is_name(draft.id):
        raise FairtrialError(
            f"'{draft.id}' cannot be a task's id", "Use letters, digits and dashes."
        )
    ((_, result),) = _validate(project, [draft], path, sandbox, Progress())
    if isinstance(result, FairtrialError):
        raise result
    return result


def add_from(
    project: Project,
    files: Sequence[Path],
    path: Path | None,
    sandbox: str | None,
    progress: Progress,
) -> AddedTasks:
    """Every row becomes a draft, and those that are complete and valid become tasks."""
    added, home, fresh = AddedTasks(), project.suite.root / "drafts", dict[str, Draft]()
    for file in files:
        if not (found := list(drafts_from(file, project.repository))):
            raise FairtrialError(
                "holds no incident or transcript", "Name a CSV file, or saved transcripts.", file
            )
        for draft in found:
            if fresh.setdefault(draft.id or "", draft) is not draft:
                raise FairtrialError(
                    f"two incidents would be called {draft.id} ({draft.facts.origin})",
                    "Give each its own id.",
                    file,
                )
    project.make_state()
    ready = []
    for name, draft in fresh.items():
        if project.suite.folder(name).exists():
            added.known.append(name)
            continue
        if not (home / name).exists():
            write_draft(draft, home / name)
        # What a person has written into the folder since counts, not the row.
        if (saved := read_draft(home / name)).needs:
            added.drafts[name] = f"needs {' and '.join(saved.needs)}"
        else:
            ready.append(saved)
    for draft, result in _validate(project, ready, path, sandbox, progress) if ready else ():
        if isinstance(result, Task):
            added.tasks.append(result)
        else:
            added.drafts[draft.id or ""] = result.cause
    return added


def add_instances(
    project: Project, file: Path, path: Path | None, sandbox: str | None, progress: Progress
) -> AddedTasks:
    """The SWE-bench instances whose base commit this clone has, whatever it is called."""
    instances, repository = read_instances(file), project.repository
    require_history(repository)
    added, ready = AddedTasks(), dict[str, Instance]()
    known = {task.id: task.facts for task in project.suite.tasks()}
    ours, reasons = _with_base(repository, instances), {}
    names = {instance.repo.lower() for instance in instances if instance.id in ours}
    for instance in instances:
        repo = instance.repo.lower()
        if instance.id not in ours:
            is_ours = repo in {*names, ""} or repo.rpartition("/")[2] == repository.name.lower()
            reasons[instance.id] = _NO_BASE if is_ours else _FOREIGN
        elif not instance.prompt or not instance.tests:
            reasons[instance.id] = "its problem_statement or its test_patch is empty"
        elif instance.id not in known:
            ready[instance.id] = instance
        elif (same := known[instance.id]).base.startswith(
            instance.base
        ) and same.mined.instance in ("", instance.hash):
            added.known.append(instance.id)
        else:
            reasons[instance.id] = (
                "the suite has another task with this id; delete its folder to replace it"
            )
    if {*reasons.values()} == {_FOREIGN} and not ours:
        repos = format_list(dict.fromkeys(instance.repo for instance in instances), 12)
        raise FairtrialError(
            f"holds {plural(len(instances), 'instance')} of {repos}, and none of {repository.name}",
            "Run this inside a clone of one of those.",
            file,
        )

    def finish(task: Task) -> Task:
        return as_published(task, ready[task.id])

    drafts = [draft_from_instance(instance) for instance in ready.values()]
    results = _validate(project, drafts, path, sandbox, progress, finish) if drafts else []
    for draft, result in sorted(results, key=lambda pair: pair[0].id or ""):
        if isinstance(result, Task):
            added.tasks.append(result)
        else:
            has_crlf = b"\r\n@@" in (draft.tests or b"") and "apply" in result.cause
            reasons[draft.id or ""] = (
                "its patches have CRLF line ends, and do not apply" if has_crlf else str(result)
            )
    for name, reason in reasons.items():
        added.left_out.setdefault(reason, []).append(name)
    return added


def _with_base(repository: Repository, instances: Sequence[Instance]) -> set[str]:
    asked = "".join(f"{instance.base}\n" for instance in instances).encode()
    options = ("cat-file", "--batch-check=%(objecttype)")
    # A partial clone would ask its remote for every other repository's commit.
    kinds = git(repository.root, *options, stdin=asked, variables={"GIT_NO_LAZY_FETCH": "1"})
    pairs = zip(instances, kinds.splitlines(), strict=True)
    return {instance.id for instance, kind in pairs if kind == b"commit"}


def _validate(
    project: Project,
    drafts: Sequence[Draft],
    path: Path | None,
    sandbox: str | None,
    progress: Progress,
    finish: Callable[[Task], Task] = lambda task: task,
) -> list[tuple[Draft, Task | FairtrialError]]:
    repository, config, suite = project.repository, project.config, project.suite
    require_history(repository)
    folder, results = project_folder(repository, project.folder, path), []
    tracker = ticket_tracker(repository, config, project.cache)
    with project.exclusively("mine"), open_builder(project, sandbox, progress) as builder:
        project.remember(repository)

        def work(draft: Draft) -> Task | FairtrialError:
            try:
                outline = environment_template(
                    repository, config, folder, is_script=bool(draft.check)
                )
                workshop = ChangeValidator(
                    repository,
                    builder,
                    outline.replace(files=draft.facts.files),
                    config.settings.tests,
                )
                return finish(author(Miner(workshop, tracker), draft))
            except Rejected as rejected:
                return FairtrialError(
                    f"it is no task: {rejected.reason}", rejected.fix or _ADVICE.get(rejected.kind)
                )
            except FairtrialError as error:
                return error

        def done(draft: Draft, result: Task | FairtrialError) -> None:
            if isinstance(result, Task):
                twins = (
                    t.id
                    for t in suite.tasks()
                    if t.id == result.id
                    or (t.graded_hash == result.graded_hash and not t.facts.retired)
                )
                if twin := next(twins, None):
                    result = FairtrialError(
                        f"the suite has it already, as {twin}", f"Edit it in {suite.folder(twin)}."
                    )
                else:
                    suite.add(result)
                    remove_tree(suite.root / "drafts" / result.id)
            results.append((draft, result))
            progress.step()

        progress.stage("Validating drafts", len(drafts))
        for_each(builder.sandbox, None, drafts, work, done)
    return results


_FOREIGN = "from another repository"
_NO_BASE = "this clone lacks the base commit\nFix: Run `git fetch --all --tags`."
_ADVICE = {
    "incomplete": "Give a commit; or `--base`, `--prompt`, and `--tests` or `--check`.",
    "no_tests": "Give it `--tests` or `--check`, and a `--prompt`.",
    "already_passes": "A check must fail on the base, or doing nothing would solve the task.",
}
