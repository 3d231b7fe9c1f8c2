"""Find a set-up under which a few of a project's tests pass, before any change is examined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fairtrial.environments.logs import first_error, keep_log
from fairtrial.environments.servers import SERVERS
from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError
from fairtrial.features.mine.candidates import CommitTree, Rejected
from fairtrial.features.mine.failures import errors_in, why_none_passed
from fairtrial.features.mine.hints.setups import Hints, Setup
from fairtrial.features.mine.tries import Try
from fairtrial.features.mine.validation import ChangeValidator, RunnerBuilder
from fairtrial.files.trees import Tree, read_text
from fairtrial.git import Commit
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.detection import test_files
from fairtrial.languages.registry import language_of_file
from fairtrial.output.format import format_list, plural
from fairtrial.records.task import Environment

FEW_CANDIDATES = 3
SAMPLE_FILES = 5
MOST_SAMPLED_FUNCTIONS = 200
# Many projects have a few tests that need the internet, or a program that we lack.
ENOUGH_PASSING = 0.9
SECONDS_FOR_SAMPLE = 240
MOST_NAMED = 3


@dataclass(frozen=True)
class WorkingSetup:
    """A try under which `passed` of `total` sampled tests passed at a commit.

    `failed` holds the other tests, and `broken` the sampled files that could not be loaded. Each
    comes with its error.
    """

    way: Try
    environment: Environment
    commit: str
    passed: int
    total: int
    failed: Mapping[str, str]
    broken: Mapping[str, str]

    @property
    def failing(self) -> list[str]:
        """The sampled tests and files that did not pass."""
        return sorted([*self.failed, *self.broken])

    @property
    def setup(self) -> Setup:
        return self.way.setup

    @property
    def for_other_commits(self) -> Try:
        """The try to begin with elsewhere in history."""
        skipped = self.environment.skipped_packages
        return replace(self.way, needs=(), has_new_packages=False, skipped=skipped)

    @property
    def may_not_need_its_services(self) -> bool:
        """Whether it has services only because CI starts them: nothing is known to use them."""
        setup = self.setup
        is_used = self.way.needs or setup.variables or setup.env_files or setup.prepare
        return bool(setup.services) and not is_used

    @property
    def parts(self) -> list[str]:
        """What it consists of, in words."""
        environment = self.environment
        parts = [f"{environment.toolchain} {environment.runtime or ''}".strip(), environment.runner]
        for name, service in environment.services.items():
            server = SERVERS[service.server].title if service.server else name
            parts.append(f"{server} {service.version}".strip())
        if environment.learned_variables:
            parts.append(plural(len(environment.learned_variables), "variable"))
        parts += environment.env_files
        parts += [f"`{step}`" for step in environment.prepare]
        parts += self.way.packages
        if skipped := environment.skipped_packages:
            parts.append(f"without {format_list(skipped)}")
        return parts

    def as_json(self) -> dict[str, object]:
        """Return it as `--json` prints it."""
        environment = self.environment
        return {
            "path": environment.path,
            "language": environment.toolchain,
            "runtime": environment.runtime,
            "runner": environment.runner,
            "services": list(environment.services),
            "variables": list(environment.learned_variables),
            "env_files": list(environment.env_files),
            "prepare": list(environment.prepare),
            "skipped_packages": list(environment.skipped_packages),
            "sources": list(self.setup.sources),
            "commit": self.commit,
            "passed": self.passed,
            "sampled": self.total,
            "failing": self.failing,
        }

    @property
    def description(self) -> str:
        """The sentences that show it to the user."""
        place = f" for {self.environment.path}" if self.environment.path else ""
        sources = f", from {' and '.join(self.setup.sources)}" if self.setup.sources else ""
        return (
            f"Set-up{place}: {', '.join(self.parts)}{sources}. "
            f"{self.passed} of {plural(self.total, 'sampled test')} pass at {self.commit[:8]}."
            f"{_failures('Not passing', self.failed)}"
            f"{_failures('Could not be loaded', self.broken)}"
        )


def _failures(title: str, errors: Mapping[str, str]) -> str:
    """Return a line that names some tests or files, and gives the first error that says why."""
    if not errors:
        return ""
    names = sorted(errors)
    line = f"\n{title}: {format_list(names, MOST_NAMED)}."
    for name in names:
        error = first_error(errors[name])
        # The sample runs with plain asserts, whose error says no more than that the test failed.
        if error and error != "AssertionError":
            return f"{line} {name if len(names) > 1 else 'It'} fails with: {error}"
    return line


def is_worth_searching(validator: ChangeValidator, candidates: int) -> bool:
    """Return whether a search can save time. The user's own command may run every test."""
    if not candidates or validator.template.runner == "command":
        return False
    head = CommitTree(validator.repository, "HEAD")
    hints = Hints(head, validator.template.path, validator.language)
    return candidates > FEW_CANDIDATES or len(hints.setups) > 1


def find_working_setup(
    validator: ChangeValidator, commits: Sequence[Commit]
) -> WorkingSetup | None:
    """Return the best set-up at the first of some commits that has one.

    Raise `Rejected` with the first commit's error if none has. Return None if the sample cannot
    tell, as when it takes too long.
    """
    rejections = []
    for commit in {commit.id: commit for commit in commits}.values():
        try:
            return _best_setup(validator, commit)
        except Rejected as rejected:
            rejections.append(rejected)
    raise rejections[0]


def _best_setup(validator: ChangeValidator, commit: Commit) -> WorkingSetup | None:
    runners = RunnerBuilder(validator, validator.checkout(commit.id), {}, {}, commit.date)
    files = sample_of_tests(validator, runners.base.tree)
    if not files:
        return None
    tries = runners.tries()
    best = None
    failures: list[tuple[Try, Rejected]] = []
    is_inconclusive = False
    for way in tries:
        is_last_resort = (way.all_extras or way.installed_runtime) and not way.has_new_packages
        if best and is_last_resort and way.setup == best.setup:
            continue
        try:
            test_runner = runners.test_runner(way)
            if test_runner is None:
                continue
            report = _run_sample(test_runner, files)
        except (BuildError, ServiceError) as error:
            # If a package of our choosing cannot be added, the error that led to it says more.
            if not way.has_new_packages:
                failures.append((way, Rejected("environment", error.cause, error.fix)))
            continue
        lacked_something = tries.add_what_is_missing(way, errors_in(report))
        passed = 0 if report.fault else len(report.passed)
        if passed > (best.passed if best else 0):
            environment = test_runner.environment
            failed = {test: report.messages.get(test, "") for test in report.failed}
            ran = _ran(report)
            best = WorkingSetup(way, environment, commit.id, passed, ran, failed, report.broken)
        has_failures = report.broken or report.failed
        is_good = passed >= ENOUGH_PASSING * _ran(report) and not report.broken
        if passed and is_good and not (lacked_something or report.prepare_error):
            break
        if not passed and not has_failures and (report.limit or report.complete):
            is_inconclusive = True
        elif not passed:
            failures.append((way, why_none_passed(report, test_runner, validator.builder.cache)))
    if best or is_inconclusive or not failures:
        return best
    raise _no_working_setup(validator, commit, failures)


def _run_sample(test_runner: TaskTestRunner, files: Sequence[str]) -> TestReport:
    """Run some test files. One bad file can end a whole run, so then two are tried alone."""

    def run(paths: Sequence[str]) -> TestReport:
        functions = _sample_of_functions(test_runner.reference, paths)
        tests = TestSelection(paths, plain_asserts=True, functions=functions)
        return test_runner.run({}, tests, SECONDS_FOR_SAMPLE)

    report = run(files)
    if report.passed or report.complete or report.limit or len(files) == 1:
        return report
    alone = (run([path]) for path in (files[0], files[-1]))
    return next((single for single in alone if single.passed), report)


def _sample_of_functions(tree: Tree, files: Sequence[str]) -> list[str] | None:
    """Return the first tests of each file if the files are long, or else None for all."""
    tests = [
        list(language_of_file(path).syntax.tests(path, read_text(tree, path))) for path in files
    ]
    if sum(map(len, tests)) <= MOST_SAMPLED_FUNCTIONS:
        return None
    return [name for names in tests for name in names[: MOST_SAMPLED_FUNCTIONS // (2 * len(files))]]


def _ran(report: TestReport) -> int:
    return sum(status != "skipped" for status in report.statuses.values())


def sample_of_tests(validator: ChangeValidator, tree: Tree) -> list[str]:
    """Return a few test files from all over the project, leaving out the longest and shortest."""
    paths = test_files(validator.language, tree, validator.template.path)
    paths = list(filter(validator.owns, paths))
    if len(paths) > 2 * SAMPLE_FILES:
        by_length = sorted(paths, key=lambda path: len(read_text(tree, path)))
        paths = sorted(by_length[len(paths) // 10 : len(paths) * 6 // 10])
    step = max(1, len(paths) // SAMPLE_FILES)
    return paths[::step][:SAMPLE_FILES]


def _no_working_setup(
    validator: ChangeValidator, commit: Commit, failures: Sequence[tuple[Try, Rejected]]
) -> Rejected:
    """Return the error of the fullest set-up: a simpler one fails for what the fuller one adds."""

    def fullness(failure: tuple[Try, Rejected]) -> tuple[int, int, int]:
        setup = failure[0].setup
        return (
            len(failure[0].needs) + len(failure[0].packages),
            len(setup.services),
            len(setup.variables),
        )

    _, rejected = max(failures, key=fullness)
    place = f" in {validator.template.path}" if validator.template.path else ""
    kind = f"{validator.language.title} " if validator.language.extensions else ""
    reason = f"no {kind}test{place} passes at {commit.id[:8]}: {rejected.reason}"
    fix = rejected.fix
    if len(failures) > 1:
        log = "".join(f"{way}\n{error.reason}\n{error.fix}\n\n" for way, error in failures)
        path = keep_log(validator.builder.cache, log)
        fix = f"{fix}\nAll {len(failures)} set-ups that were tried are in {path}"
    return Rejected("environment", reason, fix)
