"""Downloading programs: mirrors, turning it off, and what is said."""

import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading

import pytest
import rattler

from fairtrial.environments.conda import CHANNEL, Downloader, NotProvided, channel_in_settings
from fairtrial.errors import BuildError
from fairtrial.files.cache import Cache
from fairtrial.output.progress import Progress


def add_package(folder, version):
    """Write a package whose one program holds its prefix, and return its entry for the index."""
    index = {"name": "tool", "version": version, "build": "0", "build_number": 0, "depends": []}
    index["subdir"] = folder.name
    entry = {"_path": "bin/tool", "path_type": "hardlink", "file_mode": "text"}
    paths = {"paths_version": 1, "paths": [entry | {"prefix_placeholder": "/PREFIX"}]}
    files = {"info/index.json": index, "info/paths.json": paths, "bin/tool": "/PREFIX"}
    path = folder / f"tool-{version}-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data := json.dumps(content).encode())
            archive.addfile(member, io.BytesIO(data))
    return path.name, index | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


@pytest.fixture
def mirror(tmp_path):
    for name, versions in ((str(rattler.Subdir.current()), ("1.9", "2.1", "21.0")), ("noarch", ())):
        (folder := tmp_path / "mirror" / name).mkdir(parents=True)
        packages = dict(add_package(folder, version) for version in versions)
        (folder / "repodata.json").write_text(json.dumps({"packages": packages}))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # The client hangs up on a 404 without reading it.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def downloader(tmp_path, source, notes=None):
    progress = Progress()
    progress.note = ([] if notes is None else notes).append
    return Downloader(Cache(tmp_path / "cache"), source, progress)


def test_a_program_is_announced_downloaded_once_and_set_up_for_a_neutral_folder(tmp_path, mirror):
    notes = []
    program = downloader(tmp_path, mirror, notes).provide("tool", "2")
    assert program.pin == "tool=2.1"
    assert not program.mount.writable
    assert (program.folder / "bin/tool").read_text() == '"/opt/programs/tool-2.1"'
    assert len(notes) == 1 and "tool 2.1" in notes[0] and mirror in notes[0]
    for version in ("2", "2.1"):
        assert downloader(tmp_path, f"{mirror}/gone", notes).provide("tool", version) == program
    assert len(notes) == 1


def test_a_lower_bound_gives_the_oldest_release_and_a_missing_version_is_named(tmp_path, mirror):
    assert downloader(tmp_path, mirror).provide("tool", ">=2").version == "2.1"
    with pytest.raises(NotProvided, match=r"tool 3 is not installed, .* has no such version"):
        downloader(tmp_path, mirror).provide("tool", "3")


def test_a_mirror_that_has_nothing_gives_one_message_without_its_password(tmp_path, mirror):
    with pytest.raises(BuildError) as caught:
        downloader(tmp_path, mirror.replace("//", "//me:hunter2secret@") + "/gone").provide("tool")
    assert "download_from" in str(caught.value)
    assert "hunter2secret" not in str(caught.value)


def test_downloads_can_be_turned_off(tmp_path):
    with pytest.raises(NotProvided, match="download_from: none"):
        downloader(tmp_path, "none").provide("tool", "2")


@pytest.mark.parametrize(
    "condarc, channel",
    [
        ("channel_alias: https://m.example/conda/", "https://m.example/conda/conda-forge"),
        ("custom_channels: {conda-forge: https://m.example}", "https://m.example/conda-forge"),
        ("mirrored_channels: {conda-forge: [https://m.example/cf]}", "https://m.example/cf"),
        ("channels: [main, https://m.example/conda-forge]", "https://m.example/conda-forge"),
        ("channels: [conda-forge]", CHANNEL),
        ("channels: [", CHANNEL),
    ],
)
def test_the_users_conda_settings_name_the_mirror(tmp_path, monkeypatch, condarc, channel):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CONDARC", "CONDA_CHANNEL_ALIAS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".condarc").write_text(condarc)
    assert channel_in_settings() == channel
