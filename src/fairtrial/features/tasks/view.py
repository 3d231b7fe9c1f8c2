"""What `tasks` and `tasks show` print, as blocks and as JSON."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fairtrial.features.mine.view import flag_summary, rejection_json, task_json, task_state
from fairtrial.files.json_access import Json
from fairtrial.files.trees import text_of
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import plural, shortened
from fairtrial.output.warnings import warning_blocks
from fairtrial.records.image_task import TEST_SCRIPT, ImageFacts
from fairtrial.records.task import Rejection, Task, TaskFacts
from fairtrial.selection.checks import failed_check_warnings, ids_at_fault
from fairtrial.selection.fairness import all_flags
from fairtrial.selection.size import lines_of, size_name
from fairtrial.store.failed_checks import FailedChecks

_WIDTH_BESIDE_STATE = 60
_MIN_TITLE_WIDTH = 20


def suite_json(
    tasks: Sequence[Task], rejections: Sequence[Rejection], checks: FailedChecks
) -> Json:
    """Return the document of `tasks --json`."""
    entries = [_checked_task_json(task, checks) for task in tasks]
    return {"tasks": entries, "rejected": list(map(rejection_json, rejections))}


def _checked_task_json(task: Task, checks: FailedChecks) -> Json:
    return task_json(task) | {"failed_controls": checks.failed_controls(task)}


def suite_blocks(
    tasks: list[Task], rejections: list[Rejection], checks: FailedChecks, show_rejected: bool
) -> list[Block]:
    """Return a table of the tasks, or of the rejected commits, and a summary of both."""
    table = [] if show_rejected else task_table(tasks, ids_at_fault(checks, tasks))
    if show_rejected and rejections:
        rows = [[each.commit[:8], shortened(each.title, 28), each.reason] for each in rejections]
        table.append(TableBlock(["commit", "title", "reason"], rows, "rll"))
    counts = f"{plural(len(tasks), 'task')}; {plural(len(rejections), 'commit')} rejected."
    advice = "fairtrial mine"
    if tasks:
        advice = f"`fairtrial tasks show {tasks[0].id}`, or `fairtrial check`"
    warnings = warning_blocks(failed_check_warnings(checks, tasks))
    return [*table, Paragraph(counts), *flag_summary(tasks), *warnings, next_step(advice)]


def task_table(tasks: Sequence[Task], at_fault: Collection[str] = ()) -> list[Block]:
    """Return a table of the tasks, if there are any. Those `at_fault` failed their check."""
    if not tasks:
        return []
    id_width = max(len(task.id) for task in tasks)
    category_width = max(len("category"), *(len(task.facts.category) for task in tasks))
    title_width = max(_WIDTH_BESIDE_STATE - id_width - category_width, _MIN_TITLE_WIDTH)
    rows = []
    for task in tasks:
        state = "at fault" if task.id in at_fault else task_state(task)
        rows.append([task.id, task.facts.category, state, shortened(task.facts.title, title_width)])
    return [TableBlock(["task", "category", "state", "title"], rows)]


def task_detail_json(task: Task, checks: FailedChecks) -> Json:
    """Return the document of `tasks show --json`."""
    fix = text_of(task.fix) if task.fix else None
    return _checked_task_json(task, checks) | {"tests": text_of(task.tests), "fix": fix}


def task_detail_blocks(task: Task, folder: Path, checks: FailedChecks) -> list[Block]:
    """Return everything about one task."""
    facts = task.facts
    sources = ", ".join(dict.fromkeys(passage.source for passage in facts.passages))
    lines = lines_of(task)
    runs_on = (facts.environment.toolchain, facts.environment.runtime, facts.environment.runner)
    rows = [
        *(_image_rows(facts.image) if facts.image else _commit_rows(facts)),
        ["date", f"{facts.date:%Y-%m-%d}"],
        ["category", facts.category],
        *([["size", f"{size_name(lines)} ({plural(lines, 'line')})"]] if lines is not None else []),
        *([f"{part} by", f"{author} (model-written)"] for part, author in task.authors.items()),
        *([f"amended {each.date:%Y-%m-%d}", each.reason] for each in facts.amendments),
        ["prompt", f"{task.prompt_kind} ({sources})" if sources else task.prompt_kind],
        *([["environment", " ".join(dict.fromkeys(filter(None, runs_on)))]] if facts.base else []),
        *([f"flag {flag.name}", flag.evidence] for flag in all_flags(task)),
    ]
    if state := task_state(task):
        rows.append(["state", f"{state}: {facts.retired}" if facts.retired else state])
    if controls := checks.failed_controls(task):
        rows.append(["failed controls", ", ".join(controls)])
    blocks: list[Block] = [Heading(task.id), TableBlock(["", ""], rows)]
    blocks += [Heading("Prompt"), Verbatim(task.prompt)]
    for title, tests in (("Targets", facts.targets), ("Quarantined as flaky", facts.flaky_tests)):
        if tests:
            blocks += [Heading(title), Verbatim("\n".join(tests))]
    patches = {"Check": task.check, "Hidden tests": task.tests, "Reference fix": task.fix}
    for title, patch in patches.items():
        if patch:
            blocks += [Heading(title), Verbatim(text_of(patch), is_diff=True)]
    blocks.append(Paragraph(f"Its files, which you can edit: {folder}", "quiet"))
    return [*blocks, next_step("edit its prompt.md if it is unfair, then `fairtrial check`")]


def _commit_rows(facts: TaskFacts) -> list[list[str]]:
    return [["commit", facts.commit or "none"], ["base", facts.base]]


def _image_rows(image: ImageFacts) -> list[list[str]]:
    container, network = image.container, image.verifier.network
    limits = container.limits.model_dump(mode="json", exclude_none=True)
    hosts = network if isinstance(network, str) else ", ".join(network)
    place = "a fresh container" if image.separate else "the agent's container"
    return [
        ["image", container.image or f"built from {container.context}/Dockerfile"],
        *([name, str(value)] for name, value in limits.items()),
        ["verifier", f"{TEST_SCRIPT}, in {place}"],
        ["verifier's network", "none" if network == "gateway" else hosts],
    ]
