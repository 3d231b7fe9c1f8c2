"""Prompts, tickets and fairness flags."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.model import Say
from support.repos import SOURCE, fix_add, start

from fairtrial.config.settings import TicketSettings
from fairtrial.features.mine.definitions import definitions
from fairtrial.features.mine.prompt import clean
from fairtrial.features.mine.tickets.base import Unavailable
from fairtrial.features.mine.tickets.export import Export
from fairtrial.features.mine.tickets.hosts import open_host
from fairtrial.files.cache import Cache
from fairtrial.selection.fairness import fairness_flags

REPORT = "Adding one and two gives minus one, where I would expect to get three."


def flags(task):
    return {flag.name: flag.evidence for flag in fairness_flags(task)}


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


def test_names_that_tests_need_are_stated_and_wording_that_is_not_is_flagged(repo):
    start(repo)
    source = (
        SOURCE
        + """

def _digits(text):
    return text.isdigit()


def parse(text, *, base=10):
    if not _digits(text):
        raise ValueError(f"{text} holds no whole number")
    return int(text, base)
"""
    )
    tests = """\
import pytest
from calc import parse


def test_parse_refuses():
    with pytest.raises(ValueError, match="no whole number"):
        parse("x")
"""
    message = (
        "Read numbers from text, and refuse any text that is not one\n\nAdds test_parse_refuses."
    )
    repo.commit(message, {"src/calc/__init__.py": source, "tests/test_parse.py": tests})
    (task,) = repo.mine().tasks
    assert "`def parse(text, *, base=10)` in `src/calc/__init__.py`" in task.prompt
    assert not any(word in task.prompt for word in ("_digits", "int(text", "test_parse"))
    assert (flags(task), task.prompt_kind) == (
        {"unstated_wording": '"no whole number"'},
        "enriched",
    )

    repo.configure(arms={"best": {"harness": "reference"}})
    assert "1 unstated_wording" in repo.cli("run", code=2).stderr
    prompt = repo.project.suite.folder(task.id) / "prompt.md"
    prompt.write_text(f'{task.prompt}\n\nThe error says "no whole number".')
    repo.configure(arms={"best": {"harness": "reference"}}, tests={"env": {"MODE": "test"}})
    (again,) = repo.mine().tasks
    assert (flags(again), again.prompt_kind, again.facts.environment.variables) == (
        {},
        "edited",
        {"MODE": "test"},
    )
    assert repo.run().ran == 1


@pytest.mark.parametrize(
    "prompt, flag",
    [
        ("Fix add (#12)", "thin_prompt"),
        (f"{REPORT} Write `return a + b  # add` there.", "prompt_has_fix"),
    ],
)
def test_a_flagged_task_is_left_out_until_it_is_accepted(calc, prompt, flag):
    task = calc.task("add")
    (calc.project.suite.folder(task.id) / "prompt.md").write_text(prompt)
    calc.configure(arms={"idle": {"harness": "noop"}})
    assert f"1 flagged task (1 {flag})" in calc.cli("run").stderr
    assert len(calc.attempts()) == 1
    calc.cli("tasks", "accept", task.id)
    calc.mine()
    assert calc.run().ran == 2


def test_trailers_and_links_to_the_fix_are_stripped():
    text = (
        "Fix it (#4)\n\nFixes #3. See https://example.org/a/b/pull/4/files\nColour #123456a, "
        "{pr}`4`\n\nCo-authored-by: x <y@z>"
    )
    assert " ".join(clean(text).split()) == "Fix it Colour #123456a,"


def test_colours_and_code_survive_cleaning():
    text = "Group-by #333333, since #12, keeps `<!-- it -->`."
    assert clean(text) == "Group-by #333333, since an earlier change, keeps `<!-- it -->`."


@pytest.mark.parametrize(
    "path, text, signatures",
    [
        (
            "a.ts",
            "export function cut(\n  a: string,\n): string {\n  return a;\n}\n",
            ["export function cut(a: string): string"],
        ),
        (
            "a.js",
            "const cut = (a, b) => a + b;\nconst LIMIT = 41;\n",
            ["const cut = (a, b)", "const LIMIT"],
        ),
        (
            "a.go",
            "type T struct {\n\tOk bool // yes\n}\nfunc (t T) Cut(a int) error {\n\terr = nil\n}\n",
            ["type T struct", "T.Ok bool", "func (t T) Cut(a int) error"],
        ),
    ],
)
def test_signatures_have_no_bodies(path, text, signatures):
    assert [found.signature for found in definitions(path, text).values()] == signatures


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
    assert (mined.tasks[0].prompt, "rate limit" in mined.warnings[0]) == ("Use a plus sign", True)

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
    assert (task.prompt, task.prompt_kind, task.facts.category) == (
        f"Wrong sum\n\n{REPORT}",
        "ticket",
        "bugfix",
    )
    assert [(p.source, p.reference) for p in task.facts.passages] == [("issue", "7")]
    assert {token for _, token in host.seen} == {"Bearer made-up"}


def test_gitlab_gives_the_issue_that_a_merge_request_closes(host, tmp_path):
    start = "/projects/group%2Fcalc"
    host.answers = {
        f"{start}/repository/commits/abc/merge_requests": [
            (200, [{"iid": 3, "state": "merged", "title": "Plus"}], {})
        ],
        f"{start}/merge_requests/3/closes_issues": [
            (200, [{"iid": 2, "title": "Wrong sum", "description": REPORT}], {})
        ],
        f"{start}/repository/commits/def/merge_requests": [
            (302, {}, {"location": "http://127.0.0.1:1/"})
        ],
    }
    settings = TicketSettings(host="gitlab", api_url=host.url)
    tracker = open_host(settings, "git@git.example.org:group/calc.git", Cache(tmp_path))
    assert [(t.kind, t.id, t.body) for t in tracker.find("abc", "")] == [
        ("issue", "2", REPORT),
        ("pull_request", "3", ""),
    ]
    with pytest.raises(Unavailable, match="another host"):
        tracker.find("def", "")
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
    export = Export(tmp_path / "tickets")
    assert [(t.title, t.body) for t in export.find("abc", "calc-7: use a plus")] == [
        ("Wrong sum", REPORT)
    ]
    assert not export.find("abc", "CALC-71")


def test_a_model_rewrites_a_thin_prompt_without_seeing_the_fix(calc, model):
    task = calc.task("add")
    (calc.project.suite.folder(task.id) / "prompt.md").write_text("Fix add")
    calc.configure(arms={"best": {"harness": "reference"}}, providers=model.providers)
    model.script = lambda request: Say(REPORT)
    done = calc.json("tasks", "rewrite", "--model", "claude-sonnet-4-5", "--yes")
    assert [(t["prompt"], t["prompt_kind"], t["flags"]) for t in done["tasks"]] == [
        (REPORT, "model-written", [])
    ]
    assert (done["cost_usd"] > 0, b"a + b" in model.requests[0].raw) == (True, False)
    calc.run()
    assert calc.json("report")["arms"][0]["prompt_kinds"].keys() == {"history", "model-written"}
