"""Tickets from GitHub, GitLab and exported files."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.mining import REPORT
from support.repos import fix_add, start

from fairtrial.config.settings import TicketSettings
from fairtrial.features.mine.tickets import ExportedTickets, TrackerUnavailable, open_host
from fairtrial.files.cache import Cache


@pytest.fixture
def host():
    """A code host on loopback. Each path has a list of answers: status, body and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers["authorization"]))
            answers = server.answers.get(self.path.removesuffix("?per_page=100"), [(404, {}, {})])
            status, body, headers = answers.pop(0) if answers[1:] else answers[0]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.seen, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_github_issue_becomes_the_prompt_once_it_can_be_read(repo, host, monkeypatch):
    start(repo)
    commit = fix_add(repo, message="Use a plus sign (#8)")
    monkeypatch.setenv("HOST_TOKEN", "made-up")
    repo.configure(
        tickets={
            "host": "github",
            "api_url": host.url,
            "project": "team/calc",
            "token_env": "HOST_TOKEN",
        }
    )
    pulls = f"/repos/team/calc/commits/{commit}/pulls"
    host.answers[pulls] = [
        (403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "9999999999"})
    ]
    mined = repo.mine()
    assert mined.tasks[0].prompt == "Use a plus sign"
    assert "rate limit" in mined.warning_texts[0]

    request = {
        "number": 8,
        "title": "Use a plus sign",
        "body": "Closes #7",
        "merged_at": "2025",
        "merge_commit_sha": commit,
    }
    host.answers = {
        pulls: [
            (429, {}, {"retry-after": "0"}),
            (200, [{"number": 5}], {"link": f'<{host.url}/page2>; rel="next"'}),
        ],
        "/page2": [(200, [request], {})],
        "/repos/team/calc/issues/7": [
            (
                200,
                {
                    "number": 7,
                    "title": "Wrong sum",
                    "body": f"<!-- a template -->{REPORT}",
                    "labels": [{"name": "bug"}],
                },
                {},
            )
        ],
    }
    (task,) = repo.mine().tasks
    assert task.prompt == f"Wrong sum\n\n{REPORT}"
    assert task.prompt_kind == "ticket"
    assert task.facts.category == "bugfix"
    assert [(p.source, p.reference) for p in task.facts.passages] == [("issue", "7")]
    assert {token for _, token in host.seen} == {"Bearer made-up"}


def test_gitlab_gives_the_issue_that_a_merge_request_closes(host, tmp_path):
    project = "/projects/group%2Fcalc"
    host.answers = {
        f"{project}/repository/commits/abc/merge_requests": [
            (200, [{"iid": 3, "state": "merged", "title": "Plus"}], {})
        ],
        f"{project}/merge_requests/3/closes_issues": [
            (200, [{"iid": 2, "title": "Wrong sum", "description": REPORT}], {})
        ],
        f"{project}/repository/commits/def/merge_requests": [
            (302, {}, {"location": "http://127.0.0.1:1/"})
        ],
    }
    settings = TicketSettings(host="gitlab", api_url=host.url)
    tracker = open_host(settings, "git@git.example.org:group/calc.git", Cache(tmp_path))
    assert [(t.kind, t.id, t.body) for t in tracker.find("abc", "")] == [
        ("issue", "2", REPORT),
        ("pull_request", "3", ""),
    ]
    with pytest.raises(TrackerUnavailable, match="another host"):
        tracker.find("def", "")


def test_a_local_remote_is_no_code_host(tmp_path):
    assert open_host(TicketSettings(), "/srv/git/calc.git", Cache(tmp_path)) is None


@pytest.mark.parametrize(
    "text",
    [
        f'\ufeffSummary;Issue key;Issue id;Description\r\nWrong sum;CALC-7;1007;"{REPORT}"\r\n',
        json.dumps(
            {
                "issues": [
                    {"key": "CALC-7", "fields": {"summary": "Wrong sum", "description": REPORT}}
                ]
            }
        ),
    ],
)
def test_an_exported_ticket_is_found_by_its_key(tmp_path, text):
    (tmp_path / "tickets").write_text(text)
    export = ExportedTickets(tmp_path / "tickets")
    assert [(t.title, t.body) for t in export.find("abc", "calc-7: use a plus")] == [
        ("Wrong sum", REPORT)
    ]
    assert not export.find("abc", "CALC-71")
