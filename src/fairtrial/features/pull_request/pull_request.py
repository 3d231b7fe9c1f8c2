"""Test the change that a pull request makes to the agents' set-up, and say so there."""

from collections.abc import Callable
from dataclasses import replace

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.decision import Decision
from fairtrial.features.gate.gate import gate
from fairtrial.features.pull_request.ci_job import PullRequest
from fairtrial.features.pull_request.comment import Comment, result_blocks
from fairtrial.features.results.source import Source
from fairtrial.features.run.run import RunOptions, run
from fairtrial.features.run.variants import NothingToTest
from fairtrial.output.blocks import Paragraph
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.running.preview import RunPreview


def judge_pull_request(
    project: Project,
    request: PullRequest,
    options: RunOptions,
    progress: Progress,
    preview: Callable[[RunPreview], None],
) -> tuple[Decision, Source] | None:
    """Run, decide and comment. Return None if the pull request leaves the set-up as it is."""
    assert options.cap_usd is not None
    if request.is_from_fork:
        cause = "this pull request comes from a fork, whose code must get no key or hidden test"
        raise FairtrialError(
            cause, "Read it, push it to a branch of this repository, and test that."
        )
    comment = Comment(request, project.cache)
    commit, cap_usd = request.head, options.cap_usd
    try:
        options = replace(options, against=_base_of(project, request), new=True)
        outcome = run(project, options, progress, preview)
        if outcome.failure:
            raise outcome.failure
        decision, source = gate(project, progress=progress, confirm=preview)
    except NothingToTest:
        if comment.exists:
            comment.write([Paragraph("This pull request no longer changes the agents' set-up.")])
        return None
    except FairtrialError:
        # An earlier result must not be taken for this commit's. The cause stays in the log.
        comment.write(
            [Paragraph(f"fairtrial could not test {commit[:8]}. The job's log says why.")]
        )
        raise
    parts = [each.manifest.totals for each in outcome.run.with_confirmations()]
    totals = parts[0].replace(cost_complete=all(part.cost_complete for part in parts))
    if totals.cost_usd:
        totals = totals.replace(cost_usd=sum(part.cost_usd or 0 for part in parts))
    comment.write(result_blocks(decision, totals, commit, cap_usd))
    return decision, source


def _base_of(project: Project, request: PullRequest) -> str:
    """Return the last commit that the checkout has in common with the pull request's target."""
    repository = project.repository
    # A job may check out the host's own merge, whose first parent can be later than the base.
    if repository.resolve("HEAD^2") == request.head:
        return repository.text("rev-parse", "HEAD^1")
    if base := repository.text_or_none("merge-base", "--end-of-options", request.base, "HEAD"):
        return base
    cause = f"the pull request's base, {request.base[:8]}, is not in this checkout"
    raise FairtrialError(cause, "Fetch the whole history: `fetch-depth: 0`, or `GIT_DEPTH: 0`.")
