"""Comparing the arms of two real runs."""


def test_across_runs_tasks_pair_by_content(calc):
    calc.configure(arms={"old": {"harness": "noop"}})
    calc.run()
    suite = calc.project.suite
    (suite.folder(calc.task("shout").id) / "prompt.md").write_text(
        "Make shout() return upper case, as its name says."
    )
    suite.folder(calc.task("add").id).rename(suite.folder("renamed"))
    calc.configure(arms={"new": {"harness": "reference"}}, tests={"regression_scope": []})
    calc.run()
    result = calc.json("compare", "1", "2", "--baseline", "old", "--candidate", "new")
    assert result["tasks"] == 1
    assert len(result["left_out"]) == 2
    for part in ("not interleaved", "graders differ", "Left out"):
        assert part in " ".join(result["warnings"])
