"""Tickets, and the trackers that hold them: an exported file, GitHub or GitLab."""

import http.client
import json
import os
import re
import threading
import time
from collections.abc import Sequence
from email.message import Message
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from fairtrial.config.settings import Config, TicketSettings
from fairtrial.errors import FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import (
    Json,
    get_dict,
    get_dicts,
    get_int,
    get_str,
    nested_dicts,
    parse_json,
)
from fairtrial.files.tables import TableReader
from fairtrial.files.text import read_text_file
from fairtrial.git import Repository
from fairtrial.records.base import digest
from fairtrial.units import MIB

MAX_TICKETS = 3
_CLOSED_ISSUE = re.compile(
    r"(?i)\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|issue):? +#(\d+)|[:{]issue[:}]`(\d+)`"
)
_SHORT_COMMIT_LENGTH = 7
_MAX_DESCRIPTION_DEPTH = 30
_COLUMNS = {
    "key": ("issue_key", "identifier", "ticket"),
    "number": ("iid",),
    "id": ("issue_id", "ticket_id"),
    "title": ("summary", "subject"),
    "body": ("description",),
    "commit": ("fix_commit",),
    "type": ("issue_type", "category"),
}
MAX_WAIT_SECONDS = 65
MAX_PAGES = 10
MAX_TRIES = 4
_NOT_FOUND = (404, 410, 422)
_REDIRECTS = (301, 302, 307)
_PUBLIC_HOSTS = {"github.com": "github", "gitlab.com": "gitlab"}
_TOKEN_VARIABLES = {"github": ("GITHUB_TOKEN", "GH_TOKEN"), "gitlab": ("GITLAB_TOKEN",)}
_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<server>[\w.-]+\.\w+)(?::\d+)?[:/](?P<project>.+?)(?:\.git)?/?"
)


class Ticket(NamedTuple):
    """An issue or a pull request."""

    kind: Literal["issue", "pull_request"]
    id: str
    title: str
    body: str
    labels: tuple[str, ...] = ()


class TrackerUnavailable(Exception):
    """The tracker cannot be asked now. A later mining asks again."""


class Tracker(Protocol):
    """A source of tickets."""

    @property
    def identity(self) -> str:
        """A text that changes whenever the tracker's answers may have."""

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        """Return the tickets behind a change, given its commit messages and changelog entry."""


def closed_issues(text: str) -> list[str]:
    """Return the numbers of the issues that a text says it closes."""
    numbers = [match[1] or match[2] for match in _CLOSED_ISSUE.finditer(text)]
    return list(dict.fromkeys(numbers))[:MAX_TICKETS]


class ExportedTickets:
    """A `Tracker` that reads a file. It finds a ticket by its commit, or by a key in a message."""

    def __init__(self, path: Path) -> None:
        text = read_text_file(path, 256 * MIB)
        table = TableReader(_flatten_jira_json(text), path, _COLUMNS, ["title"])
        self.identity = digest(text)
        self._by_key: dict[str, Ticket] = {}
        self._by_commit: dict[str, Ticket] = {}
        for line, (key, number, ticket_id, title, body, commit, label) in table.rows():
            name = (key or number or ticket_id).removeprefix("#").removesuffix(".0")
            if not (name or commit):
                cause = "this ticket has no key, number, id or commit"
                raise table.error(line, cause, "Add a column with one of those.")
            ticket = Ticket("issue", name or commit, title, body, (label,))
            self._by_key[name.upper()] = ticket
            if commit:
                self._by_commit[commit.lower()[:_SHORT_COMMIT_LENGTH]] = ticket

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        mentioned = re.findall(r"(?<=#)\d+|\b[A-Z][A-Z\d]*-\d+", messages.upper())
        tickets = [self._by_commit.get(commit[:_SHORT_COMMIT_LENGTH])]
        tickets += [self._by_key.get(key) for key in (*closed_issues(messages), *mentioned)]
        return list(dict.fromkeys(filter(None, tickets)))[:MAX_TICKETS]


def _flatten_jira_json(text: str) -> str:
    """Return Jira's JSON as a plain list of rows. Any other text is returned as it is."""
    document = get_dict(parse_json(text))
    issues = get_dicts(document.get("issues") or document.get("tickets"))
    rows = [issue | get_dict(issue, "fields") for issue in issues]
    for row in rows:
        if isinstance(row.get("description"), dict):
            parts = nested_dicts(row["description"], _MAX_DESCRIPTION_DEPTH)
            row["description"] = " ".join(filter(None, (get_str(part, "text") for part in parts)))
    return json.dumps(rows) if rows else text


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """Follow none. The client does that itself, so that the token stays on its host."""


class CodeHost:
    """One project's REST API, from the URL `base`: pages, rate limits, and cached answers."""

    def __init__(self, base: str, token: str | None, cache: Cache) -> None:
        self.base = base
        self.identity = base
        self._host = urlsplit(base).netloc
        self._cache = cache
        self._lock = threading.Lock()
        self._headers = {"accept": "application/json", "user-agent": "fairtrial"}
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        self._problem: str | None = None
        self._project_exists = False

    def get(self, path: str) -> list[Json]:
        """Return every object of every page. What does not exist is empty."""
        url = f"{self.base}/{path}"
        answer = self._cache.get_or_compute("tickets", digest(url), lambda: self._fetch(url))
        return get_dicts(json.loads(answer))

    def issues_closed_by(self, text: str) -> list[Json]:
        """Return the issues that a text says it closes."""
        return [issue for number in closed_issues(text) for issue in self.get(f"issues/{number}")]

    def _fetch(self, url: str) -> bytes:
        # One request at a time, as the hosts ask. After one failure, no more are waited for.
        with self._lock:
            if self._problem:
                raise TrackerUnavailable(self._problem)
            try:
                objects = self._read_pages(f"{url}?per_page=100")
                if not objects:
                    self._require_project()
            except TrackerUnavailable as problem:
                self._problem = str(problem)
                raise
            return json.dumps(objects).encode()

    def _require_project(self) -> None:
        """Check that an empty answer does not just mean that the project is hidden from us."""
        if not self._project_exists and not self._read_pages(self.base):
            raise TrackerUnavailable(f"{self.base} is not found; a private project needs a token")
        self._project_exists = True

    def _read_pages(self, url: str) -> list[Json]:
        objects = []
        for _ in range(MAX_PAGES):
            body, headers = self._request(url)
            objects += get_dicts(body if isinstance(body, list) else [body])
            next_page = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            if not next_page:
                break
            url = next_page[1]
        return objects

    def _request(self, url: str) -> tuple[object, Message]:
        for _ in range(MAX_TRIES):
            address = urlsplit(url)
            if address.netloc != self._host or address.scheme != urlsplit(self.base).scheme:
                raise TrackerUnavailable(f"{self._host} points to another host")
            try:
                request = Request(url, headers=self._headers)
                with build_opener(_NoRedirects).open(request, timeout=15) as response:
                    return parse_json(response.read(16 * MIB)), response.headers
            except HTTPError as error:
                if error.code in _NOT_FOUND:
                    return None, error.headers
                if error.code in _REDIRECTS:
                    url = error.headers.get("location", "")
                else:
                    self._wait_to_retry(error)
            except (OSError, http.client.HTTPException, ValueError):
                raise TrackerUnavailable(f"{self._host} cannot be reached") from None
        raise TrackerUnavailable(f"{self._host} keeps failing")

    def _wait_to_retry(self, error: HTTPError) -> None:
        seconds = _retry_delay(error)
        if seconds is None:
            raise TrackerUnavailable(f"{self._host} answered HTTP {error.code}; check the token")
        if seconds > MAX_WAIT_SECONDS:
            problem = f"the rate limit of {self._host} is used up for {seconds / 60:.0f} min"
            raise TrackerUnavailable(f"{problem}; a token raises it")
        time.sleep(seconds)


def _retry_delay(error: HTTPError) -> float | None:
    """Return the seconds to wait before asking again, or None if waiting will not help."""
    retry_after = error.headers.get("retry-after", "")
    if retry_after.isdigit():
        return int(retry_after)
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = error.headers.get(f"{prefix}-reset", "")
        if error.headers.get(f"{prefix}-remaining") == "0" and reset.isdigit():
            return max(0, int(reset) - time.time()) + 1
    if error.code == http.client.TOO_MANY_REQUESTS:
        return 60
    return 1 if error.code >= http.client.INTERNAL_SERVER_ERROR else None


def ticket_tracker(repository: Repository, config: Config, cache: Cache) -> Tracker | None:
    """Return the file of tickets that the config names, or else the repository's code host."""
    settings = config.settings.tickets
    if settings.file:
        return ExportedTickets(config.path(settings.file))
    return open_host(settings, repository.remote, cache)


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
    if kind == "github":
        default = "https://api.github.com" if server == "github.com" else f"https://{server}/api/v3"
        return GitHub(f"{settings.api_url or default}/repos/{project}", token, cache)
    api_url = settings.api_url or f"https://{server}/api/v4"
    return GitLab(f"{api_url}/projects/{quote(project, safe='')}", token, cache)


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


class GitHub(CodeHost):
    """A `Tracker` that asks GitHub for a commit's pull request and the issues that it closes."""

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        pulls = [pull for pull in self.get(f"commits/{commit}/pulls") if pull.get("merged_at")]
        # A commit is also part of every later pull request that syncs its branch.
        pulls.sort(key=lambda p: (p.get("merge_commit_sha") != commit, get_str(p, "merged_at")))
        requests = [_ticket("pull_request", pull) for pull in pulls[:1]]
        texts = [f"{request.title} {request.body}" for request in requests]
        issues = self.issues_closed_by(" ".join([*texts, messages]))
        # GitHub answers for a pull request's number too.
        tickets = [_ticket("issue", issue) for issue in issues if "pull_request" not in issue]
        return tickets + requests


class GitLab(CodeHost):
    """A `Tracker` that asks GitLab for a commit's merge request and the issues that it closes."""

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        if reference := re.search(r"See merge request \S*!(\d+)", messages):
            answers = self.get(f"merge_requests/{reference[1]}")
        else:
            answers = self.get(f"repository/commits/{commit}/merge_requests")
        merged = [request for request in answers if request.get("state") == "merged"]
        merged.sort(key=lambda request: get_str(request, "merged_at"))
        requests = [_ticket("pull_request", request) for request in merged[:1]]
        issues = self.get(f"merge_requests/{requests[0].id}/closes_issues") if requests else []
        issues = issues or self.issues_closed_by(messages)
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
