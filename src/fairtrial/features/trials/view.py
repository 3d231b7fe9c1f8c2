"""Trials: the list, and one in full."""

import json
from collections.abc import Iterator, Sequence

from fairtrial.features.results.source import Trial, TrialArtifacts
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim
from fairtrial.output.format import cost_so_far, dollars, duration, format_count, plural
from fairtrial.records.attempt import Attempt
from fairtrial.records.notes import Labels
from fairtrial.records.transcript import ToolCall, Transcript
from fairtrial.store.atif import write_atif

SHOWN_LINES = 12
_STOPS = {
    "finished": "the agent ended by itself",
    "timeout": "it ran out of time",
    "process_limit": "it ran too many processes",
    "output_limit": "it printed too much",
    "out_of_memory": "it ran out of memory",
    "out_of_disk": "it filled its disk",
}


def trial_json(trial: Trial) -> dict[str, object]:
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
    }


def detail_json(trial: Trial, work: TrialArtifacts) -> dict[str, object]:
    """The transcript is in ATIF, wherever it came from."""
    attempt, transcript = work.attempt, None
    if work.transcript:
        session = f"{trial.arm}/{trial.task}/{trial.trial}"
        transcript = json.loads(write_atif(work.transcript, session))
    document = {
        **(attempt.model_dump(mode="json") if attempt else {}),
        **trial_json(trial),
        "prompt": work.prompt,
        "patch": work.patch,
        "tests": attempt.grading.targets if attempt and attempt.grading else work.tests,
        "transcript": transcript,
        "labels": trial.labels or Labels(),
        "earlier_gradings": work.gradings,
    }
    if attempt:
        document["flags"] = attempt.all_flags
    return document


def judgements_json(trials: Sequence[Trial]) -> list[dict[str, object]]:
    return [
        {"arm": trial.arm, "task": trial.task, "trial": trial.trial, "grade": trial.grade}
        | judgement.model_dump(mode="json", exclude={"kind"})
        for trial in trials
        if trial.labels
        for judgement in trial.labels.judgements.values()
    ]


def trial_list(trials: Sequence[Trial]) -> list[Block]:
    costs = any(trial.cost_usd or (trial.metering and trial.cost_usd is None) for trial in trials)
    rows = [
        [
            trial.arm,
            trial.task,
            str(trial.trial),
            trial.stop or "unknown",
            outcome_of(trial) + ("*" if trial.flags else ""),
            duration(trial.seconds),
            *([dollars(trial.cost_usd)] if costs else []),
        ]
        for trial in trials
    ]
    blocks: list[Block] = [
        TableBlock(
            ["arm", "task", "#", "stop", "grade", "time", *(["cost"] if costs else [])],
            rows,
            "llrllrr",
        )
    ]
    return blocks + ([Paragraph("* flagged", "quiet")] if any(t.flags for t in trials) else [])


def _why_it_stopped(attempt: Attempt) -> str:
    if not (ending := attempt.ending):
        return "interrupted"
    during = {"model": " while waiting for the model", "tool": " while running a tool", None: ""}
    return f"{ending.stop}: {ending.detail or _STOPS.get(ending.stop, '')}{during[ending.during]}"


def outcome_of(trial: Trial) -> str:
    return trial.grade or ("resolved" if trial.resolved else "unresolved")


def trial_detail(trial: Trial, work: TrialArtifacts, full: bool = False) -> list[Block]:
    attempt, steps = work.attempt, "\n".join(_steps(work.transcript, full))
    facts = _facts(attempt, work, trial.labels or Labels()) if attempt else _few_facts(trial, work)
    log = work.log.strip() if full or not steps or trial.stop == "crashed" else ""
    no_patch = ""
    if attempt:
        no_patch = "(no change)" if attempt.grading else "(none was captured)"
    blocks: list[Block] = [
        Heading(f"{trial.arm} on {trial.task}, trial {trial.trial}"),
        TableBlock(["", ""], list(facts)),
    ]
    for title, text in (
        ("Prompt", work.prompt),
        ("Patch", work.patch or no_patch),
        ("Tests", "\n".join(_tests(work, full))),
        ("Steps", steps),
        ("The agent's output", log if full else "\n".join(log.splitlines()[-30:])),
    ):
        blocks += [Heading(title), Verbatim(text, title == "Patch")] if text else []
    return blocks


def _tests(work: TrialArtifacts, full: bool) -> Iterator[str]:
    grading = work.attempt and work.attempt.grading
    results = grading.targets if grading else work.tests or {}
    yield from (f"{status:8}{test}" for test, status in results.items())
    if grading and results:
        yield from (f"broken  {test}" for test in grading.regressions)
        yield from (f"\n{test}\n{_indented(text, full)}" for test, text in grading.messages.items())
        if grading.log and (full or not grading.messages):
            yield "\n" + _indented(grading.log if full else grading.log[-2000:], True)


def _few_facts(trial: Trial, work: TrialArtifacts) -> Iterator[list[str]]:
    yield ["grade", outcome_of(trial)]
    yield ["stop", ": ".join(filter(None, [trial.stop or "unknown", work.detail[:2000]]))]
    yield ["time", duration(trial.seconds)]
    yield ["tokens", f"{format_count(trial.tokens_in)} in, {format_count(trial.tokens_out)} out"]
    yield ["cost", cost_so_far(trial.cost_usd, not trial.is_part_priced)]
    yield from (["flag", flag] for flag in trial.flags)


def _facts(attempt: Attempt, work: TrialArtifacts, labels: Labels) -> Iterator[list[str]]:
    metering, used, grading = attempt.metering, attempt.resources, attempt.grading
    usage = metering.usage
    yield ["grade", f"{grading.grade}: {grading.detail}" if grading else "not graded"]
    yield ["stop", _why_it_stopped(attempt)]
    waited = (
        f", {duration(metering.model_seconds)} of it waiting for the model"
        if metering.model_seconds
        else ""
    )
    yield ["time", duration(attempt.seconds) + waited]
    if usage.requests or usage.tokens:
        whose = " (self-reported)" if metering.self_reported else ""
        yield [
            "usage",
            f"{plural(usage.requests, 'turn')}; tokens: {format_count(usage.input)} in, "
            f"{format_count(usage.cache_read)} cache read, {format_count(usage.cache_write)} cache write, "
            f"{format_count(usage.output)} out{whose}",
        ]
        yield ["cost", cost_so_far(metering.cost_usd, metering.cost_complete)]
    if used.peak_memory:
        yield [
            "machine",
            f"{used.peak_memory / 2**20:.0f} MiB at peak, {duration(used.cpu_seconds)} of CPU",
        ]
    for event in attempt.events:
        yield ["event", f"{event.kind} ×{event.count} {event.detail}".strip()]
    for flag in attempt.all_flags:
        yield ["flag", f"{flag.name}: {flag.evidence}"]
        if ruling := labels.rulings.get(flag.name):
            yield ["upheld" if ruling.upheld else "dismissed", ruling.reason]
    for old in work.gradings:
        yield ["before a regrade", f"{old.grade}: {old.detail}"]
    if review := labels.review:
        yield [
            "review",
            (
                f"{'accepted' if review.accepted else 'rejected'} in {duration(review.seconds)}. "
                f"{review.text}"
            ),
        ]
    if labels.cause:
        yield ["cause", labels.cause]
    for name, judgement in labels.judgements.items():
        yield [name, f"{judgement.opinion} (model-labelled): {judgement.reason}"]
    for other in work.others:
        yield [f"attempt {other.number}", f"not counted; {_why_it_stopped(other)}"]


def _steps(transcript: Transcript | None, full: bool) -> Iterator[str]:
    turn = 0
    for step in transcript.steps if transcript else ():
        if step.source == "agent":
            turn += 1
            yield f"{turn}. " + _indented(step.message or "(no text)", full).lstrip()
            if full and step.reasoning:
                yield _indented(f"(thinking) {step.reasoning}", full)
            for call in step.calls:
                yield _indented(f"> {_describe_call(call)}", full)
                yield _indented("(no result)" if call.result is None else call.result, full, 5)
        elif full or (turn and step.source == "user"):
            yield _indented(f"({step.source}) {step.message}", full)


def _describe_call(call: ToolCall) -> str:
    for key in ("command", "cmd", "input"):
        if isinstance(value := call.arguments.get(key), str):
            return f"{call.name}: {value}"
    return f"{call.name}: {json.dumps(call.arguments, ensure_ascii=False)}"


def _indented(text: str, full: bool, depth: int = 3) -> str:
    lines = text.strip("\n").splitlines()
    if not full:
        more = len(lines) - SHOWN_LINES
        lines = [line[:300] for line in lines[:SHOWN_LINES]]
        if more > 0:
            lines.append(f"… {more} more lines")
    return "\n".join(" " * depth + line for line in lines)
