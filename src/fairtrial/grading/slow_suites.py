"""Check a patch against its nearest tests, where the whole suite takes longer than is allowed."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairtrial.files.trees import Changes
from fairtrial.grading.reach import TestsInReach
from fairtrial.grading.regressions import Regressions, RegressionScope
from fairtrial.grading.test_runner import TaskTestRunner

# The time of these tells how many more will fit.
FIRST_FILES = 10


class NearestTests:
    """The part of the `whole` scope that can reach a patch, and that takes about `seconds`.

    The task's `own_files`, which hold its targets, are always among them.
    """

    def __init__(
        self,
        whole: RegressionScope,
        runner: TaskTestRunner,
        own_files: Sequence[str],
        seconds: float,
    ) -> None:
        self._own_files = own_files
        self._whole = whole
        self._runner = runner
        self._seconds = seconds
        self._part = functools.cache(whole.part)

    @functools.cached_property
    def _reach(self) -> TestsInReach:
        runner = self._runner
        folder = runner.environment.path
        return TestsInReach(runner.language.rules, runner.reference, folder, self._whole.test_files)

    def find_regressions(self, patch: Changes) -> Regressions:
        """Return what a patch breaks among them."""
        for scope in self.scopes_for(patch):
            found = scope.find_regressions(patch, scope.reference_suite())
            if found.check != "complete" or found.broken or found.unfixed:
                break
        # A check that was cut short says so, since it is tried again.
        return found if found.reason else found._replace(check="partial", reason="narrowed")

    def scopes_for(self, patch: Changes) -> Iterator[RegressionScope]:
        """Yield the nearest tests, and then as many more as there is time for.

        Patches to the same files get the same tests.
        """
        hidden = self._whole.test_files.intersection(self._runner.hidden) | set(self._own_files)
        nearest = [path for path in self._reach.nearest_first(patch) if path not in hidden]
        first_files = (*sorted(hidden), *nearest[:FIRST_FILES])
        first = self._usable_part(first_files)
        yield first
        seconds = first.reference_suite().seconds
        seconds_for_each = max(seconds, 0.01) / len(first_files)
        more = max(0, int((self._seconds - seconds) / seconds_for_each))
        if further_files := tuple(nearest[FIRST_FILES : FIRST_FILES + more]):
            yield self._usable_part(further_files)

    def _usable_part(self, files: tuple[str, ...]) -> RegressionScope:
        """Return the scope of some files, without any folder whose tests cannot be run here.

        The project's own settings may leave such a folder out, and it would end the whole run.
        """
        if self._part(files).reference_suite().complete:
            return self._part(files)
        by_folder = defaultdict(list)
        for path in files:
            by_folder[posixpath.dirname(path)].append(path)
        groups = [tuple(group) for group in by_folder.values()]
        usable = [
            p for group in groups if self._part(group).reference_suite().complete for p in group
        ]
        return self._part(tuple(usable) or files)
