"""Tickets from GitHub, GitLab and exported files."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.mining import REPORT
from support.repos import fix_add, start

from fairtrial.config.settings import TicketSettings
from fairtrial.features.mine.code_hosts import open_host
from fairtrial.features.mine.tickets import ExportedTickets, TrackerUnavailable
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

        def do_POST(self):
            server.posted.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.do_GET()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.seen, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.posted = []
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
    assert export.find("abc", "[CALC-7]: plus")
    assert not export.find("abc", "CALC-71")
    assert not export.find("abc", "Use a plus <!-- Name the ticket, as in CALC-7 -->")


CALC = "/repos/team/calc"
PULL = {"number": 8, "title": "Plus", "merged_at": "2025-03-02", "merge_commit_sha": "abc"}


def ok(body):
    return [(200, body, {})]


@pytest.fixture
def github(host, tmp_path, monkeypatch):
    """Open a tracker for team/calc, whose issues 7 and 1234 exist, as does other/lib's 7."""
    monkeypatch.setenv("HOST_TOKEN", "made-up")
    host.answers = {
        CALC: ok({"id": 1}),
        f"{CALC}/issues/7": ok({"number": 7, "title": "Wrong sum"}),
        f"{CALC}/issues/1234": ok({"number": 1234, "title": "No dark mode"}),
        "/repos/other/lib/issues/7": ok({"number": 7, "title": "Theirs"}),
        "/repos/other/secret/issues/7": [(403, {"message": "SAML enforcement"}, {})],
    }
    settings = TicketSettings(api_url=host.url, token_env="HOST_TOKEN")
    return lambda: open_host(settings, "git@github.com:team/calc.git", Cache(tmp_path))


def titles(tracker, messages="", template=""):
    return [ticket.title for ticket in tracker.find("abc", messages, template)]


@pytest.mark.parametrize(
    ("body", "issues"),
    [
        ("<!-- Example: Fixes #1234. See also #3456. -->", []),
        ("<!--\r\nFixes #1234\r\n\r\nFixes #1234\r\n-->Fixes #7", ["Wrong sum"]),
        ("Fixes <!-- #1234 --> #7", ["Wrong sum"]),
        ("Text <!-- never closed\n\nFixes #1234", []),
        ("[//]: # (Fixes #1234)", []),
        ("```\nFixes #1234\n```\n~~~\nFixes #1234\n~~~\nFixes #7", ["Wrong sum"]),
        ("Log:\n\n    Fixes #1234", []),
        ("Write `Fixes #1234` or <code>Fixes #1234</code>", []),
        ("Fix `add` #1234", []),
        ("> Fixes #1234\n> - closes #1234\n\nFixes #7", ["Wrong sum"]),
        ("<details><blockquote>\n\nFixes #1234\n\n</blockquote></details>", []),
        ("Write \"Fixes #1234\", 'Fixes #1234' or “Fixes #1234”", []),
        ("It's late, but fixes #7 and that's all", ["Wrong sum"]),
        ("~~Fixes #1234~~", []),
        ("Link the issue (e.g. Fixes #1234)", []),
        ("**Example:**\nFixes #1234", []),
        ("Fix the example, closes #7", ["Wrong sum"]),
        ("Fixes #\n1234. Fixes #(issue)", []),
        ("Unrelated to issue #7. See #7. Prefixes #7", []),
        ("This doesn't fix #1234, and only partially fixes #7", []),
        ("**Closes:** #7, fixes #7", ["Wrong sum"]),
        ("- [x] resolved GH-7", ["Wrong sum"]),
        ("Fixes Team/Calc#7 and fixes #7", ["Wrong sum"]),
        ("Fixes https://github.com/team/calc/issues/7.", ["Wrong sum"]),
        ("Fixes other/lib#7", ["Theirs"]),
        ("Fixes [#7](https://github.com/other/lib/issues/7)", ["Theirs"]),
        ("Fixes other/secret#7, fixes other/gone#7", []),
        ("Fixes https://git.example.org/team/calc/issues/7", []),
    ],
)
def test_only_the_authors_own_closing_words_link_an_issue(host, github, body, issues):
    host.answers[f"{CALC}/commits/abc/pulls"] = ok([PULL | {"body": body}])
    # A squash merge copies the description into the commit's message.
    assert titles(github(), f"Plus (#8)\n\n{body}") == [*issues, "Plus"]


def test_a_changelog_names_its_issue_with_a_role(host, github):
    host.answers[f"{CALC}/commits/abc/pulls"] = ok([])
    assert titles(github(), "Plus\n\n-   Sums are right.\n    :issue:`7`") == ["Wrong sum"]


def test_an_issue_that_was_closed_before_the_pull_request_began_is_not_its_own(host, github):
    pull = PULL | {"body": "Fixes #1234, fixes #7", "created_at": "2025-03-01T10:00:00Z"}
    host.answers[f"{CALC}/commits/abc/pulls"] = ok([pull])
    host.answers[f"{CALC}/issues/1234"][0][1]["closed_at"] = "2019-01-01T10:00:00Z"
    host.answers[f"{CALC}/issues/7"][0][1]["closed_at"] = "2025-03-02T10:00:00Z"
    assert titles(github()) == ["Wrong sum", "Plus"]


@pytest.mark.parametrize(("status", "issues"), [(200, ["Wrong sum"]), (403, []), (501, [])])
def test_a_sidebar_link_is_followed_where_graphql_answers(host, github, status, issues):
    links = {"nodes": [{"number": 7, "repository": {"nameWithOwner": "team/calc"}}]}
    answer = {"data": {"repository": {"pullRequest": {"closingIssuesReferences": links}}}}
    host.answers |= {f"{CALC}/commits/abc/pulls": ok([PULL]), "/graphql": [(status, answer, {})]}
    assert titles(github()) == [*issues, "Plus"]
    assert [query["variables"] for query in host.posted] == [
        {"owner": "team", "name": "calc", "number": 8}
    ]


def test_a_secondary_rate_limit_is_waited_for_once(host, github, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    limited = (403, {"message": "You have exceeded a secondary rate limit."}, {})
    host.answers[f"{CALC}/commits/abc/pulls"] = [limited, *ok([PULL])]
    host.answers[f"{CALC}/commits/def/pulls"] = [limited]
    host.answers[f"{CALC}/commits/fed/pulls"] = [(403, {"message": "Not accessible"}, {})]
    assert titles(github()) == ["Plus"]
    with pytest.raises(TrackerUnavailable, match=r"rate limit .* for 1 min$"):
        github().find("def", "")
    with pytest.raises(TrackerUnavailable, match="check the token"):
        github().find("fed", "")
    assert waits == [60, 60]


def test_only_a_settled_answer_is_cached(host, github):
    still_open = PULL | {"merged_at": None, "state": "open"}
    host.answers[f"{CALC}/commits/abc/pulls"] = [*ok([]), *ok([still_open]), *ok([PULL]), *ok([])]
    assert [titles(github()) for _ in range(4)] == [[], [], ["Plus"], ["Plus"]]


def test_a_commit_gets_its_ticket_once_pushed_and_none_from_the_template(repo, host, github):
    template = "Say which issue this closes:\n\n- [ ] Closes #1234 <!-- yours -->\n"
    start(repo, {".github/PULL_REQUEST_TEMPLATE.md": template})
    commit = fix_add(repo, message="Use a plus sign")
    repo.configure(tickets={"host": "github", "api_url": host.url, "project": "team/calc"})
    pulls = f"{CALC}/commits/{commit}/pulls"
    host.answers[pulls] = [(422, {"message": "No commit found for SHA"}, {})]
    assert "commits are not on" in repo.mine().warning_texts[0]

    host.answers[pulls] = ok([PULL | {"body": f"{REPORT}\r\n\r\n* Tested\r\n- [x] Closes #1234"}])
    (task,) = repo.mine().tasks
    assert [(p.source, p.reference) for p in task.facts.passages] == [("pull_request", "8")]
    assert not host.posted  # GraphQL needs a token.


def test_gitlab_takes_no_other_projects_request_and_no_issue_from_a_comment(host, tmp_path):
    project = "/projects/group%2Fcalc"
    description = "<!-- Closes #1234 -->\nCloses #1, #2"
    request = {"iid": 3, "state": "merged", "title": "Plus", "description": description}
    issues = [{"iid": 1234, "title": "No dark mode"}, {"iid": 2, "title": "Wrong sum"}]
    host.answers = {
        f"{project}/merge_requests/12": ok({"iid": 12, "state": "merged", "title": "Twelve"}),
        f"{project}/merge_requests/12/closes_issues": ok([]),
        f"{project}/repository/commits/abc/merge_requests": ok([request]),
        f"{project}/merge_requests/3/closes_issues": ok(issues),
    }
    settings = TicketSettings(api_url=host.url)
    tracker = open_host(settings, "https://gitlab.com/group/calc", Cache(tmp_path))
    assert titles(tracker, "See merge request other/project!12") == ["Wrong sum", "Plus"]
    assert titles(tracker, "See merge request group/calc!12") == ["Twelve"]


@pytest.mark.parametrize(
    ("remote", "api"),
    [
        ("https://user:word@www.GitHub.com/team/calc.git", "api.github.com/repos/team/calc"),
        ("ssh://git@ssh.github.com:443/team/calc.git", "api.github.com/repos/team/calc"),
        ("git@github.com-work:team/calc.git", "api.github.com/repos/team/calc"),
        ("work:team/calc", "api.github.com/repos/team/calc"),
        ("ssh://git@altssh.gitlab.com:443/a/b/c.git", "gitlab.com/api/v4/projects/a%2Fb%2Fc"),
        ("git@github.com-inside:team/calc.git", None),
        ("git@github.com.example.org:team/calc.git", None),
        ("../calc.d/calc.git", None),
        ("file:///srv/calc.git", None),
    ],
)
def test_the_host_is_found_behind_its_other_names(tmp_path, monkeypatch, remote, api):
    if not (ssh := shutil.which("ssh")):
        pytest.skip("needs ssh")
    hosts = "Host work\n HostName github.com\nHost github.com-inside\n HostName git.example.org\n"
    (tmp_path / "config").write_text(hosts)
    # ssh finds its config through the user database, whatever HOME is.
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    tracker = open_host(TicketSettings(), remote, Cache(tmp_path))
    assert (tracker and tracker.identity) == (api and f"https://{api}")
