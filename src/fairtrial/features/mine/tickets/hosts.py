"""Issues and pull requests from GitHub and GitLab."""

import os
import re
from collections.abc import Sequence
from urllib.parse import quote

from fairtrial.config.settings import TicketSettings
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.tickets.base import MOST, Ticket, Tracker, closed_by
from fairtrial.features.mine.tickets.client import Client
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dict, get_int, get_str

_PUBLIC = {"github.com": "github", "gitlab.com": "gitlab"}
_TOKENS = {"github": ("GITHUB_TOKEN", "GH_TOKEN"), "gitlab": ("GITLAB_TOKEN",)}


def open_host(settings: TicketSettings, remote: str | None, cache: Cache) -> Tracker | None:
    found = re.fullmatch(
        r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+\.\w+)(?::\d+)?[:/](.+?)(?:\.git)?/?", remote or ""
    )
    server, project = (found[1], settings.project or found[2]) if found else ("", settings.project)
    kind = _PUBLIC.get(server) if settings.host == "auto" else settings.host
    if kind in (None, "none") and not (settings.api_url and settings.host == "auto"):
        return None
    if not (kind and project and (server or settings.api_url)):
        cause = "the code host cannot be worked out from the remote `origin`"
        raise FairtrialError(
            cause, "Write `tickets: {host: github, api_url: URL, project: OWNER/NAME}`."
        )
    usual = (
        f"https://api.{server}"
        if server == "github.com"
        else f"https://{server}/api/v{3 if kind == 'github' else 4}"
    )
    names: Sequence[str] = ()
    if settings.token_env:
        names = [settings.token_env]
    elif server in _PUBLIC and not settings.api_url:
        names = _TOKENS[kind]  # A public host's token goes to that host only.
    token = next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
    if settings.token_env and not token:
        raise FairtrialError(
            f"{settings.token_env} is not set", f"Run `export {settings.token_env}=…`."
        )
    start = f"repos/{project}" if kind == "github" else f"projects/{quote(project, safe='')}"
    client = Client(f"{settings.api_url or usual}/{start}", token, cache)
    return GitHub(client) if kind == "github" else GitLab(client)


def _ticket(found: Json, is_request: bool) -> Ticket:
    labels = found.get("labels") or ()
    names = (
        label if isinstance(label, str) else get_str(get_dict(label), "name") for label in labels
    )
    number, body = (
        get_int(found, "number") or get_int(found, "iid"),
        get_str(found, "body") or get_str(found, "description"),
    )
    return Ticket(
        "pull_request" if is_request else "issue",
        str(number),
        get_str(found, "title"),
        body,
        tuple(names),
    )


class GitHub:
    def __init__(self, client: Client) -> None:
        self.client, self.identity = client, client.base

    def find(self, commit: str, said: str) -> Sequence[Ticket]:
        merged = [
            found for found in self.client.get(f"commits/{commit}/pulls") if found.get("merged_at")
        ]
        # A commit is also part of every later pull request that syncs its branch.
        merged.sort(
            key=lambda found: (found.get("merge_commit_sha") != commit, get_str(found, "merged_at"))
        )
        requests = [_ticket(found, True) for found in merged[:1]]
        numbers = closed_by(" ".join([*(f"{t.title} {t.body}" for t in requests), said]))
        issues = [found for number in numbers for found in self.client.get(f"issues/{number}")]
        return [
            *(_ticket(found, False) for found in issues if "pull_request" not in found),
            *requests,
        ]


class GitLab:
    def __init__(self, client: Client) -> None:
        self.client, self.identity = client, client.base

    def find(self, commit: str, said: str) -> Sequence[Ticket]:
        get, named = self.client.get, re.search(r"See merge request \S*!(\d+)", said)
        found = get(
            f"merge_requests/{named[1]}" if named else f"repository/commits/{commit}/merge_requests"
        )
        merged = sorted(
            (f for f in found if f.get("state") == "merged"), key=lambda f: get_str(f, "merged_at")
        )
        requests = [_ticket(found, True) for found in merged[:1]]
        issues = [
            issue
            for request in requests
            for issue in get(f"merge_requests/{request.id}/closes_issues")
        ]
        issues = issues or [
            issue for number in closed_by(said) for issue in get(f"issues/{number}")
        ]
        return [*(_ticket(issue, False) for issue in issues[:MOST]), *requests]
