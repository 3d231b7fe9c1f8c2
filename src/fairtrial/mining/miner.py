"""One candidate to one task, or to the reason why not."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fairtrial.config.settings import TestSettings
from fairtrial.errors import BuildError
from fairtrial.git import Repository, make_patch
from fairtrial.grading.bench import Bench
from fairtrial.grading.grader import Grader, Proof
from fairtrial.grading.verdict import files_of
from fairtrial.mining.candidates import Candidate, Rejected, test_files
from fairtrial.mining.labels import added_packages, guess_category
from fairtrial.mining.prompt import title_of, write_prompt
from fairtrial.mining.targets import Found, find_targets
from fairtrial.records.files import Changes
from fairtrial.records.task import Task, TaskFacts
from fairtrial.store.snapshots import Snapshots
from fairtrial.toolchains.base import Checkout, Request
from fairtrial.toolchains.builder import Builder
from fairtrial.toolchains.environments import build_environment, resolve_environment
from fairtrial.toolchains.registry import toolchain_named

MINER_VERSION = 1


@dataclass(frozen=True)
class Miner:
    repository: Repository
    builder: Builder
    toolchain: str
    settings: TestSettings
    path: str

    def mine(self, candidate: Candidate) -> Task:
        change, repository = candidate.change, self.repository
        assert change.base
        base = Checkout(change.base, Snapshots(self.builder.cache).files(repository, change.base))
        changes = repository.changes(candidate.changed)
        hidden = {path: file for path, file in changes.items() if candidate.is_hidden(path)}
        fix = {path: file for path, file in changes.items() if path not in hidden}
        bench, found = self._validate(candidate, base, hidden, fix)
        prompt, passages = write_prompt(change, base.tree, fix)
        manifests = {path: fix[path] for path in candidate.having("manifest") if path in fix}
        name = re.sub(r"[^A-Za-z0-9._-]+", "-", self.path.rpartition("/")[2]).strip("._-")
        facts = TaskFacts(
            id=f"{name or repository.name}-{change.commit.id[:8]}",
            title=title_of(change),
            repository=repository.name,
            commit=change.commit.id,
            base=change.base,
            date=change.commit.date,
            category=guess_category(title_of(change), prompt),
            flags=tuple(added_packages(bench.environment, base.tree, manifests)),
            passages=passages,
            test_files=tuple(files_of(found.targets)),
            targets=tuple(found.targets),
            quarantined=tuple(found.quarantined),
            seconds=found.seconds,
            environment=bench.environment,
        )
        task = Task(facts, prompt, make_patch(base.tree, hidden), make_patch(base.tree, fix))
        # What was just seen is the proof that a run would otherwise begin with.
        proof = Proof(targets=facts.targets, seconds=found.seconds)
        Grader(task, bench, self.builder.cache, None).keep(proof, found.warm)
        return task

    def _validate(
        self, candidate: Candidate, base: Checkout, hidden: Changes, fix: Changes
    ) -> tuple[Bench, Found]:
        """Try the packages meant for tests, and then, if something is missing, all of them."""
        first: Rejected | None = None
        tried = []
        for wide in (False, True):
            request = Request(
                base,
                {**fix, **hidden},
                self.path,
                candidate.change.commit.date,
                lambda: self._version(base.commit),
                self.settings,
                wide,
            )
            files = test_files(
                candidate, toolchain_named(self.toolchain), request.reference, self.path
            )
            if not files:
                raise Rejected("no_tests", "it changes test data that no test file seems to use")
            try:
                environment = resolve_environment(self.builder, self.toolchain, request)
                if environment in tried:
                    break
                tried.append(environment)
                built = build_environment(self.builder, environment, base)
                sandbox, envelope = self.builder.sandbox, self.settings.envelope
                bench = Bench(sandbox, environment, built, base, hidden, fix, envelope)
                return bench, find_targets(bench, files, bench.canary(self.builder.cache))
            except BuildError as error:
                raise first or Rejected("environment", error.cause, error.fix) from None
            except Rejected as rejected:
                if rejected.kind not in ("environment", "tests_fail", "no_tests_ran"):
                    raise
                first = first or rejected
        assert first
        raise first

    def _version(self, commit: str) -> str:
        """What a tool that reads git tags would have called the base."""
        tag, distance = self.repository.describe(commit) or ("0.1.0", 1)
        found = re.search(r"\d+(\.\d+)*", tag)
        numbers = [*map(int, (found[0] if found else "0").split(".")), 0, 0][:3]
        if distance:
            numbers[-1] += 1
        return ".".join(map(str, numbers)) + (f".dev{distance}" if distance else "")
