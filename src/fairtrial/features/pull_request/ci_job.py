"""The pull request that a CI job is for, from the variables that GitHub or GitLab sets."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dict, get_int, get_str, parse_json
from fairtrial.files.text import read_bytes
from fairtrial.units import MIB


@dataclass(frozen=True)
class PullRequest:
    """A pull request or merge request. It asks to merge the commit `head` into `base`."""

    host: Literal["github", "gitlab"]
    api_url: str
    project: str
    number: int
    base: str
    head: str
    is_from_fork: bool
    token: str = field(repr=False)


def current_pull_request() -> PullRequest:
    """Return the pull request of this job, or raise if the job is not for one."""
    variables = os.environ
    if variables.get("CI_MERGE_REQUEST_IID", "").isdigit():
        project = variables.get("CI_MERGE_REQUEST_PROJECT_ID", "")
        return PullRequest(
            "gitlab",
            variables.get("CI_API_V4_URL", ""),
            project,
            int(variables["CI_MERGE_REQUEST_IID"]),
            variables.get("CI_MERGE_REQUEST_DIFF_BASE_SHA", ""),
            variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", ""),
            variables.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != project,
            variables.get("GITLAB_TOKEN", ""),
        )
    path = variables.get("GITHUB_EVENT_PATH")
    event = get_dict(parse_json(read_bytes(Path(path), 64 * MIB))) if path else {}
    if not (pull := get_dict(event, "pull_request")):
        cause = "this is not a CI job for a pull request on GitHub or GitLab"
        raise FairtrialError(cause, "On your own machine, use `fairtrial run --against main`.")
    project = variables.get("GITHUB_REPOSITORY", "")
    return PullRequest(
        "github",
        variables.get("GITHUB_API_URL", ""),
        project,
        get_int(pull, "number"),
        get_str(get_dict(pull, "base"), "sha"),
        get_str(get_dict(pull, "head"), "sha"),
        get_str(get_dict(get_dict(pull, "head"), "repo"), "full_name").lower() != project.lower(),
        variables.get("GITHUB_TOKEN", ""),
    )
