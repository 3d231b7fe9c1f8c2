"""What a job cannot see."""

import os
from pathlib import Path

from support.jobs import run

from fairtrial.sandbox.base import Mount


def test_the_hosts_variables_are_not_inherited(sandbox, monkeypatch):
    monkeypatch.setenv("PLANTED", "planted-value")
    assert "planted-value" not in run(sandbox, "env").log


def test_a_job_with_no_network_is_not_sent_to_the_hosts_proxy(isolated, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://ann:password@proxy.test:3128")
    assert "proxy.test" not in run(isolated, "env").log


def test_there_is_no_network_and_no_view_of_the_host(isolated, model, tmp_path):
    (tmp_path / "secret").write_text("secret")
    port = model.url.rpartition(":")[2]
    script = f"""(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo connected
        cat {tmp_path}/secret {Path.home()}/.profile /etc/shadow 2>/dev/null
        tail -n +3 /proc/net/dev | grep -v lo:; [ -e /proc/{os.getpid()}/cwd ] && echo process"""
    assert run(isolated, script).log == ""


def test_mounts_are_read_only_and_hidden_paths_are_empty(isolated, tmp_path):
    (tmp_path / "tool/copy").mkdir(parents=True)
    (tmp_path / "tool/copy/answer").write_text("answer")
    (tmp_path / "tool/note").write_text("note")
    (tmp_path / "tool").chmod(0o700)
    script = (
        "cd /opt/t; cat note; ls copy; touch new /usr/new 2>/dev/null; ls new /usr/new 2>/dev/null"
    )
    place = tmp_path / "tool"
    options = {"mounts": [Mount.in_place(place)], "hidden": [place / "copy"]}
    assert run(isolated, script.replace("/opt/t", str(place)), **options).log == "note"


def test_a_path_is_hidden_in_a_mount_that_comes_from_a_hidden_folder(isolated, tmp_path):
    tool = tmp_path / "cache/tool"
    (tool / "copy").mkdir(parents=True)
    (tool / "copy/answer").write_text("answer")
    (tool / "note").write_text("note")
    options = {"mounts": [Mount(tool, "/opt/t")], "hidden": [tmp_path / "cache", tool / "copy"]}
    assert run(isolated, "cd /opt/t; cat note copy/answer 2>/dev/null", **options).log == "note"
