"""Harbor's jobs."""

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    harbor_job,
    harbor_trial,
    write,
)
from support.peers import run_peer


def test_a_harbor_job_keeps_efforts_apart_and_failed_set_ups_in_their_arm(tmp_path):
    errors = {
        "AgentSetupTimeoutError": ("sandbox_error", None),
        "ApiRateLimitError": ("provider_error", None),
        "ContextWindowExceededError": ("token_limit", None),
        "SandboxLikelyOutOfMemoryError": ("out_of_memory", None),
        "NonZeroAgentExitCodeError": ("crashed", None),
        "VerifierTimeoutError": ("finished", "grader_error"),
    }
    trials = [harbor_trial(name, None, error=name) for name in errors]
    trials += [harbor_trial("late", 1, error="AgentTimeoutError"), harbor_trial("half", 0.5)]
    trials += [
        harbor_trial("late", 0, effort="low"),
        harbor_trial("x", None, error="CancelledError"),
    ]
    source = load(harbor_job(tmp_path / "job", trials, mean=0.5))
    assert pass_counts(source) == {"codex/gpt-5/high": (1, 8), "codex/gpt-5/low": (0, 1)}
    ended = {t.task: (t.stop, t.grade) for t in source.trials if t.arm.endswith("high")}
    assert ended == errors | {"late": ("timeout", "resolved"), "half": ("finished", None)}
    for part in ("gives 50.0% as its total", "partial credit", "x__high0", "planned 10 trials"):
        assert part in warning_text(source)
    assert source.unfinished
    assert "sk-planted" not in str(source.arms)
    (tmp_path / "job/result.json").unlink()
    assert pass_counts(load(tmp_path, "job")) == pass_counts(source)


@pytest.mark.slow
def test_a_job_that_harbor_itself_wrote(kept, tmp_path):
    script = """
import sys, uuid, datetime, pathlib
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trial.result import TrialResult
folder, results, now = pathlib.Path(sys.argv[1]), [], datetime.datetime.now()
for number, (effort, reward) in enumerate([("low", 0), ("low", 1), ("high", 1), ("high", None)]):
    agent = dict(name="codex", model_name="openai/gpt-5", kwargs=dict(reasoning_effort=effort))
    error = dict(exception_type="AgentSetupTimeoutError", exception_message="")
    error.update(exception_traceback="", occurred_at=now)
    result = TrialResult(
        task_name=f"t{number % 2}", trial_name=f"t{number % 2}__{number}",
        trial_uri="", task_checksum="c",
        task_id=dict(path="t"), config=dict(task=dict(path="t"), agent=agent),
        agent_info=dict(name="codex", version="1", model_info=dict(name="gpt-5")),
        verifier_result=None if reward is None else dict(rewards=dict(reward=reward)),
        exception_info=error if reward is None else None,
    )
    results.append(result)
    (folder / result.trial_name).mkdir(parents=True)
    (folder / result.trial_name / "result.json").write_text(result.model_dump_json())
stats = JobStats.from_trial_results(results)
job = JobResult(id=uuid.uuid4(), started_at=now, n_total_trials=4, stats=stats)
(folder / "result.json").write_text(job.model_dump_json(exclude={"trial_results"}))
"""
    run_peer(kept, "harbor", "-c", script, tmp_path / "job")
    assert pass_counts(load(tmp_path, "job")) == {
        "codex/gpt-5/high": (1, 2),
        "codex/gpt-5/low": (1, 2),
    }
    alone = write(tmp_path / "alone/result.json", (tmp_path / "job/result.json").read_text())
    assert pass_counts(source := load(tmp_path, alone)) == {"codex/gpt-5": (2, 4)}
    assert "efforts cannot be told apart" in warning_text(source)
