"""Run one of the user's agents on a piece of writing, under a budget, until it is accepted."""

import contextlib
import dataclasses
import math
import statistics
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.authors.report import AuthorReport, Part, Proposal
from fairtrial.files.text import write_atomically
from fairtrial.files.trees import Changes
from fairtrial.gateway.caps import RunCap
from fairtrial.git import Commit
from fairtrial.output.format import dollars
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.attempt import INFRASTRUCTURE, Attempt
from fairtrial.records.base import digest, now
from fairtrial.records.task import Environment, Task, TaskFacts
from fairtrial.running.arms import choose_arms, require_prices, resolve_arm
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import trial_settings
from fairtrial.running.patch_trial import run_ungraded
from fairtrial.running.spec import ResolvedArm, TrialSpec
from fairtrial.selection.authors import author_name
from fairtrial.store.ledger import State

TRIES = 2
DEFAULT_BUDGET_USD = 20.0
_RECENT_RUNS = 20
Result = TypeVar("Result")


class Refused(Exception):
    """A result was not accepted. The agent is told why, and tries again unless it `is_final`."""

    def __init__(self, reason: str, *, is_final: bool = False) -> None:
        self.reason = reason
        self.is_final = is_final


class AuthorRequest(NamedTuple):
    """The arm that `--with` names, and its budget. `confirm` may raise to prevent spending."""

    arm: str
    budget_usd: float | None = None
    confirm: Callable[[], None] = lambda: None


class Work(NamedTuple):
    """One piece of writing, which is done in a checkout of `commit`."""

    part: Part
    subject: str
    instructions: str
    repository: str
    commit: Commit
    environment: Callable[[], Environment]
    identity: str = ""  # Says which work is the same, where its instructions do not.


def resolve_author(project: Project, request: AuthorRequest) -> ResolvedArm:
    """Return the arm to write with, or raise if it cannot be used."""
    config = project.config
    (name, arm), *others = choose_arms(config, [request.arm]).items()
    if others or arm.harness in CONTROLS:
        fix = "Name one agent from `arms:` in fairtrial.yaml."
        raise FairtrialError(f"--with: '{request.arm}' is not one real agent", fix)
    resolved = resolve_arm(config, name, arm)
    budget = _budget(request)
    require_prices(config, resolved, None if budget == math.inf else budget)
    return resolved


def _budget(request: AuthorRequest) -> float:
    if request.budget_usd is not None and math.isnan(request.budget_usd):
        raise FairtrialError("the budget is not a number", "Give dollars, such as `--budget 50`.")
    return DEFAULT_BUDGET_USD if request.budget_usd is None else request.budget_usd


class Author:
    """An agent that writes set-ups, tests and prompts. Several threads may use it at once."""

    def __init__(
        self,
        project: Project,
        context: TrialContext,
        resolved: ResolvedArm,
        request: AuthorRequest,
        progress: Progress,
    ) -> None:
        self.name = author_name(resolved.name, resolved.arm)
        self.report = AuthorReport(resolved.name, self.name)
        self.why_stopped: str | None = None
        self._project = project
        self._context = context
        self._resolved = resolved
        self._confirm = request.confirm
        self._progress = progress
        self._cap = RunCap(_budget(request), 0.0)
        self._is_capped = self._cap.usd < math.inf
        self._is_confirmed = not resolved.is_paid
        self._lock = threading.Lock()

    def announce(self, what: str, pieces: int) -> None:
        """Say what some pieces of work will probably cost, and ask before the first spending."""
        arm = self._resolved.arm
        cost = "What a try costs is not known until the arm has been run."
        if mean := self._mean_cost():
            cost = f"Going by its earlier trials, that is about {dollars(pieces * mean)}."
        elif limit := arm.budget.cost_usd:
            cost = f"Its own limit allows up to {dollars(pieces * TRIES * limit)}."
        cap = "There is no budget"
        if self._is_capped:
            cap = f"The budget for all its work is {dollars(self._cap.usd)}"
        text = f"{self._resolved.name} will write {what}, with up to {TRIES} tries for each."
        self._progress.note(f"{text} {cost} {cap} (`--budget USD`).")
        if arm.login:
            self._progress.note(
                "It uses a login, whose token it can read. Its cost is known only from its own "
                "report after each try, so the budget can be passed by a whole try."
            )
        if not self._is_confirmed:
            self._confirm()
            self._is_confirmed = True

    def _mean_cost(self) -> float | None:
        arm = self._resolved.arm
        costs = []
        for run in self._project.runs.all()[-_RECENT_RUNS:]:
            with contextlib.suppress(FairtrialError):
                for attempt, _ in run.ledger.attempts():
                    other = run.manifest.arms[attempt.arm].settings
                    is_alike = (other.harness, other.model) == (arm.harness, arm.model)
                    if is_alike and attempt.grading and attempt.metering.cost_usd:
                        costs.append(attempt.metering.cost_usd)
        return statistics.fmean(costs) if costs else None

    def is_worth_trying(self, work: Work) -> bool:
        """Return whether this arm has yet to fail at some work. If it has, report that again."""
        reason = self._project.suite.read_note(self._note_of(work))
        if reason:
            self.report.proposals.append(Proposal(work.part, work.subject, False, 0, reason))
        return not reason

    def _note_of(self, work: Work) -> str:
        key = digest(work.identity or work.instructions, work.commit.id, self._resolved.arm)
        return f"refused-{key[:16]}.txt"

    def write(self, work: Work, accept: Callable[[Changes], Result]) -> Result | None:
        """Return what `accept` makes of the agent's changes, or None if it refuses every try."""
        instructions = work.instructions
        for number in range(1, TRIES + 1):
            if self._cap.is_spent:
                self.why_stopped = self.why_stopped or "its budget is spent"
            if self.why_stopped:
                return None
            attempt, changes = self._run(work, instructions, number)
            if not self._was_fair_try(attempt):
                return None
            try:
                result = accept(changes)
            except Refused as refused:
                has_finished = attempt.stop == "finished"
                reason = refused.reason if has_finished else f"{refused.reason} ({attempt.stop})"
                if refused.is_final and has_finished:
                    break
                instructions = f"{work.instructions}\n\nAn earlier try was refused, as {reason}."
            else:
                self.report.proposals.append(Proposal(work.part, work.subject, True, number))
                return result
        self._project.suite.write_note(self._note_of(work), reason)
        self.report.proposals.append(Proposal(work.part, work.subject, False, number, reason))
        return None

    def _was_fair_try(self, attempt: Attempt) -> bool:
        """Return whether an attempt shows what the agent can do. If not, stop all further work."""
        ending = attempt.ending
        if attempt.is_cut_off:
            self.why_stopped = "its budget is spent"
            return False
        if ending and (ending.halts or ending.stop in INFRASTRUCTURE):
            self.why_stopped = f"it ended in {ending.stop}: {ending.detail}"
            return False
        if self._is_capped and self._resolved.arm.login and attempt.metering.cost_usd is None:
            self.why_stopped = "a try reported no cost, so the budget cannot be kept"
        return True

    def _run(self, work: Work, instructions: str, number: int) -> tuple[Attempt, Changes]:
        name = f"{work.part}-{work.subject}"[:100]
        facts = TaskFacts(
            id=name,
            repository=work.repository,
            base=work.commit.id,
            date=work.commit.date,
            targets=("none",),
            environment=work.environment(),
        )
        task = Task(facts, instructions, tests=b"", fix=None)
        latest = Attempt(arm=self._resolved.name, task=name, trial=1, number=number, started=now())
        folder = (
            self._project.state / "authored" / name / f"{latest.started:%Y%m%d-%H%M%S}.{number}"
        )

        def save(attempt: Attempt, state: State, files: Mapping[str, bytes]) -> None:
            nonlocal latest
            latest = attempt
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / "attempt.json", attempt.model_dump_json(indent=1))
            for file, data in {**files, "prompt.md": instructions.encode()}.items():
                write_atomically(folder / file, data)

        settings = trial_settings(self._project, 0, [])
        settings = dataclasses.replace(settings, needs_prices=self._is_capped)
        spec = TrialSpec(latest, task, self._resolved, settings)
        claim = partial(self._cap.claim, name) if self._is_capped else None
        try:
            with self._progress.doing(f"the {work.part} of {work.subject}"):
                changes = run_ungraded(spec, self._context, save, claim)
        finally:
            metering = latest.metering
            self._cap.end(name, metering.cost_usd or 0.0)
            with self._lock:
                self.report.cost_usd += metering.cost_usd or 0.0
                self.report.cost_complete &= metering.cost_complete
        return latest, changes
