"""An arm's settings, as a harness takes them."""

import pytest
from support.arms import MODEL

from fairtrial.agents.base import Brief
from fairtrial.agents.claude_code import ClaudeCode
from fairtrial.errors import FairtrialError
from fairtrial.records.arm import Arm
from fairtrial.running.arms import choose_arms, resolve_arm


@pytest.mark.parametrize(
    "arm, message",
    [
        ({"harness": "codex", "edit_format": "diff"}, "cannot honour `edit_format`"),
        ({"harness": "claude-code", "effort": "extreme"}, "Use one of: low"),
        ({"harness": "aider"}, "needs `model`"),
        ({"harness": "codex", "model": MODEL}, "not served there"),
        ({"harness": "gemini-cli", "login": {"token_env": "X"}}, "cannot honour `login`"),
        ({"harness": "claud-code"}, "Did you mean 'claude-code'"),
    ],
)
def test_a_setting_that_a_harness_cannot_honour_is_an_error(repo, arm, message):
    repo.configure(arms={"agent": arm})
    config = repo.project.config
    with pytest.raises(FairtrialError, match=f"(?s)line .*{message}"):
        resolve_arm(config, "agent", config.arms["agent"], check_keys=False)


def test_a_matrix_expands_into_arms(repo):
    crossed = {
        "models": ["a", "b"],
        "harness": ["aider", "opencode"],
        "efforts": "low",
        "budget": {"turns": 7},
    }
    repo.configure(matrix=[crossed, {"models": ["c"], "effort": ["low", "high"]}])
    arms = choose_arms(repo.project.config, [])
    assert list(arms) == ["a+aider", "a+opencode", "b+aider", "b+opencode", "c+low", "c+high"]
    assert arms["b+aider"].effort == "low"
    assert arms["b+aider"].budget.turns == 7
    assert arms["c+high"].harness == "mini-swe-agent"
    assert arms["c+high"].budget.turns is None


@pytest.mark.parametrize(
    "named, expected", [((MODEL,), MODEL), ((MODEL, "claude-haiku-5-5"), "claude-haiku-5-5")]
)
def test_on_bedrock_claude_codes_small_model_is_one_that_the_config_names(named, expected):
    arm = Arm(harness="claude-code", model=MODEL)
    brief = Brief(arm, "", "anthropic", "url", "key", cloud="bedrock", provider_models=named)
    assert ClaudeCode().launch(brief).variables["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == expected
