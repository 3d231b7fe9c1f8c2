"""Look up trials, and show them as blocks and as JSON: the list, and one trial in full."""

import itertools
import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import artifacts_of, trial_of
from fairtrial.features.results.source import Source, Trial, TrialArtifacts
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import (
    UNKNOWN,
    cost_so_far,
    dollars,
    duration,
    format_count,
    plural,
    shortened,
)
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt, TrialKey
from fairtrial.records.notes import Labels
from fairtrial.records.transcript import Transcript
from fairtrial.store.atif import write_atif
from fairtrial.store.runs import Run, TrialHistory
from fairtrial.units import MIB

_MAX_TRIAL_DIGITS = 3  # A longer number is a part of a commit's hash.


@dataclass
class FoundTrial(HasWarnings):
    """A trial, what it left behind, and its folder if a run holds it."""

    trial: Trial
    artifacts: TrialArtifacts
    folder: Path | None
    warnings: Sequence[CodedWarning]


def find_trial(project: Project, sources: Sequence[str], words: Sequence[str]) -> FoundTrial:
    """Return the trial that the words name."""
    run = only_run(project, sources)
    if not run:
        trial = _find_in_source(load_source(project, sources), words)
        artifacts = trial.read_artifacts() if trial.read_artifacts else TrialArtifacts()
        return FoundTrial(trial, artifacts, None, list(_warnings(trial, None)))
    history = find_in_run(run, words)
    artifacts = artifacts_of(run, history.key)
    assert artifacts.attempt
    trial = trial_of(artifacts.attempt, len(history.attempts), history.labels)
    warnings = list(_warnings(trial, run.manifest.suite.left_out.get(trial.task)))
    return FoundTrial(trial, artifacts, run.folder(artifacts.attempt), warnings)


def _warnings(trial: Trial, why_set_aside: str | None) -> Iterator[CodedWarning]:
    if why_set_aside:
        text = f"This trial does not count. Its task was set aside for every arm: {why_set_aside}."
        yield CodedWarning(WarningCode.TASKS_LEFT_OUT, text)
    elif trial.may_hide_regression:
        text = "This pass may hide a regression, as the tests were cut short."
        advice = "`fairtrial regrade` tries again; raise `tests.envelope` if they need more."
        yield CodedWarning(WarningCode.REGRESSIONS_UNCHECKED, f"{text} {advice}")


def find_in_run(run: Run, words: Sequence[str], first: Sequence[TrialKey] = ()) -> TrialHistory:
    """Match an arm, a task and a number, in any order. A part of a task's id is enough.

    Where several trials match, one of those in `first` is taken.
    """
    manifest = run.manifest
    parts = []
    for word in words:
        parts += [word] if word in manifest.arms else word.split("/")
    arm = task = number = None
    for part in parts:
        tasks = [
            name
            for name, entry in manifest.suite.tasks.items()
            if part in name or (entry.commit or "").startswith(part)
        ]
        if part in manifest.arms and arm is None:
            arm = part
        elif part in tasks:
            task = part
        elif part.isdigit() and len(part) <= _MAX_TRIAL_DIGITS:
            number = int(part)
        elif len(tasks) == 1:
            task = tasks[0]
        else:
            problem = "several tasks" if tasks else "no arm or task"
            fix = did_you_mean(part, tasks or [*manifest.arms, *manifest.suite.tasks])
            raise FairtrialError(f"'{part}' names {problem} of run {manifest.id}", fix)
    preferred = (history for key in first for history in run.histories(key, with_left_out=True))
    for history in itertools.chain(preferred, run.histories(with_left_out=True)):
        fields = zip((arm, task, number), history.key, strict=True)
        if all(requested in (None, actual) for requested, actual in fields):
            return history
    raise FairtrialError(f"run {manifest.id} has no such trial", "`fairtrial trials` lists them.")


def _find_in_source(source: Source, words: Sequence[str]) -> Trial:
    """Match an arm, a task and a number, in that order."""
    trials = [*source.trials, *source.ungraded]
    for field, word in zip(("arm", "task", "trial"), words, strict=False):
        choices = dict.fromkeys(str(getattr(trial, field)) for trial in trials)
        if word not in choices:
            cause = f"{source.name} has no such {field}: {word}"
            raise FairtrialError(cause, did_you_mean(word, choices))
        trials = [trial for trial in trials if str(getattr(trial, field)) == word]
    return trials[0]


MAX_LINES = 12
MAX_LINE_LENGTH = 300
MAX_OUTPUT_LINES = 30
MAX_LOG_LENGTH = 2000
_STOPS = {
    "finished": "the agent ended by itself",
    "timeout": "it ran out of time",
    "process_limit": "it ran too many processes",
    "output_limit": "it printed too much",
    "out_of_memory": "it ran out of memory",
    "out_of_disk": "it filled its disk",
}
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


def trial_json(trial: Trial) -> dict[str, object]:
    """Return a trial's entry in `trials --json`."""
    keys = ("arm", "task", "trial", "attempts", "stop", "grade", "flags", "seconds", "cost_usd")
    metering = trial.metering
    return {key: getattr(trial, key) for key in keys} | {
        "resolved": trial.resolved,
        "usage": metering.usage.model_dump() if metering else None,
        "cost_complete": metering.cost_complete if metering else trial.cost_usd is not None,
        "self_reported": metering.self_reported if metering else None,
        "model_seconds": metering.model_seconds if metering else None,
        "timeout_during": trial.during,
        "resources": trial.resources,
        "worker": trial.worker,
        "regression_check": trial.regression_check,
        "regression_check_reason": trial.regression_check_reason,
    }


def detail_json(found: FoundTrial) -> dict[str, object]:
    """Return all that was kept of a trial. The transcript is in ATIF, wherever it came from."""
    trial, artifacts = found.trial, found.artifacts
    attempt = artifacts.attempt
    transcript = None
    if artifacts.transcript:
        session = f"{trial.arm}/{trial.task}/{trial.trial}"
        transcript = json.loads(write_atif(artifacts.transcript, session))
    return {
        **(attempt.model_dump(mode="json") if attempt else {}),
        **trial_json(trial),
        "flags": attempt.all_flags if attempt else trial.flags,
        "prompt": artifacts.prompt,
        "patch": artifacts.patch,
        "tests": attempt.grading.targets if attempt and attempt.grading else artifacts.tests,
        "transcript": transcript,
        "labels": trial.labels or Labels(),
        "earlier_gradings": artifacts.gradings,
        "warnings": found.warning_texts,
        "warning_codes": found.warning_codes,
    }


def outcome_of(trial: Trial) -> str:
    """Return a trial's grade or, if its source has none, whether it was resolved."""
    return trial.grade or ("resolved" if trial.resolved else "unresolved")


def list_blocks(trials: Sequence[Trial], sources: Sequence[str]) -> list[Block]:
    """Return a table of trials, and the command that shows the first unresolved one."""
    has_costs = any(
        trial.cost_usd or (trial.metering and trial.cost_usd is None) for trial in trials
    )
    rows = [["arm", "task", "#", "stop", "grade", "time", "cost"]]
    for trial in trials:
        grade = outcome_of(trial) + ("*" if trial.flags else "")
        if trial.may_hide_regression:
            grade += "?"
        outcome = [trial.stop or UNKNOWN, grade, duration(trial.seconds), dollars(trial.cost_usd)]
        rows.append([trial.arm, trial.task, str(trial.trial), *outcome])
    headers, *rows = rows if has_costs else [row[:-1] for row in rows]
    blocks: list[Block] = [TableBlock(headers, rows, "llrllrr")]
    if any(trial.flags for trial in trials):
        blocks.append(Paragraph("* flagged", "quiet"))
    if any(trial.may_hide_regression for trial in trials):
        blocks.append(Paragraph("? not fully checked for regressions", "quiet"))
    if not trials:
        return [*blocks, next_step("fairtrial run")]
    example = min(trials, key=lambda trial: trial.resolved)
    words = [example.arm, example.task, str(example.trial), *(f"--run={name}" for name in sources)]
    return [*blocks, next_step(f"fairtrial trials show {shlex.join(words)}")]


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
        output = "\n".join(output.splitlines()[-MAX_OUTPUT_LINES:]) if is_needed else ""
    sections = {
        "Prompt": Verbatim(artifacts.prompt),
        "Patch": Verbatim(patch, is_diff=True),
        "Tests": Verbatim("\n".join(_test_lines(artifacts, full))),
        "Steps": Verbatim(steps),
        "The agent's output": Verbatim(output),
    }
    heading = Heading(f"{trial.arm} on {trial.task}, trial {trial.trial}")
    blocks: list[Block] = [heading, TableBlock(["", ""], facts)]
    for title, section in sections.items():
        if section.text:
            blocks += [Heading(title), section]
    return blocks


def _imported_facts(trial: Trial, artifacts: TrialArtifacts) -> Facts:
    detail = artifacts.detail[:MAX_LOG_LENGTH]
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
            yield ["own tests", "none that fails without the patch"]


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
    return f"{ending.stop}: {ending.detail or _STOPS.get(ending.stop, '')}{_DURING[ending.during]}"


def _test_lines(artifacts: TrialArtifacts, full: bool) -> Iterator[str]:
    grading = artifacts.attempt.grading if artifacts.attempt else None
    results = grading.targets if grading else artifacts.tests or {}
    yield from (f"{status:8}{test}" for test, status in results.items())
    if grading and results:
        yield from (f"broken  {test}" for test in grading.regressions)
        yield from (f"\n{test}\n{indented(text, full)}" for test, text in grading.messages.items())
        if grading.log and (full or not grading.messages):
            log = grading.log if full else grading.log[-MAX_LOG_LENGTH:]
            if canaries := ", ".join(grading.canaries):
                yield f"\nfairtrial added these canary tests, which must fail: {canaries}"
            elif grading.regression_check is None and grading.grade != "regression":
                # The first release did not record their names.
                yield "\nThis may show canary tests, which fairtrial adds and which must fail."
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
        hidden = len(lines) - MAX_LINES
        lines = [shortened(line, MAX_LINE_LENGTH) for line in lines[:MAX_LINES]]
        if hidden > 0:
            lines.append(f"… {hidden} more lines")
    return "\n".join(" " * depth + line for line in lines)
