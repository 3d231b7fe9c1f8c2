"""The one comment that we keep on a pull request."""

import re

from fairtrial.errors import FairtrialError
from fairtrial.features.gate import view as gate_view
from fairtrial.features.gate.decision import Decision
from fairtrial.features.mine.code_host_client import CodeHostClient
from fairtrial.features.mine.tickets import TrackerUnavailable
from fairtrial.features.pull_request.ci_job import PullRequest
from fairtrial.features.results import comparison_view
from fairtrial.features.results.setup_use import setup_use_blocks
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dict, get_int, get_str
from fairtrial.output.blocks import Block, Paragraph
from fairtrial.output.format import cost_so_far, plural
from fairtrial.output.markdown import render
from fairtrial.output.warnings import warning_blocks
from fairtrial.records.manifest import Totals

MARK = "<!-- fairtrial -->"
_MOST_WARNINGS = 3
_NEEDS = {
    "github": "Set GITHUB_TOKEN, and give the job `pull-requests: write`.",
    "gitlab": "Set GITLAB_TOKEN to a project access token with the scope `api`.",
}


def result_blocks(decision: Decision, totals: Totals, commit: str, cap_usd: float) -> list[Block]:
    """Return a short account of a decision."""
    comparison = decision.comparison
    spent = cost_so_far(totals.cost_usd, totals.cost_complete)
    footer = f"fairtrial tested {commit[:8]}. Cost: {spent}, under a cap of {cap_usd:g} dollars."
    if (more := len(decision.warnings) - _MOST_WARNINGS) > 0:
        footer += f" The job's memo has {plural(more, 'more warning')}."
    return [
        Paragraph(gate_view.describe_outcome(decision), "strong"),
        Paragraph(comparison.sentence),
        *gate_view.opening_blocks(decision),
        comparison_view.rates_table(comparison),
        *setup_use_blocks(comparison.setup_use)[1:],
        *warning_blocks(decision.warnings[:_MOST_WARNINGS]),
        Paragraph(footer),
    ]


class Comment:
    """Our comment on a pull request. Making one looks for it, and so proves the token."""

    def __init__(self, request: PullRequest, cache: Cache) -> None:
        self._request = request
        api = request.api_url.rstrip("/")
        if request.host == "github":
            issues = f"{api}/repos/{request.project}/issues"
            self._list_url = f"{issues}/{request.number}/comments"
            self._edit_url, self._edit_method = f"{issues}/comments", "PATCH"
        else:
            issues = f"{api}/projects/{request.project}/merge_requests"
            self._list_url = self._edit_url = f"{issues}/{request.number}/notes"
            self._edit_method = "PUT"
        if not request.token:
            raise FairtrialError("there is no token to comment with", _NEEDS[request.host])
        self._client = CodeHostClient(issues.rpartition("/")[0], request.token, cache)
        try:
            users = self._client.get_fresh(f"{api}/user")
            comments = self._client.get_fresh(self._list_url) or []
        except TrackerUnavailable as problem:
            raise self._error(problem) from None
        own = [each for each in comments if _is_ours(each, users[0] if users else None)]
        self._id = get_int(own[0], "id") if own else None

    @property
    def exists(self) -> bool:
        return self._id is not None

    def write(self, blocks: list[Block]) -> None:
        """Post the comment, or replace its text."""
        # A file's name, or an agent's error, must not notify anyone.
        text = re.sub(r"(?<!\w)@", "@\u200b", render(blocks))
        method, url = "POST", self._list_url
        if self.exists:
            method, url = self._edit_method, f"{self._edit_url}/{self._id}"
        try:
            self._id = get_int(self._client.send(method, url, {"body": f"{MARK}\n{text}"}), "id")
        except TrackerUnavailable as problem:
            raise self._error(problem) from None

    def _error(self, problem: TrackerUnavailable) -> FairtrialError:
        return FairtrialError(f"no comment can be left: {problem}", _NEEDS[self._request.host])


def _is_ours(comment: Json, user: Json | None) -> bool:
    """Return whether we wrote a comment. Anyone could copy the mark."""
    author = get_dict(comment, "user") or get_dict(comment, "author")
    # A job's own token on GitHub belongs to no user, and writes as a bot.
    is_by_us = author.get("id") == user.get("id") if user else author.get("type") == "Bot"
    return is_by_us and get_str(comment, "body").startswith(MARK)
