"""The view of one trial: why it failed, and then all that was kept of it."""

from collections.abc import Iterator

from fairtrial.features.results.causes import meaning_of
from fairtrial.features.results.source import Trial, TrialArtifacts
from fairtrial.grading.core.report import abridged
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim
from fairtrial.output.format import (
    UNKNOWN,
    cost_so_far,
    duration,
    format_count,
    plural,
    shortened,
)
from fairtrial.records.attempt import Attempt
from fairtrial.records.notes import Labels
from fairtrial.records.transcript import Transcript
from fairtrial.units import MIB

MAX_LINES = 12
MAX_LINE_LENGTH = 300
MAX_OUTPUT_LINES = 30
_MAX_ERRORS_FIRST = 3
MAX_LOG_LENGTH = 2000
_CHECKS = {
    "complete": "fully checked",
    "partial": "partly checked",
    "skipped": "not checked",
    None: "not known to have been checked",
}
_CHECK_REASONS = {
    "same_as_reference": "the patch is the reference fix",
    "empty_scope": "`tests.regression_scope` is empty",
    "check_script": "a script grades this task",
    "own_verifier": "the task's own verifier decides",
    "test_writing": "only the patch's tests are graded",
    "narrowed": "the suite is slow, so only the tests nearest to the patch were run",
    "reference_cut_short": "the tests did not get to their end with the reference fix",
    "confirmation_cut_short": "a run that was to confirm a failing test was cut short",
}
Facts = Iterator[list[str]]  # Rows of a name and a value.
_DURING = {"model": " while waiting for the model", "tool": " while running a tool", None: ""}


def outcome_of(trial: Trial) -> str:
    """Return a trial's grade or, if its source has none, whether it was resolved."""
    return trial.grade or ("resolved" if trial.resolved else "unresolved")


def detail_blocks(trial: Trial, artifacts: TrialArtifacts, full: bool = False) -> list[Block]:
    """Return a heading, then all that was kept of a trial. Unless `full`, long text is cut."""
    patch = artifacts.patch
    if attempt := artifacts.attempt:
        labels = trial.labels or Labels()
        facts = [*_attempt_facts(attempt), *_later_facts(attempt, artifacts, labels)]
        patch = patch or ("(no change)" if attempt.grading else "(none was captured)")
        if not attempt.has_patch:
            patch = "(none: this task is graded on the final state of its container)"
    else:
        facts = list(_imported_facts(trial, artifacts))
    steps = "\n".join(_step_lines(artifacts.transcript, full))
    output = artifacts.log.strip()
    if not full:
        is_needed = not steps or trial.stop == "crashed"
        output = "\n".join(_ends_of(output.splitlines(), MAX_OUTPUT_LINES)) if is_needed else ""
    sections = {
        "Prompt": Verbatim(artifacts.prompt),
        "Patch": Verbatim(patch, is_diff=True),
        "Tests": Verbatim("\n".join(_test_lines(artifacts, full))),
        "Steps": Verbatim(steps),
        "The agent's output": Verbatim(output),
    }
    heading = Heading(f"{trial.arm} on {trial.task}, trial {trial.trial}")
    blocks: list[Block] = [heading, *_cause_blocks(trial, artifacts), TableBlock(["", ""], facts)]
    for title, section in sections.items():
        if section.text:
            blocks += [Heading(title), section]
    return blocks


def _cause_blocks(trial: Trial, artifacts: TrialArtifacts) -> Iterator[Block]:
    """Yield why a trial failed, with the errors that show it."""
    attempt = artifacts.attempt
    if trial.resolved or trial.cause == UNKNOWN:
        return
    grading = attempt.grading if attempt else None
    is_by_verifier = grading and grading.reward is not None and trial.cause == trial.grade
    meaning = grading.detail if grading and is_by_verifier else meaning_of(trial.cause)
    yield Paragraph(f"Why it failed: {meaning} ({trial.cause}).", "strong")
    errors = list(grading.messages.items())[:_MAX_ERRORS_FIRST] if grading else []
    texts = [f"{test}\n{indented(text, full=True)}".strip("\n") for test, text in errors]
    if not texts and grading and grading.log:
        texts = _ends_of(grading.log.strip().splitlines(), MAX_LINES)
    if trial.stop == "crashed" and attempt and attempt.ending:
        texts.insert(0, attempt.ending.detail)
    if texts:
        yield Verbatim("\n".join(texts))


def _imported_facts(trial: Trial, artifacts: TrialArtifacts) -> Facts:
    detail = abridged(artifacts.detail, MAX_LOG_LENGTH)
    yield ["grade", outcome_of(trial)]
    yield ["stop", ": ".join(filter(None, [trial.stop or UNKNOWN, detail]))]
    yield ["time", duration(trial.seconds)]
    yield ["tokens", f"{format_count(trial.tokens_in)} in, {format_count(trial.tokens_out)} out"]
    yield ["cost", cost_so_far(trial.cost_usd, not trial.is_part_priced)]
    yield from (["flag", flag] for flag in trial.flags)


def _attempt_facts(attempt: Attempt) -> Facts:
    grading, metering, usage = attempt.grading, attempt.metering, attempt.metering.usage
    yield ["grade", f"{grading.grade}: {grading.detail}" if grading else "not graded"]
    if grading and grading.grade in ("resolved", "regression"):
        reason = _CHECK_REASONS.get(grading.regression_check_reason or "")
        yield ["regressions", ": ".join(filter(None, [_CHECKS[grading.regression_check], reason]))]
    yield from _quality_facts(attempt)
    if use := attempt.setup_use:
        if files := [path for path in use.sent if not path.startswith("mcp:")]:
            yield ["reached the model", ", ".join(files)]
        calls = [f"{name} ×{n}" for name, n in (use.skills | use.mcp_tools).items() if n]
        if calls:
            yield ["skills and MCP tools", ", ".join(calls)]
    yield ["stop", _why_it_stopped(attempt)]
    time = duration(attempt.seconds)
    if metering.model_seconds:
        time += f", {duration(metering.model_seconds)} of it waiting for the model"
    yield ["time", time]
    if usage.requests or usage.tokens:
        tokens = (
            f"{format_count(usage.input)} in, {format_count(usage.cache_read)} cache read, "
            f"{format_count(usage.cache_write)} cache write, {format_count(usage.output)} out"
        )
        origin = " (self-reported)" if metering.self_reported else ""
        yield ["usage", f"{plural(usage.requests, 'turn')}; tokens: {tokens}{origin}"]
        yield ["cost", cost_so_far(metering.cost_usd, metering.cost_complete)]
    if peak := attempt.resources.peak_memory:
        cpu_time = duration(attempt.resources.cpu_seconds)
        yield ["machine", f"{peak / MIB:.0f} MiB at peak, {cpu_time} of CPU"]
    for event in attempt.events:
        yield ["event", f"{event.kind} ×{event.count} {event.detail}".strip()]


def _quality_facts(attempt: Attempt) -> Facts:
    """Yield what a reviewer would object to."""
    if attempt.claims_success and attempt.grade != "resolved":
        yield ["claim", "its last message says that it succeeded"]
    if quality := attempt.quality:
        if quality.failed_checks:
            yield ["failed checks", "; ".join(quality.failed_checks)]
        if quality.stray_files:
            yield ["stray files", ", ".join(quality.stray_files)]
        if quality.has_own_tests is False:
            yield ["own tests", "the patch adds no test that would fail without it"]


def _later_facts(attempt: Attempt, artifacts: TrialArtifacts, labels: Labels) -> Facts:
    """Yield what audits, regrades, reviews and other attempts add."""
    for flag in attempt.all_flags:
        yield ["flag", f"{flag.name}: {flag.evidence}"]
        if ruling := labels.rulings.get(flag.name):
            yield ["upheld" if ruling.upheld else "dismissed", ruling.reason]
    for grading in artifacts.gradings:
        yield ["before a regrade", f"{grading.grade}: {grading.detail}"]
    if review := labels.review:
        verdict = "accepted" if review.accepted else "rejected"
        yield ["review", f"{verdict} in {duration(review.seconds)}. {review.text}"]
    if labels.cause:
        yield ["cause", labels.cause]
    for name, judgement in labels.judgements.items():
        yield [name, f"{judgement.opinion} (model-labelled): {judgement.reason}"]
    for other in artifacts.discarded_attempts:
        yield [f"attempt {other.number}", f"not counted; {_why_it_stopped(other)}"]


def _why_it_stopped(attempt: Attempt) -> str:
    ending = attempt.ending
    if not ending:
        return "interrupted"
    return f"{ending.stop}: {ending.detail or meaning_of(ending.stop)}{_DURING[ending.during]}"


def _test_lines(artifacts: TrialArtifacts, full: bool) -> Iterator[str]:
    grading = artifacts.attempt.grading if artifacts.attempt else None
    results = grading.targets if grading else artifacts.tests or {}
    yield from (f"{status:8}{test}" for test, status in results.items())
    if not grading:
        return
    yield from (f"broken  {test}" for test in grading.regressions)
    later_errors = list(grading.messages.items())[_MAX_ERRORS_FIRST:]
    yield from (f"\n{test}\n{indented(text, full)}" for test, text in later_errors)
    if grading.log and (full or not grading.messages):
        if canaries := ", ".join(grading.canaries):
            yield f"\nfairtrial added these canary tests, which must fail: {canaries}"
        elif results and grading.regression_check is None and grading.grade != "regression":
            # The first release did not record their names.
            yield "\nThis may show canary tests, which fairtrial adds and which must fail."
        log = grading.log if full else abridged(grading.log, MAX_LOG_LENGTH)
        yield "\n" + indented(log, full=True)


def _step_lines(transcript: Transcript | None, full: bool) -> Iterator[str]:
    turn = 0
    for step in transcript.steps if transcript else ():
        if step.source == "agent":
            turn += 1
            yield f"{turn}. " + indented(step.message or "(no text)", full).lstrip()
            if full and step.reasoning:
                yield indented(f"(thinking) {step.reasoning}", full)
            for call in step.calls:
                yield indented(f"> {call.summary}", full)
                result = "(no result)" if call.result is None else call.result
                yield indented(result, full, depth=5)
        elif full or (turn and step.source == "user"):
            yield indented(f"({step.source}) {step.message}", full)


def indented(text: str, full: bool, depth: int = 3) -> str:
    """Return a text moved to the right. Unless `full`, a long one is cut, and says so."""
    lines = text.strip("\n").splitlines()
    if not full:
        lines = [shortened(line, MAX_LINE_LENGTH) for line in _ends_of(lines, MAX_LINES)]
    return "\n".join(" " * depth + line for line in lines)


def _ends_of(lines: list[str], most: int) -> list[str]:
    """Return the first and the last of many lines, since an error is usually at the end."""
    hidden = len(lines) - most
    if hidden < 2:
        return lines
    head = most // 3
    return [*lines[:head], f"… {hidden:,} more lines; `--full` shows them", *lines[head - most :]]
