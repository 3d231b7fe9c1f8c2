"""Have an agent repair a set-up that could not be worked out from the repository's files."""

import dataclasses
import re
from pathlib import Path

from fairtrial.config.settings import Config, TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import projects
from fairtrial.features.mine.authors.author import Author, Refused, Work
from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.working_setup import find_working_setup
from fairtrial.files.trees import Changes, text_of
from fairtrial.files.yaml import dump, load, parse_document
from fairtrial.git import Repository
from fairtrial.languages.generic.language import GENERIC
from fairtrial.records.base import UserConfig, digest
from fairtrial.records.task import Environment, Rejection
from fairtrial.store.suite import Suite

SETTINGS_FILE = "test-setup.yaml"
_KEPT_LOG = 6000
# The others reach this machine's files or variables, run with a network, or replace the runner.
_ALLOWED_KEYS = {"python", "node", "go", "java", "rust", "runner", "packages", "skip_packages"}
_ALLOWED_KEYS |= {"build", "prepare", "services", "env"}
_INSTRUCTIONS = """\
A tool tried to install this project and run its tests{place}, and failed:

{problem}

Work out what the tests need from the project's own files, and write that as YAML in {file} in \
the current folder. Change nothing else. You have no network, and the project is not installed \
here, so read instead of running. Use only the keys that are needed:

python: "3.12"            # the runtime's version; or node, go, java, rust
runner: pytest            # or unittest, django, jest, vitest, mocha, go, maven, gradle, cargo
packages: [NAME]          # to install beside those that the project declares
skip_packages: [NAME]     # declared, but not needed by the tests
services: {{postgres: "16"}}  # or mysql, redis, mongodb; each starts empty, on 127.0.0.1
env: {{NAME: "value"}}
build: COMMAND            # runs before the tests, with no network
prepare: [COMMAND]        # runs after the services have started, such as a migration

These are added to the settings that it has now:

{settings}"""


class Repair(UserConfig):
    """Test settings that a model wrote, and under which the project's tests were seen to pass."""

    author: str
    tests: TestSettings


def repair_path(suite: Suite, repository: Repository, config: Config) -> Path:
    """Return where a repair is kept. It is dropped when the user's own settings change."""
    return suite.note_path(f"set-up-{digest(repository.name, config.settings.tests)[:12]}.yaml")


def with_stored_repair(
    suite: Suite, repository: Repository, config: Config
) -> tuple[Config, dict[str, str]]:
    """Return the config with any accepted repair applied, and the authors to record for it."""
    path = repair_path(suite, repository, config)
    if not path.exists():
        return config, {}
    repair = load(path, Repair)
    _require_allowed(repair.tests)
    return _repaired(config, repair.tests), {"set-up": repair.author}


def _repaired(config: Config, tests: TestSettings) -> Config:
    own = config.settings.tests
    values = {}
    for key in tests.model_fields_set:
        old, new = getattr(own, key), getattr(tests, key)
        if isinstance(old, dict):
            new = old | new
        elif isinstance(old, tuple):
            new = tuple(dict.fromkeys([*old, *new]))
        values[key] = new
    return dataclasses.replace(
        config, settings=config.settings.replace(tests=own.replace(**values))
    )


def _require_allowed(tests: TestSettings) -> None:
    forbidden = sorted(tests.model_fields_set - _ALLOWED_KEYS)
    if "from_env" in tests.model_dump_json(exclude_defaults=True):
        forbidden.append("from_env")
    if forbidden:
        raise FairtrialError(f"a model-written set-up may not use `{forbidden[0]}`", "Remove it.")


def repair_setup(
    author: Author,
    suite: Suite,
    builder: Builder,
    repository: Repository,
    config: Config,
    failure: Rejection,
) -> bool:
    """Ask for settings until the tests pass at HEAD, and store them. Return whether they do."""
    (head,) = repository.log("-1", "HEAD", "--")
    shown = config.settings.tests.model_dump(
        mode="json", exclude_defaults=True, include=_ALLOWED_KEYS
    )
    for key in shown.keys() & {"env", "services"}:
        shown[key] = list(shown[key])  # Only the names, as the values may be secret.
    instructions = _INSTRUCTIONS.format(
        place=f" in {failure.path}" if failure.path else "",
        problem=f"{failure.reason}\n\n{_log_of(builder, failure.fix)}".strip(),
        file=SETTINGS_FILE,
        settings=dump(shown).strip() if shown else "none",
    )
    bare = Environment(toolchain=GENERIC.name, runner="command", command="true")
    work = Work("set-up", repository.name, instructions, repository.name, head, lambda: bare)
    # A log differs from one try to the next, and the same failure must not be paid for again.
    work = work._replace(identity=repair_path(suite, repository, config).name)

    def accept(changes: Changes) -> TestSettings:
        if not (file := changes.get(SETTINGS_FILE)):
            raise Refused(f"it wrote no {SETTINGS_FILE}")
        try:
            tests = parse_document(text_of(file.data), Path(SETTINGS_FILE)).parse(TestSettings)
            _require_allowed(tests)
            repaired = _repaired(config, tests)
            template = projects.environment_template(repository, repaired, failure.path)
            settings = repaired.settings.tests
            (validator,) = projects.validators(
                repository, builder, [template], settings, failure.path
            )
            working = find_working_setup(validator, [head])
        except Rejected as rejected:
            raise Refused(f"with {dump(_as_data(tests)).strip()}, {rejected.reason}") from None
        except FairtrialError as error:
            raise Refused(error.cause) from None
        if working is None:
            raise Refused("no test was seen to pass")
        return tests

    if not author.is_worth_trying(work):
        return False
    author.announce(f"a set-up for {repository.name}", 1)
    if tests := author.write(work, accept):
        path = repair_path(suite, repository, config)
        suite.write_note(path.name, dump({"author": author.name, "tests": _as_data(tests)}))
        builder.progress.note(
            f"A model-written set-up works. Read it, and edit it if need be: {path}"
        )
    return tests is not None


def _as_data(tests: TestSettings) -> object:
    return tests.model_dump(mode="json", exclude_defaults=True)


def _log_of(builder: Builder, advice: str | None) -> str:
    """Return the end of the log that some advice points to."""
    match = re.search(rf"{re.escape(str(builder.cache.root / 'logs'))}/(\w+)", advice or "")
    return text_of(builder.cache.read("logs", match[1]))[-_KEPT_LOG:] if match else ""
