"""What a job changed, seen from outside."""

from support.jobs import job, run

from fairtrial.files.ownership import make_folder
from fairtrial.files.trees import SYMLINK, File, list_files


def test_reports_every_kind_of_change_and_leaves_the_layer_alone(sandbox, layer):
    before = {name: (layer / name).read_bytes() for name in list_files(layer)}
    script = """cd project; echo new >new; rm old; rm -r pkg; mkdir pkg; echo again >pkg/a
        ln -s /etc/passwd link; mkfifo pipe; mkdir shut; echo s >shut/s; chmod 0 shut/s shut"""
    with sandbox.run(job(script, layers=[layer])) as finished:
        touched = dict(finished.disk.touched_paths("project", lambda *_: False))
        assert finished.disk.read_written("project/link", 99) == File(b"/etc/passwd", SYMLINK)
        assert finished.disk.read_written("project/shut/s", 99) == File(b"s\n")
    present = {path.removeprefix("project/") for path, size in touched.items() if size is not None}
    assert present == {"new", "pkg/a", "link", "shut/s"}
    assert {p for p, size in touched.items() if size is None} == {
        "project/old",
        "project/pkg/deep/b",
    }
    assert before == {name: (layer / name).read_bytes() for name in list_files(layer)}


def test_a_link_left_by_the_job_is_never_followed(sandbox, layer, tmp_path):
    (tmp_path / "secret").write_text("secret")
    with sandbox.run(job(f"rm -r project; ln -s {tmp_path} project", layers=[layer])) as finished:
        assert finished.disk.read_written("project/secret", 99) is None
        assert {size for _, size in finished.disk.touched_paths("project", lambda *_: False)} == {
            None
        }


def test_what_one_job_writes_can_be_a_layer_for_the_next(sandbox, tmp_path):
    with sandbox.run(job("mkdir -p kept/in lost; echo $HOME >kept/in/f; touch lost/f")) as finished:
        finished.disk.save_as_layer(made := make_folder(tmp_path / "made"), keep=["kept"])
    assert run(sandbox, '[ "$(cat kept/in/f)" = $HOME -a ! -e lost ]', layers=[made]).exit_code == 0
