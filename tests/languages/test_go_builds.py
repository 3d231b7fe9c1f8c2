"""Go's compiled code is carried from run to run, and never from the fix to a patch."""

import gzip

import pytest
from support import projects

from fairtrial.output.progress import Progress
from fairtrial.running.local_context import open_context, trial_settings


@pytest.mark.slow
def test_what_is_kept_for_grading_was_compiled_from_the_base_alone(repo):
    source = projects.go(repo)
    word = '\nfunc Word() string { return "%s" }\n'
    text = (repo.root / source).read_text()
    repo.commit("Start on Word", {source: text + word % "before-the-fix"})
    test = 'package calc\nimport "testing"\nfunc TestWord(t *testing.T) {\n%s\n}\n'
    check = "if len(Word()) != 10 { t.Fail() }"
    files = {source: text + word % "fixed-word", "word_test.go": test % check}
    repo.commit("Make Word return a word of ten letters, as its callers expect", files)
    (task,) = repo.mine(last=1).tasks
    with open_context(repo.project, None, Progress()) as context:
        key = context.grader(task, trial_settings(repo.project, 0, [task])).key
    compiled = gzip.decompress(repo.project.cache.read("warm", key))
    assert b"before-the-fix" in compiled
    assert b"fixed-word" not in compiled
