"""Read the jobs of GitHub Actions, GitLab CI, CircleCI and Travis CI into one form."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.features.mine.hints.containers import Container
from fairtrial.features.mine.hints.files import as_list, as_texts, as_variables, read_yaml
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_str
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import Tree

MAX_MATRIX = 64
MAX_EXTENDS = 5
UNKNOWN = "$UNKNOWN"
"""Stands for a value that only the CI service has, such as a secret."""

_WORKFLOW = re.compile(r"\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml")
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_COMPARISON = re.compile(r"(?:\$\{\{\s*)?matrix\.([\w.-]+) *([=!])= *'([^']*)'(?:\s*\}\})?")
# Actions that start a database, such as `someone/setup-postgres` or `someone/redis-action`.
_DATABASE_ACTION = re.compile(r"/(?:[\w-]*-)?(postgres(?:ql)?|mysql|mariadb|redis|mongodb)[-@]")


@dataclass(frozen=True)
class Step:
    """A shell script of a job, with the folder that it starts in and its own variables."""

    script: str
    folder: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CiJob:
    """One job, for one combination of its matrix. `source` names its file and the job.

    `runtime_lines` may name a runtime's version, as `python-version: 3.12` or `image: node:22` do.
    """

    source: str
    steps: Sequence[Step]
    variables: Mapping[str, str] = field(default_factory=dict)
    containers: Mapping[str, Container] = field(default_factory=dict)
    runtime_lines: Sequence[str] = ()


def ci_jobs(tree: Tree) -> Iterator[CiJob]:
    """Yield every job that runs on Linux."""
    for path in filter(_WORKFLOW.fullmatch, tree.paths):
        workflow = read_yaml(tree, path)
        for name, job in get_dict(workflow, "jobs").items():
            for values in _combinations(get_dict(job, "strategy", "matrix")):
                system = _fill_in(str(get_dict(job).get("runs-on")), values)
                if not re.search("windows|macos", system, re.I):
                    yield _github_job(f"{path} ({name})", workflow, get_dict(job), values)
    yield from _gitlab_jobs(read_yaml(tree, ".gitlab-ci.yml"))
    yield from _circleci_jobs(read_yaml(tree, ".circleci/config.yml"))
    if travis := read_yaml(tree, ".travis.yml"):
        yield _travis_job(travis)


def _combinations(matrix: Json) -> list[Json]:
    """Return the values of a GitHub matrix for each of its jobs."""
    axes = {
        name: values
        for name, values in matrix.items()
        if name not in ("include", "exclude") and isinstance(values, list)
    }
    product = itertools.islice(itertools.product(*axes.values()), MAX_MATRIX) if axes else ()
    combinations = [dict(zip(axes, values, strict=True)) for values in product]
    added = []
    for extra in get_dicts(matrix.get("include"))[:MAX_MATRIX]:
        shared = extra.keys() & axes.keys()
        matching = [each for each in combinations if all(each[key] == extra[key] for key in shared)]
        for combination in matching:
            combination.update(extra)
        if not matching:
            added.append(extra)
    return [*combinations, *added] or [{}]


def _fill_in(text: str, matrix: Json, variables: Mapping[str, str] | None = None) -> str:
    """Replace the `${{ … }}` expressions of a GitHub workflow."""

    def value_of(match: re.Match[str]) -> str:
        context, _, name = match[1].partition(".")
        if context == "matrix" and re.fullmatch(r"[\w.-]+", name):
            *outer, last = name.split(".")
            return get_str(get_dict(matrix, *outer), last)
        if context == "env":
            return (variables or {}).get(name, UNKNOWN)
        if port := re.fullmatch(r"job\.services\..*ports\W+(\d+)\W+", match[1]):
            return port[1]
        return WORKSPACE if match[1] == "github.workspace" else UNKNOWN

    return _EXPRESSION.sub(value_of, text)


def _github_job(source: str, workflow: Json, job: Json, matrix: Json) -> CiJob:
    variables: dict[str, str] = {}

    def fill(text: str) -> str:
        return _fill_in(text, matrix, variables)

    def filled(block: object) -> dict[str, str]:
        return {name: fill(value) for name, value in as_variables(block).items()}

    variables |= filled(workflow.get("env"))
    variables |= filled(job.get("env"))
    containers = {
        name: Container(
            fill(get_str(get_dict(block), "image")),
            filled(get_dict(block).get("env")),
            [fill(port) for port in as_texts(get_dict(block).get("ports"))],
        )
        for name, block in get_dict(job, "services").items()
    }
    defaults = get_dict(workflow, "defaults", "run") | get_dict(job, "defaults", "run")
    lines = [f"image: {fill(_image_name(job.get('container')))}"]
    steps = []
    for step in get_dicts(job.get("steps")):
        if _is_skipped(get_str(step, "if"), matrix):
            continue
        options = filled(step.get("with"))
        action = fill(get_str(step, "uses"))
        lines += [f"uses: {action}", *(f"{key}: {value}" for key, value in options.items())]
        if database := _DATABASE_ACTION.search(action):
            containers[database[1]] = _container_of_action(database[1], options)
        folder = fill(get_str(defaults | step, "working-directory"))
        steps.append(Step(fill(get_str(step, "run")), _from_root(folder), filled(step.get("env"))))
    return CiJob(source, steps, variables, containers, lines)


def _is_skipped(condition: str, matrix: Json) -> bool:
    """Return whether a step is for other values of the matrix. Only a plain comparison is read."""
    match = _COMPARISON.fullmatch(condition)
    if not match:
        return False
    is_equal = _fill_in(f"${{{{ matrix.{match[1]} }}}}", matrix) == match[3]
    return is_equal != (match[2] == "=")


def _container_of_action(server: str, options: Mapping[str, str]) -> Container:
    settings = {re.split(r"[ _-]", key)[-1].upper(): value for key, value in options.items()}
    variables = {f"SERVER_{key}": value for key, value in settings.items()}
    return Container(f"{server}:{settings.get('VERSION', '')}", variables)


def _from_root(folder: str) -> str:
    path = posixpath.normpath(folder.replace(WORKSPACE, ".") or ".")
    return "" if path == "." else path


def _image_name(value: object) -> str:
    block = get_dict(value)
    return value if isinstance(value, str) else get_str(block, "image") or get_str(block, "name")


def _scripts(block: Json, *keys: str) -> list[Step]:
    """Return the lines under some keys as one script, as they share a shell. Lists may nest."""
    items = [item for key in keys for item in as_list(block.get(key))]
    return [Step("\n".join(line for item in items for line in as_texts(item)))]


def _gitlab_jobs(config: Json) -> Iterator[CiJob]:
    shared_keys = ("image", "services", "before_script")
    defaults = {key: config[key] for key in shared_keys if key in config}
    defaults |= get_dict(config, "default")
    for name in config:
        job = defaults | _extended(config, name, MAX_EXTENDS)
        if name.startswith(".") or "script" not in job:
            continue
        variables = as_variables(config.get("variables")) | as_variables(job.get("variables"))
        containers = {}
        for service in as_list(job.get("services")):
            image = _image_name(service)
            host = get_str(get_dict(service), "alias") or image.partition(":")[0].replace("/", "-")
            own = as_variables(get_dict(service).get("variables"))
            containers[host] = Container(image, variables | own)
        steps = _scripts(job, "before_script", "script")
        lines = [f"image: {_image_name(job.get('image'))}"]
        yield CiJob(f".gitlab-ci.yml ({name})", steps, variables, containers, lines)


def _extended(config: Json, name: str, depth: int) -> Json:
    """Return a GitLab job with the keys of those that it extends."""
    job = get_dict(config, name)
    merged: Json = {}
    parents = as_texts(job.get("extends"))[:MAX_EXTENDS] if depth else []
    for block in [*(_extended(config, parent, depth - 1) for parent in parents), job]:
        variables = get_dict(merged, "variables") | get_dict(block, "variables")
        merged |= block | {"variables": variables}
    return merged


def _circleci_jobs(config: Json) -> Iterator[CiJob]:
    for name, block in get_dict(config, "jobs").items():
        job = get_dict(config, "executors", get_str(get_dict(block), "executor")) | get_dict(block)
        primary, *others = [
            Container(get_str(image, "image"), as_variables(image.get("environment")))
            for image in get_dicts(job.get("docker"))
        ] or [Container("")]
        steps = []
        for step in get_dicts(job.get("steps")):
            run = get_dict(step, "run") or {"command": get_str(step, "run")}
            folder = _from_root(get_str(run, "working_directory"))
            own = as_variables(run.get("environment"))
            steps.append(Step(get_str(run, "command"), folder, own))
        variables = {**primary.variables, **as_variables(job.get("environment"))}
        containers = {container.image: container for container in others}
        lines = [f"image: {primary.image}"]
        yield CiJob(f".circleci/config.yml ({name})", steps, variables, containers, lines)


def _travis_job(config: Json) -> CiJob:
    names = as_texts(config.get("services"))
    addons = get_dict(config, "addons")
    containers = {name: Container(f"{name}:{get_str(addons, name)}") for name in [*names, *addons]}
    shared = get_dict(config, "env").get("global") or as_texts(config.get("env"))[:1]
    words = [word for line in as_texts(shared) for word in re.split(r" (?=[A-Z_]+=)", line)]
    # A Node.js project with no script has its tests run all the same.
    script = {"script": "npm test"} if "node_js" in config else {}
    steps = _scripts(script | config, "before_install", "install", "before_script", "script")
    lines = [f"{key}: {text}" for key, value in config.items() for text in as_texts(value)]
    return CiJob(".travis.yml", steps, as_variables(words), containers, lines)
