"""Issues and pull requests from GitHub and GitLab."""

import os
import re
from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote

from fairtrial.config.settings import TicketSettings
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.tickets.base import MAX_TICKETS, Ticket, Tracker, closed_issues
from fairtrial.features.mine.tickets.client import Client
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dict, get_int, get_str

_PUBLIC_HOSTS = {"github.com": "github", "gitlab.com": "gitlab"}
_TOKEN_VARIABLES = {"github": ("GITHUB_TOKEN", "GH_TOKEN"), "gitlab": ("GITLAB_TOKEN",)}
_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<server>[\w.-]+\.\w+)(?::\d+)?[:/](?P<project>.+?)(?:\.git)?/?"
)


def open_host(settings: TicketSettings, remote: str | None, cache: Cache) -> Tracker | None:
    """Return the code host that the config or the remote's URL names, if there is one."""
    match = _REMOTE.fullmatch(remote or "")
    server = match["server"] if match else ""
    project = settings.project or (match["project"] if match else "")
    kind = _PUBLIC_HOSTS.get(server) if settings.host == "auto" else settings.host
    if kind == "none" or not (kind or settings.api_url):
        return None
    if not (kind and project and (server or settings.api_url)):
        raise FairtrialError(
            "the code host cannot be worked out from the remote `origin`",
            "Write `tickets: {host: github, api_url: URL, project: OWNER/NAME}`.",
        )
    token = _token(settings, server, kind)
    api_url = settings.api_url or _default_api_url(server, kind)
    if kind == "github":
        return GitHub(Client(f"{api_url}/repos/{project}", token, cache))
    return GitLab(Client(f"{api_url}/projects/{quote(project, safe='')}", token, cache))


def _default_api_url(server: str, kind: str) -> str:
    if server == "github.com":
        return "https://api.github.com"
    return f"https://{server}/api/{'v3' if kind == 'github' else 'v4'}"


def _token(settings: TicketSettings, server: str, kind: str) -> str | None:
    if variable := settings.token_env:
        if token := os.environ.get(variable, "").strip():
            return token
        raise FairtrialError(f"{variable} is not set", f"Run `export {variable}=…`.")
    if server in _PUBLIC_HOSTS and not settings.api_url:  # A public host's token goes only there.
        for variable in _TOKEN_VARIABLES[kind]:
            if token := os.environ.get(variable, "").strip():
                return token
    return None


class GitHub:
    """A `Tracker` that asks GitHub for a commit's pull request and the issues that it closes."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.identity = client.base

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        pulls = [
            pull for pull in self.client.get(f"commits/{commit}/pulls") if pull.get("merged_at")
        ]
        # A commit is also part of every later pull request that syncs its branch.
        pulls.sort(key=lambda p: (p.get("merge_commit_sha") != commit, get_str(p, "merged_at")))
        requests = [_ticket("pull_request", pull) for pull in pulls[:1]]
        texts = [f"{request.title} {request.body}" for request in requests]
        numbers = closed_issues(" ".join([*texts, messages]))
        issues = [issue for number in numbers for issue in self.client.get(f"issues/{number}")]
        # GitHub answers for a pull request's number too.
        tickets = [_ticket("issue", issue) for issue in issues if "pull_request" not in issue]
        return tickets + requests


class GitLab:
    """A `Tracker` that asks GitLab for a commit's merge request and the issues that it closes."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.identity = client.base

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        get = self.client.get
        if reference := re.search(r"See merge request \S*!(\d+)", messages):
            answers = get(f"merge_requests/{reference[1]}")
        else:
            answers = get(f"repository/commits/{commit}/merge_requests")
        merged = [request for request in answers if request.get("state") == "merged"]
        merged.sort(key=lambda request: get_str(request, "merged_at"))
        requests = [_ticket("pull_request", request) for request in merged[:1]]
        issues = get(f"merge_requests/{requests[0].id}/closes_issues") if requests else []
        if not issues:
            issues = [
                issue for number in closed_issues(messages) for issue in get(f"issues/{number}")
            ]
        return [_ticket("issue", issue) for issue in issues[:MAX_TICKETS]] + requests


def _ticket(kind: Literal["issue", "pull_request"], answer: Json) -> Ticket:
    """Read a ticket as either host spells it."""
    number = get_int(answer, "number") or get_int(answer, "iid")
    body = get_str(answer, "body") or get_str(answer, "description")
    labels = tuple(
        label if isinstance(label, str) else get_str(get_dict(label), "name")
        for label in answer.get("labels") or ()
    )
    return Ticket(kind, str(number), get_str(answer, "title"), body, labels)
