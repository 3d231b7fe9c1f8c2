"""Find the tasks whose change history undoes or repeats, by comparing the lines of commits."""

import re
from collections import defaultdict
from collections.abc import Sequence

from fairtrial.features.mine.edits import Edits, edits_of, in_files, inverse, without_style
from fairtrial.git import Repository
from fairtrial.records.task import REAPPLIES, Flag, Task

REVERT_FLAGS = ("reverted", "reverts", REAPPLIES)
# How many commits to the tasks' files are read, from the newest back.
MAX_COMMITS = 3000
_MOST_OF_THE_EDITS = 0.6
_REVERT_MESSAGE = re.compile(r"This reverts commit ([0-9a-f]{7,64})")


def revert_flags(repository: Repository, tasks: Sequence[Task]) -> dict[str, list[Flag]]:
    """Return the flags of each task, by its id."""
    fixes = {task.id: without_style(edits_of(task.fix or b"")) for task in tasks}
    history = _History(repository, {edit.path for fix in fixes.values() for edit in fix})
    return {task.id: history.flags(task, fixes[task.id]) for task in tasks}


class _History:
    """The edits that recent commits made to some files."""

    def __init__(self, repository: Repository, paths: set[str]) -> None:
        self.repository = repository
        self.edits: dict[str, Edits] = {}
        self.commits_by_path: dict[str, set[str]] = defaultdict(set)
        for commit, patch in repository.patches(sorted(paths), MAX_COMMITS):
            self.edits[commit] = edits_of(patch)
            for edit in self.edits[commit]:
                self.commits_by_path[edit.path].add(commit)
        self.stated_reverts = [
            (commit.id, reverted)
            for commit in repository.log("--grep=This reverts commit", "HEAD", "--")
            for reverted in _REVERT_MESSAGE.findall(commit.message)
        ]

    def flags(self, task: Task, fix: Edits) -> list[Flag]:
        commit, base = task.facts.commit, task.facts.base
        assert commit
        is_ancestor = self.repository.is_ancestor
        opposites = self._commits_that_make(inverse(fix))
        later = [other for other in opposites if is_ancestor(commit, other)]
        later += [other for other, reverted in self.stated_reverts if commit.startswith(reverted)]
        earlier = [other for other in opposites if is_ancestor(other, base)]
        originals = []
        if earlier:
            copies = self._commits_that_make(fix, among_others=True)
            originals = [other for other in copies if is_ancestor(other, earlier[0])]
        earlier += [reverted for other, reverted in self.stated_reverts if other == commit]
        flags = []
        if later:
            flags.append(Flag(name="reverted", evidence=f"{later[0][:8]} undoes it"))
        if originals:
            evidence = (
                f"it repeats {originals[0][:8]}, which {earlier[0][:8]} undid, so an agent can "
                "read the fix in the history"
            )
            flags.append(Flag(name=REAPPLIES, evidence=evidence))
        elif earlier:
            flags.append(Flag(name="reverts", evidence=f"it undoes {earlier[0][:8]}"))
        return flags

    def _commits_that_make(self, wanted: Edits, *, among_others: bool = False) -> list[str]:
        """Return the commits that make most of these edits, newest first.

        Unless `among_others`, a commit that mostly does something else to the files is left out.
        """
        paths = {edit.path for edit in wanted}
        nearby = {commit for path in paths for commit in self.commits_by_path[path]}

        def matches(edits: Edits) -> bool:
            shared = wanted & edits
            if len(shared) < _MOST_OF_THE_EDITS * len(wanted):
                return False
            # Any rewrite removes lines, but only a revert also puts the earlier ones back.
            is_replacement = len({edit.is_added for edit in shared}) == 2
            is_most_of_commit = len(shared) >= _MOST_OF_THE_EDITS * len(in_files(edits, paths))
            return is_most_of_commit or among_others or (is_replacement and len(shared) > 2)

        found = [
            commit for commit in self.edits if commit in nearby and matches(self.edits[commit])
        ]
        # Seen alone, a file that was moved looks deleted or new.
        return [
            commit
            for commit in found
            if matches(edits_of(self.repository.diff(f"{commit}^", commit, find_renames=True)))
        ]
