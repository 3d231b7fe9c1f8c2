"""Warnings: a closed list of codes for programs, each given with a sentence for people.

The codes are a promise to users, like JSON keys. docs/formats.md says what each one means.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from fairtrial.output.blocks import Block, Paragraph


class WarningCode(StrEnum):
    """What a warning is about. In JSON, a code is its name in lower case."""

    # Runs
    UNFINISHED = auto()  # not every planned trial has ended
    STOPPED_EARLY = auto()  # the run stopped at an interim analysis
    TASKS_LEFT_OUT = auto()  # some tasks or instances were not used
    REGRADED = auto()  # the grading changed after the run
    GRADER_DIFFERS = auto()  # two arms, or a run and its replay, had other graders
    WORKERS_DIFFER = auto()  # the trials ran on unlike machines
    HELD_OUT_USED = auto()  # the tasks are the held-out ones
    UNFAIR_PROMPTS = auto()  # tasks with flagged prompts are included
    INSTRUCTIONS_HAVE_FIX = auto()  # an arm's instructions describe the fix of some tasks
    TRAINING_OVERLAP = auto()  # tasks are older than a model's training cutoff
    NO_SANDBOX = auto()  # agents are not isolated
    OPEN_NETWORK = auto()  # agents can look the answers up
    LOGIN_USED = auto()  # an agent can read its token, and is not metered
    # Arms
    SIMULATED = auto()  # an arm is not a real agent
    ANSWER_REACHABLE = auto()  # an agent could read a copy of the fix
    FLAGGED_PASSES = auto()  # some passes have audit flags
    REGRESSIONS_UNCHECKED = auto()  # a check for regressions was cut short
    REGRESSIONS_NARROWED = auto()  # passes were checked only against the nearest tests
    INFRASTRUCTURE_FAULTS = auto()  # trials were, or will be, lost to infrastructure
    CRASHES = auto()  # an agent crashed
    MODEL_NEVER_ANSWERED = auto()  # trials timed out before the first reply
    COST_INCOMPLETE = auto()  # some cost is unknown or not counted
    MODEL_MISMATCH = auto()  # another model was served than was asked for
    EFFORT_MISMATCH = auto()  # another effort was sent than was asked for
    REQUESTS_DIFFER = auto()  # two arms sent another output limit, thinking, temperature or tier
    REPLIES_TRUNCATED = auto()  # replies ended at the output limit
    REFUSALS = auto()  # a model or its filter declined to answer
    HELD_BY_CAP = auto()  # a cap kept parallel requests waiting
    MCP_NOT_OFFERED = auto()  # a model was not offered the tools of its arm's MCP server
    # Evidence
    SAME_REQUESTS = auto()  # arms with different set-ups sent their models the same thing
    FEW_TASKS = auto()  # there are too few independent tasks
    UNEVEN_TRIALS = auto()  # arms have different numbers of trials for each task
    UNEVEN_TASKS = auto()  # arms have results for different tasks
    CATEGORY_MISSING = auto()  # a weighted category has no result
    CATEGORY_UNDERREPRESENTED = auto()  # a category has few tasks for its weight
    WEIGHTS_UNUSED = auto()  # the categories' weights do not apply
    UNEQUAL_TOKENS = auto()  # the higher arm used at least twice the tokens
    ARM_DROPPED = auto()  # the stopping rule dropped an arm before the run's end
    PAIR_PICKED = auto()  # the two arms were picked from more, after the results
    RATIOS_DISAGREE = auto()  # an arm uses less on a typical task and more in all
    SUITE_SATURATED = auto()  # the leading arms resolve nearly every task
    SUITE_TOO_HARD = auto()  # no arm resolves more than a few tasks
    CONDITIONS_UNKNOWN = auto()  # limits, machine or grader are not recorded
    NOT_INTERLEAVED = auto()  # the arms ran in different runs
    RESTS_ON_MISSING_TASKS = auto()  # the verdict changes if missing tasks count as failures
    RESTS_ON_FLAGGED_PASSES = auto()  # the verdict changes without flagged passes
    # The gate
    CRITERIA_SET_LATE = auto()  # the criteria were not frozen before the run
    CRITERIA_NOT_APPLIED = auto()  # frozen criteria apply to one run alone
    SUSPECTS_NOT_CONFIRMED = auto()  # suspect tasks could not be run again
    # Imported results and leaderboards
    ARMS_POOLED = auto()  # several runs count as trials of one arm
    ARMS_KEPT_APART = auto()  # arms of one name differ, and are not pooled
    TASKS_NOT_PAIRED = auto()  # tasks share ids but may not be the same
    TASKS_CHANGED = auto()  # tasks of one name differ between runs
    UNGRADED_TRIALS = auto()  # trials with no grade are not counted
    MISSING_VERDICTS = auto()  # tasks with no verdict count as unresolved
    MISSING_RESULTS = auto()  # a file may lack some of its run's results
    DUPLICATE_TRIALS = auto()  # trials that several files hold count once
    RESULTS_DISAGREE = auto()  # two records of the same results disagree
    PARTIAL_CREDIT = auto()  # partial credit counts as unresolved
    SEVERAL_SCORERS = auto()  # one of a log's scorers was chosen
    INVALID_SAMPLES = auto()  # samples that were marked invalid still count
    INPUT_IGNORED = auto()  # a file, table, column or entry was not read
    INPUT_ASSUMED = auto()  # something that a file does not state was assumed
    # Exports and bundles
    PRIVATE_CONTENT = auto()  # the export holds source code or secret values
    NOT_EXPORTED = auto()  # the export lacks something that the original has or needs
    EXPORT_READS_DIFFERENTLY = auto()  # a reader of the export will see other names or rates
    # Tasks and set-up
    NO_REFERENCE_FIX = auto()  # nothing shows that a task can be solved
    CHECK_FAILED = auto()  # a task failed its latest `fairtrial check`
    TARGETS_DIFFER = auto()  # a task's targets are not the published ones
    TICKETS_UNAVAILABLE = auto()  # some prompts were written without their tickets
    EMPTY_SUBMODULES = auto()  # submodules are empty in every task
    OLD_TEST_SETTINGS = auto()  # tasks kept their earlier `tests` settings
    PROMPTS_NOT_REWRITTEN = auto()  # a model's reply was cut off or empty, so a prompt was kept
    AUTHOR_IS_CONTENDER = auto()  # an arm's model wrote some of the prompts or tests
    AUTHOR_STOPPED = auto()  # the agent that helps with mining did not get to all its work
    SHARED_TARGETS = auto()  # tasks that count as independent have a target in common
    NOT_REEXAMINED = auto()  # tasks of an older miner could not be examined again
    LFS_MISSING = auto()  # tasks have Git LFS pointers in place of files
    NO_TESTS = auto()  # no tests were detected
    NO_SETUP = auto()  # no set-up was found under which a project's tests pass
    MISSING_KEY = auto()  # an API key is not set
    LIMIT_NOT_ENFORCED = auto()  # this machine cannot enforce or reach a limit


@dataclass(frozen=True)
class CodedWarning:
    """One warning. Its text says what was seen, why it matters and, if possible, what to do."""

    code: WarningCode
    text: str


class HasWarnings:
    """A base for results with a `warnings` field, which gives them its two JSON keys.

    Declare them as `@json_keys("... warnings warning_codes", warnings="warning_texts")`.
    """

    warnings: Sequence[CodedWarning]

    @property
    def warning_texts(self) -> list[str]:
        """The text of each warning."""
        return [warning.text for warning in self.warnings]

    @property
    def warning_codes(self) -> list[str]:
        """The code of each warning."""
        return [warning.code.value for warning in self.warnings]


def warning_blocks(warnings: Iterable[CodedWarning]) -> list[Block]:
    """Return a paragraph for each warning."""
    return [Paragraph(warning.text, "warning") for warning in warnings]
