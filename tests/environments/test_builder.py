"""Private package indexes, and their credentials."""

import http.server
import threading
import zipfile
from base64 import b64encode

import pytest
from support.repos import PYPROJECT, fix_add, start


@pytest.mark.slow
def test_a_private_index_gets_its_password_from_the_build_step_only(repo, tmp_path, monkeypatch):
    password, wheel = (
        "made-up-password-91c7",
        tmp_path / "index/house-rules/house_rules-1.0-py3-none-any.whl",
    )
    wheel.parent.mkdir(parents=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("house_rules.py", "THREE = 3")
        about = {
            "METADATA": "Metadata-Version: 2.1\nName: house-rules\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }
        for name, text in about.items():
            archive.writestr(f"house_rules-1.0.dist-info/{name}", text)

    class Index(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            self.directory = str(tmp_path / "index")
            is_known = (
                self.headers["authorization"]
                == f"Basic {b64encode(f'team:{password}'.encode()).decode()}"
            )
            return super().do_GET() if is_known else self.send_error(401)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_INDEX_HOUSE_USERNAME", "team")
        monkeypatch.setenv("UV_INDEX_HOUSE_PASSWORD", password)
        index = (
            f'[[tool.uv.index]]\nname = "house"\nurl = "http://127.0.0.1:{server.server_port}"\n'
        )
        start(
            repo,
            {
                "pyproject.toml": PYPROJECT.replace('["pytest"]', '["pytest", "house-rules"]')
                + index
            },
        )
        fix_add(
            repo,
            (
                "import calc, house_rules\ndef test_add(): assert calc.add(1, 2) == "
                "house_rules.THREE\n"
            ),
        )
        mined = repo.mine()
        server.shutdown()
    assert mined.tasks, mined.rejected
    attempt = repo.attempt(
        "env; python -c 'import house_rules' && echo imported; grep -rs made-up-pass ~"
    )
    log = repo.stored(attempt, "agent.log")
    assert "imported" in log
    assert password not in log
    assert not any(
        password.encode() in p.read_bytes()
        for p in repo.root.glob(".fairtrial/**/*")
        if p.is_file()
    )
