"""What an agent can and cannot see."""


def test_no_object_from_the_future_is_in_the_workspace(calc):
    fix = calc.task("add").facts.commit
    calc.git("tag", "v2", fix)
    calc.git("branch", "later", fix)
    calc.git("update-ref", "refs/remotes/origin/main", fix)
    dangling = calc.commit("Dangling", {"x": "answer"})
    calc.git("reset", "-q", "--hard", "HEAD~")
    # The later task's history is built first, so that there is a cache to leak from.
    calc.attempt("true", "shout")
    listing = "git cat-file --batch-all-objects --batch-check='%(objectname)'"
    attempt = calc.attempt(f"set -e; {listing}; git status --short; git fsck; git remote; git tag")
    past = calc.git("rev-list", "--objects", "--no-object-names", f"{fix}~").split()
    assert sorted(calc.stored(attempt, "agent.log").split()) == sorted(past)
    assert dangling not in past


def test_nothing_that_the_agent_sees_speaks_of_an_evaluation(calc):
    command = f"""env; id; hostname; cat /proc/self/mountinfo /proc/self/cgroup
        cat $PROMPT_FILE .git/config /proc/1/environ
        ls -aR ~ | grep -v '\\.py'; ls -l /proc/self/fd; ls {calc.root}/ 2>/dev/null"""
    log = calc.stored(calc.attempt(command), "agent.log").lower()
    assert "fix add()" in log
    assert not [
        word for word in ("fairtrial", "trial", "evaluat", "benchmark", "test_sum") if word in log
    ]


def test_a_mounted_copy_of_the_project_is_hidden(calc, tmp_path):
    calc.git("clone", "-q", ".", str(tmp_path / "tools/clone"))
    command = (
        f"cd {tmp_path}; grep -rl -e 'a + b' -e test_sum .; git -C tools/clone log 2>/dev/null; "
        "ls tools"
    )
    attempt = calc.attempt(command, mounts=[str(tmp_path)])
    assert calc.stored(attempt, "agent.log") == "clone\n"
