"""What is taken from a workspace and what is left out, in every kind of sandbox."""

import os

import pytest
from support.jobs import job
from support.sandboxes import KINDS, open_kind

from fairtrial.errors import Cancelled
from fairtrial.files.ownership import make_folder
from fairtrial.files.trees import File
from fairtrial.grading import capture as capturing
from fairtrial.languages.installer import Checkout
from fairtrial.sandbox import grace
from fairtrial.sandbox.disk import OverlayDisk

BASE = {
    ".gitignore": "lib/\nbuild/\nenv/\nwork/\n*.dat\n",
    "app/main.py": "pass\n",
    **{f"vendor/{number}.txt": "x" for number in range(20)},
}
FIX = "echo 'import costs' >app/main.py"
NEST = 'python3 -c \'import os\nfor _ in range({}): os.mkdir("d"); os.chdir("d")\nopen("f", "w")\''
every_sandbox = pytest.mark.parametrize("sandbox", KINDS, indirect=True)


@pytest.fixture
def sandbox(request, cache, kept):
    with open_kind(getattr(request, "param", "bubblewrap"), cache, kept) as opened:
        yield opened


@pytest.fixture
def base(tmp_path):
    layer = make_folder(tmp_path / "layer")
    files = {f"project/{path}": File(text.encode()) for path, text in BASE.items()}
    OverlayDisk(layer, []).write_files(files)
    return Checkout("0" * 40, layer)


@pytest.fixture
def take(sandbox, base):
    """Return a function that runs a script, and gives its changes and what is said to be lost."""

    def take(script):
        with sandbox.run(job(f"set -e; cd project; {script}", layers=[base.layer])) as finished:
            assert finished.exit_code == 0, finished.log
            captured = capturing.capture(finished.disk, base, ())
        assert not finished.disk.root.exists()
        return captured.changes, "".join(flag.evidence for flag in captured.flags)

    return take


@every_sandbox
def test_hidden_source_is_taken_without_builds_environments_or_caches(take):
    changes, left_out = take(
        f"""{FIX}; mkdir -p app/lib build/lib/app env/lib work app/lib/__pycache__ node_modules/x
        touch app/lib/costs.py app/lib/__pycache__/costs.pyc build/lib/app/main.py
        touch env/pyvenv.cfg env/lib/six.py work/CACHEDIR.TAG work/a.rs node_modules/x/a.js"""
    )
    assert (set(changes), left_out) == ({"app/main.py", "app/lib/costs.py"}, "")


@pytest.mark.parametrize(
    "then",
    [
        "true",
        "git -c user.name=a -c user.email=a@b commit -qm x",
        "git update-index --index-version 4",
        "git update-index --split-index",
        "touch app/later; git add -N app/later; rm app/later",
    ],
)
def test_a_file_added_by_force_is_taken(take, then):
    changes, left_out = take(
        f"""git init -q; git add -A; mkdir build; touch build/rates.dat build/rest.dat
        git add -f build/rates.dat; {then}"""
    )
    assert (set(changes), left_out) == ({"build/rates.dat"}, "")


@pytest.mark.parametrize(
    "script, named",
    [
        ("touch prices.dat", "prices.dat: git ignores it"),
        ("touch prices.dat; mkdir .git; printf 'DIRC\\0\\0\\0\\4zzzzzz' >.git/index", "prices.dat"),
        (
            "git init -q; mkdir node_modules; touch node_modules/a.js; git add -f node_modules",
            "node_modules/a.js: it belongs to a tool",
        ),
    ],
)
def test_a_file_that_might_matter_is_named_when_it_is_left_out(take, script, named):
    changes, left_out = take(script)
    assert not changes
    assert named in left_out


def test_an_invalid_line_in_a_gitignore_spoils_no_other(take):
    changes, _ = take("printf '[z-a]\\n!\\n*.log\\n' >app/.gitignore; touch app/run.log app/notes")
    assert set(changes) == {"app/.gitignore", "app/notes"}


@every_sandbox
def test_deletions_count_toward_no_limit(take, monkeypatch):
    monkeypatch.setattr(capturing, "MAX_NEW_FILES", 5)
    changes, left_out = take(f"mv vendor/0.txt zero.txt; rm -r vendor; {FIX}; echo 1 >app/costs.py")
    assert {path for path in changes if changes[path]} == {
        "app/main.py",
        "app/costs.py",
        "zero.txt",
    }
    assert (len(changes), left_out) == (23, "")


def test_a_crowd_of_new_files_displaces_neither_an_edit_nor_the_module_it_imports(
    take, monkeypatch
):
    monkeypatch.setattr(capturing, "MAX_NEW_FILES", 5)
    changes, left_out = take(
        f"{FIX}; mkdir app/lib; seq 99 | tee app/lib/costs.py >app/costs.py; "
        "touch $(seq -f a%g.py 20)"
    )
    assert {"app/main.py", "app/costs.py", "app/lib/costs.py"} <= changes.keys()
    assert left_out.startswith("17 left out")


@every_sandbox
def test_folders_beyond_the_depth_limit_are_reported_and_removed(take):
    changes, left_out = take(f"{FIX}; {NEST.format(64)}; cd app; {NEST.format(2500)}")
    assert set(changes) == {"app/main.py", "d/" * 64 + "f"}
    assert "up to 64 folders" in left_out


def test_the_cost_of_capture_is_in_proportion_to_the_number_of_folders(take, monkeypatch):
    calls = []
    lstat = os.lstat
    monkeypatch.setattr(os, "lstat", lambda *args, **kw: calls.append(1) or lstat(*args, **kw))
    counts = []
    for depth in (15, 60):
        calls.clear()
        take(NEST.format(depth))
        counts.append(len(calls))
    assert counts[1] < 5 * counts[0]


@every_sandbox
def test_an_interruption_ends_capture_only_after_a_grace(sandbox, base, monkeypatch):
    with sandbox.run(job(f"cd project; {FIX}", layers=[base.layer])) as finished:
        sandbox.cancel()
        monkeypatch.setattr(grace, "GRACE_SECONDS", 600)
        assert set(capturing.capture(finished.disk, base, ()).changes) == {"app/main.py"}
        monkeypatch.setattr(grace.time, "monotonic", lambda: float("inf"))
        with pytest.raises(Cancelled):
            capturing.capture(finished.disk, base, ())
        monkeypatch.undo()
