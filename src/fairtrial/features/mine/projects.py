"""The projects of a repository that are mined: how each runs its tests, and which owns a change."""

from collections.abc import Sequence

from fairtrial.config.settings import Config, TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.mine.candidates import Change, CommitTree
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_under
from fairtrial.git import Repository
from fairtrial.languages import registry
from fairtrial.languages.detection import ProjectPlace, detect_language, find_projects
from fairtrial.languages.generic.language import EXAMPLE_SETTINGS, GENERIC
from fairtrial.records.task import Environment, Task


def environment_templates(
    repository: Repository, config: Config, stored: Sequence[Task] = ()
) -> list[Environment]:
    """Return a template for each project of a repository, the main one first.

    Commands and packages in the config are written for the root, which is then the only project.
    """
    tests = config.settings.tests
    is_for_root = tests.runner or tests.command or tests.setup or tests.build or tests.packages
    places = [] if is_for_root else find_projects(CommitTree(repository, "HEAD").with_code_read)
    if len(places) <= 1 and not any(place.folder for place in places):
        detected = places[0].language if places else None
        return [environment_template(repository, config, "", detected=detected)]
    # A change stays with the project that it was first mined for.
    mined = [task.facts.environment for task in stored if task.facts.mined.settings]
    earlier = [ProjectPlace(environment.toolchain, environment.path) for environment in mined]
    places += [place for place in earlier if place.language != GENERIC.name]
    return [
        environment_template(repository, config, place.folder, detected=place.language)
        for place in dict.fromkeys(places)
    ]


def changes_by_project(
    validators: Sequence[ChangeValidator], changes: Sequence[Change], stored: Sequence[Task]
) -> list[list[Change]]:
    """Give each change to one project, so that no change makes two tasks."""
    if len(validators) == 1:
        return [list(changes)]
    places = [(each.template.toolchain, each.template.path) for each in validators]
    owners = {}
    for task in stored:
        place = (task.facts.environment.toolchain, task.facts.environment.path)
        if place in places:
            owners[task.facts.commit] = places.index(place)
    shares: list[list[Change]] = [[] for _ in validators]
    for change in changes:
        commit = change.commit.id
        shares[owners[commit] if commit in owners else _owner(validators, change)].append(change)
    return shares


def _owner(validators: Sequence[ChangeValidator], change: Change) -> int:
    """Return the index of the project for which a change is likeliest to make a task."""
    if change.base is None or change.split_into:
        return 0
    paths = validators[0].repository.changed_entries(change.base, change.commit.id)

    def own_files(index: int) -> list[str]:
        validator = validators[index]
        extensions = tuple(validator.language.extensions)
        return [path for path in paths if validator.owns(path) and path.endswith(extensions)]

    def claim(index: int) -> tuple[bool, int, int]:
        candidate = validators[index].classify(change)
        files = own_files(index)
        tests = {*candidate.paths_with_role("test"), *candidate.split}.intersection(files)
        return bool(tests) and candidate.has_source, len(tests), len(files)

    touched = [index for index in range(len(validators)) if own_files(index)]
    if len(touched) > 1:
        return max(touched, key=claim)
    holders = (i for i, each in enumerate(validators) if any(map(each.owns, paths)))
    return touched[0] if touched else next(holders, 0)


def validators(
    repository: Repository,
    builder: Builder,
    templates: Sequence[Environment],
    settings: TestSettings,
    mined_folder: str = "",
) -> list[ChangeValidator]:
    """Return a validator for each project that is mined beneath a folder."""
    folders = {template.path for template in templates}
    return [
        ChangeValidator(
            repository,
            builder,
            template,
            settings,
            has_neighbours=folders != {mined_folder},
            inner_projects=[f for f in folders - {template.path} if is_under(f, template.path)],
        )
        for template in templates
    ]


def environment_template(
    repository: Repository,
    config: Config,
    folder: str,
    *,
    is_script: bool = False,
    detected: str | None = None,
) -> Environment:
    """Return the part of an environment that all of a project's tasks share.

    With `is_script`, the task is graded by a check script instead of the project's tests.
    `detected` is the project's language, if that is known already.
    """
    tests = config.settings.tests
    tree = CommitTree(repository, "HEAD")
    runner = _configured_runner(config)
    language = registry.language_of_runners()[runner] if runner else None
    if not runner:
        language = detected or detect_language(tree.with_code_read, folder)
        # A test command gets a language's environment only if the project declares one.
        is_undeclared = tests.command and not (language and _declares(tree, folder, language))
        is_bare = tests.command and language and not _installs_for_command(language)
        if is_undeclared or is_bare or (is_script and not language):
            language = GENERIC.name
    if language is None:
        raise _no_tests_error(repository, tree, folder)
    if is_script:
        runner = "script"
    elif tests.command:
        runner = "command"
    return Environment(
        toolchain=language,
        runner=runner,
        path=folder,
        command=None if is_script else tests.command,
        reports=tests.reports,
        test_patterns=tests.files,
    )


def _configured_runner(config: Config) -> str:
    """Return the checked value of `tests.runner`, which is empty if the config has none."""
    runner = config.settings.tests.runner or ""
    for language in registry.languages().values():
        runner = language.runner_aliases.get(runner, runner)
    key = ("tests", "runner")
    if runner and runner not in registry.language_of_runners():
        fix = did_you_mean(runner, registry.language_of_runners())
        raise config.document.error(key, f"no test runner is called '{runner}'", fix)
    if runner in GENERIC.runner.names and not config.settings.tests.command:
        raise config.document.error(key, "there is no command to run", "Add `command:`.")
    return runner


def _installs_for_command(language: str) -> bool:
    return registry.language_named(language).installs_for_command


def _declares(tree: Tree, folder: str, language: str) -> bool:
    """Whether a folder, or one above it, has one of a language's project files."""
    names = registry.language_named(language).project_files
    parents = folder_and_parents(folder)
    return any(tree.get(in_folder(parent, name)) for parent in parents for name in names)


def _no_tests_error(repository: Repository, tree: Tree, folder: str) -> FairtrialError:
    languages = registry.languages().values()
    *titles, last = [language.title for language in languages if language is not GENERIC]
    examples = [
        text for name, text in EXAMPLE_SETTINGS.items() if tree.get(in_folder(folder, name))
    ]
    example = examples[0] if examples else "{command: COMMAND}"
    return FairtrialError(
        f"no tests were found in {repository.root / folder} for {', '.join(titles)} or {last}",
        "Name a command that writes JUnit XML or prints TAP in fairtrial.yaml: "
        f"`tests: {example}`.",
    )
