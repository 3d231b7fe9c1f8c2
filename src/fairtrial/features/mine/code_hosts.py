"""GitHub and GitLab as sources of tickets, and which source a repository has."""

import contextlib
import os
import re
import subprocess
from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote, urlsplit

from fairtrial.config.settings import Config, TicketSettings
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.code_host_client import CodeHostClient
from fairtrial.features.mine.ticket_references import closed_issues, own_words
from fairtrial.features.mine.tickets import (
    MAX_TICKETS,
    ExportedTickets,
    Ticket,
    Tracker,
    TrackerUnavailable,
)
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.git import Repository

_PUBLIC_HOSTS = {"github.com": "github", "gitlab.com": "gitlab"}
_TOKEN_VARIABLES = {"github": ("GITHUB_TOKEN", "GH_TOKEN"), "gitlab": ("GITLAB_TOKEN",)}
_REMOTE = re.compile(
    r"(?:(?P<scheme>[\w+]+)://)?(?:[^@/]+@)?(?P<server>\w[\w.-]+)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<project>[^/].*?)(?:\.git)?/?"
)
# The hosts' other names, and the usual form of an SSH alias for a second account.
_PUBLIC_NAME = re.compile(r"(?:www\.|ssh\.|altssh\.)?(git(?:hub|lab)\.com)(?:[-_][\w-]+)?")
_SIDEBAR_QUERY = """\
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      closingIssuesReferences(first: 3, userLinkedOnly: true) {
        nodes { number repository { nameWithOwner } }
      }
    }
  }
}"""


def ticket_tracker(repository: Repository, config: Config, cache: Cache) -> Tracker | None:
    """Return the file of tickets that the config names, or else the repository's code host."""
    settings = config.settings.tickets
    if settings.file:
        return ExportedTickets(config.path(settings.file))
    return open_host(settings, repository.remote, cache)


def open_host(settings: TicketSettings, remote: str | None, cache: Cache) -> Tracker | None:
    """Return the code host that the config or the remote's URL names, if there is one."""
    server, remote_project = _parse_remote(remote or "")
    project = settings.project or remote_project
    kind = _PUBLIC_HOSTS.get(server) if settings.host == "auto" else settings.host
    if kind == "none" or not (kind or settings.api_url):
        return None
    if not (kind and project and (server or settings.api_url)):
        raise FairtrialError(
            "the code host cannot be worked out from the remote `origin`",
            "Write `tickets: {host: github, api_url: URL, project: OWNER/NAME}`.",
        )
    token = _token(settings, server, kind)
    if kind == "github":
        default = "https://api.github.com" if server == "github.com" else f"https://{server}/api/v3"
        return GitHub(settings.api_url or default, server, project, token, cache)
    return GitLab(settings.api_url or f"https://{server}/api/v4", server, project, token, cache)


def _parse_remote(remote: str) -> tuple[str, str]:
    """Return the server and the project of a remote's URL. Both are empty for a local one."""
    match = _REMOTE.fullmatch(remote)
    if not match:
        return "", ""
    server = match["server"].lower()
    if server not in _PUBLIC_HOSTS and "ssh" in (match["scheme"] or "ssh"):
        real_name = _ssh_host_name(match["server"])
        # A company's SSH address is often not that of its web site, so a full name is kept.
        if "." not in server or _PUBLIC_NAME.fullmatch(real_name) or _PUBLIC_NAME.fullmatch(server):
            server = real_name
    public = _PUBLIC_NAME.fullmatch(server)
    return public[1] if public else server, match["project"]


def _ssh_host_name(alias: str) -> str:
    """Return the host that the user's SSH config gives for a name. No connection is made."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        process = subprocess.run(["ssh", "-G", alias], input=b"", capture_output=True, timeout=10)
        if match := re.search(rb"(?m)^hostname ([\w.-]+)$", process.stdout):
            return match[1].decode().lower()
    return alias.lower()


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


class CodeHost:
    """What the trackers of both hosts share. `server` is the web site's name, if it is known."""

    public_server: str

    def __init__(
        self, api_url: str, server: str, project: str, token: str | None, cache: Cache
    ) -> None:
        self._api_url = api_url
        self._project = project
        self._servers = {server} if server else {self.public_server, urlsplit(api_url).hostname}
        self.identity = self._project_url(project)
        self._client = CodeHostClient(self.identity, token, cache)

    def _project_url(self, project: str) -> str:
        raise NotImplementedError

    def _get(self, path: str) -> list[Json] | None:
        return self._client.get(f"{self.identity}/{path}")

    def _is_ours(self, project: str) -> bool:
        return project.lower() in ("", self._project.lower())

    def _issue(self, project: str, number: object) -> list[Json]:
        """Return an issue of any project on this host, in a list of one or none."""
        url = self.identity if self._is_ours(project) else self._project_url(project)
        answers = self._client.get(f"{url}/issues/{number}") or []
        # GitHub answers for a pull request's number too.
        return [answer for answer in answers if "pull_request" not in answer]

    def _issues_closed_by(self, words: str) -> list[Json]:
        references = [
            ("" if self._is_ours(reference.project) else reference.project, reference.number)
            for reference in closed_issues(words)
            if not reference.server or reference.server.lower() in self._servers
        ]
        first = list(dict.fromkeys(references))[:MAX_TICKETS]
        return [issue for project, number in first for issue in self._issue(project, number)]

    def _tickets(self, issues: list[Json], request: Json, is_pushed: bool) -> list[Ticket]:
        """Return the tickets of some issues, and then that of their pull request, if any."""
        if not (issues or is_pushed):
            # Or the task would be stored as one that has no ticket, and never asked about again.
            raise TrackerUnavailable(f"their commits are not on {self._client.host} yet")
        tickets = [_ticket("issue", issue) for issue in issues[:MAX_TICKETS]]
        return [*tickets, _ticket("pull_request", request)] if request else tickets


class GitHub(CodeHost):
    """A `Tracker` that asks GitHub for a commit's pull request and the issues that it closes."""

    public_server = "github.com"

    def _project_url(self, project: str) -> str:
        return f"{self._api_url}/repos/{project}"

    def find(self, commit: str, messages: str, template: str = "") -> Sequence[Ticket]:
        answers = self._get(f"commits/{commit}/pulls")
        pulls = [pull for pull in answers or () if pull.get("merged_at")]
        # A commit is also part of every later pull request that syncs its branch.
        pulls.sort(key=lambda p: (p.get("merge_commit_sha") != commit, get_str(p, "merged_at")))
        pull = pulls[0] if pulls else {}
        words = "\n".join(own_words(text, template) for text in _texts(pull, messages))
        issues = self._issues_closed_by(words)
        if pull.get("merge_commit_sha") == commit:
            issues = [issue for issue in issues if not _was_closed_before(issue, pull)]
        return self._tickets(issues or self._sidebar_issues(pull), pull, answers is not None)

    def _sidebar_issues(self, pull: Json) -> list[Json]:
        """Return the issues that were linked by hand. Only GraphQL has them, and needs a token."""
        if not (pull and self._client.has_token):
            return []
        owner, _, name = self._project.partition("/")
        variables = {"owner": owner, "name": name, "number": get_int(pull, "number")}
        url = f"{self._api_url.removesuffix('/v3')}/graphql"
        answers = self._client.get(url, {"query": _SIDEBAR_QUERY, "variables": variables})
        answer = answers[0] if answers else {}
        errors = [get_str(error, "type") for error in get_dicts(answer.get("errors"))]
        if "RATE_LIMITED" in errors:
            raise TrackerUnavailable(f"the rate limit of {self._client.host} is used up")
        links = get_dict(answer, "data", "repository", "pullRequest", "closingIssuesReferences")
        issues = []
        for link in get_dicts(links.get("nodes")):
            project = get_str(get_dict(link, "repository"), "nameWithOwner")
            issues += self._issue(project, get_int(link, "number"))
        return issues


class GitLab(CodeHost):
    """A `Tracker` that asks GitLab for a commit's merge request and the issues that it closes."""

    public_server = "gitlab.com"

    def _project_url(self, project: str) -> str:
        return f"{self._api_url}/projects/{quote(project, safe='')}"

    def find(self, commit: str, messages: str, template: str = "") -> Sequence[Ticket]:
        references = re.findall(r"See merge request (\S*)!(\d+)", messages)
        numbers = [number for project, number in references if self._is_ours(project)]
        answers = self._get(f"merge_requests/{numbers[0]}") if numbers else None
        answers = answers or self._get(f"repository/commits/{commit}/merge_requests")
        merged = [request for request in answers or () if request.get("state") == "merged"]
        request = min(merged, key=lambda request: get_str(request, "merged_at"), default={})
        texts = _texts(request, messages)
        words = "\n".join(own_words(text, template) for text in texts)
        issues = []
        if request:
            for issue in self._get(f"merge_requests/{get_int(request, 'iid')}/closes_issues") or ():
                # GitLab's list may hold what a comment or an example names.
                mention = re.compile(rf"(?:#|/issues/){get_int(issue, 'iid')}\b")
                if mention.search(words) or not any(map(mention.search, texts)):
                    issues.append(issue)
        issues = issues or self._issues_closed_by(words)
        if commit in (request.get("merge_commit_sha"), request.get("squash_commit_sha")):
            issues = [issue for issue in issues if not _was_closed_before(issue, request)]
        return self._tickets(issues, request, answers is not None)


def _texts(request: Json, messages: str) -> list[str]:
    """Return the texts that may close an issue. They stay apart, as one may leave a fence open."""
    ticket = _ticket("pull_request", request)
    return [ticket.title, ticket.body, messages]


def _was_closed_before(issue: Json, request: Json) -> bool:
    """Say whether an issue was settled before a pull request began, as an example's usually is."""
    closed_at = get_str(issue, "closed_at")
    return bool(closed_at) and closed_at < get_str(request, "created_at")


def _ticket(kind: Literal["issue", "pull_request"], answer: Json) -> Ticket:
    """Read a ticket as either host spells it."""
    number = get_int(answer, "number") or get_int(answer, "iid")
    body = get_str(answer, "body") or get_str(answer, "description")
    labels = tuple(
        label if isinstance(label, str) else get_str(get_dict(label), "name")
        for label in answer.get("labels") or ()
    )
    return Ticket(kind, str(number), get_str(answer, "title"), body, labels)
