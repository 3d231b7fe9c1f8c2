"""From a history to a verdict in each sandbox, with a project that needs nothing installed."""

import pytest
from support import projects
from support.sandboxes import ENGINES, IS_VIRTUAL_MACHINE, local_image

pytestmark = pytest.mark.skipif(not IS_VIRTUAL_MACHINE, reason="`make test-vm` runs it")


@pytest.mark.parametrize("kind", ["bubblewrap", *ENGINES])
def test_mine_run_and_compare_with_a_memory_kill_from_the_kernels_counter(repo, kept, kind):
    projects.shell(repo)
    hungry = {"command": "head -c 400M /dev/zero | tail", "envelope": {"memory": "128MiB"}}
    settings = {"container": {"image": local_image(kept)}} if kind in ENGINES else {}
    arms = {"fixes": {"command": "sed -i 's/a - b/a + b/' calc.sh"}, "hungry": hungry}
    repo.configure(arms=arms, sandbox=kind, tests={"command": "sh run-all.sh"}, **settings)
    before = {path.name for path in repo.root.iterdir()}
    assert len(repo.json("mine")["tasks"]) == 1
    repo.cli("run", "--yes")
    fixes, hungry = repo.attempts()
    sandbox = repo.project.runs.find().manifest.machine.sandbox
    assert (sandbox.kind, sandbox.enforced["memory"]) == (kind, "kernel")
    assert fixes.grade == "resolved"
    assert (hungry.stop, hungry.resources.memory_kills > 0) == ("out_of_memory", True)
    assert repo.json("compare")["verdict"] == "inconclusive"
    assert {path.name for path in repo.root.iterdir()} == before | {".fairtrial"}
