"""What each cause of failure means, in words for a reader who has not met it."""

from fairtrial.output.format import UNKNOWN
from fairtrial.records.attempt import TOOL_FAILURE

_MEANINGS = {
    "incorrect": "none of the hidden tests that the task is about passed",
    "incomplete": "some of the hidden tests passed, but not all",
    "regression": "the hidden tests passed, but another test broke",
    "no_change": "the agent changed nothing",
    "tampered": "the patch interfered with the tests",
    "grader_error": "the grading itself failed, so the work has no grade",
    "finished": "the agent ended by itself",
    "timeout": "the agent ran out of time",
    "turn_limit": "the agent used all the model requests that it was allowed",
    "token_limit": "the agent used all the tokens that it was allowed",
    "cost_limit": "the agent spent all the money that it was allowed",
    "process_limit": "the agent ran too many processes",
    "output_limit": "the agent printed too much",
    "crashed": "the agent's program ended with an error",
    "out_of_memory": "the agent ran out of memory",
    "out_of_disk": "the agent filled its disk",
    "provider_error": "the model's provider failed or refused",
    "sandbox_error": "the sandbox failed",
    TOOL_FAILURE: "the agent's own tools did not work",
    UNKNOWN: "the results do not say why",
}


def is_built_in(cause: str) -> bool:
    """Return whether a cause is one of ours, and not a reviewer's own words."""
    return cause in _MEANINGS


def meaning_of(cause: str) -> str:
    """Return what a cause, a grade or a reason for stopping means."""
    return _MEANINGS.get(cause, "a reviewer gave this as the cause")
