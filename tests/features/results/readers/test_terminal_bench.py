"""Terminal-Bench's results."""

from support.imported import load, pass_counts
from support.outside import (
    terminal_bench,
    write,
)


def test_terminal_bench_pools_repeats_but_not_models_that_it_does_not_name(tmp_path):
    for system, resolved in (("droid-opus", True), ("droid-gpt", None)):
        for run in (f"{system}/try_1", f"{system}/try_2"):
            write(tmp_path / run / "results.json", terminal_bench(run, {"a": resolved, "b": False}))
            write(tmp_path / run / "run_metadata.json", {"agent_name": "Droid", "model_name": None})
    source = load(tmp_path)
    assert pass_counts(source) == {"droid-gpt": (0, 4), "droid-opus": (2, 4)}
    assert {trial.tokens_in for trial in source.trials} == {None}
