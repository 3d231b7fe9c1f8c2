"""Collect the packages that a project's tests need, wherever the project lists them."""

import configparser
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from fairtrial.files.json_access import get_dict, get_dicts, get_str, parse_json
from fairtrial.files.trees import Tree, in_folder, is_inside, read_text
from fairtrial.languages.installer import nearest_folder
from fairtrial.languages.python.core import REQUIREMENTS_FILE
from fairtrial.languages.python.project import (
    PythonProject,
    listed_names,
    poetry_specifier,
    read_toml,
)

# The names of groups that tests may need, likeliest first.
_TEST_GROUPS = (
    r"test(s|ing)?",
    r"(.*[-_])?(unit[-_]?)?test(s|ing)?([-_](requirements|requires|base|core))?",
    r"dev(el(op(ment)?)?)?|ci|local",
)
_NOT_FOR_TESTS = re.compile(r".*(doc|lint|typ(e|ing)|mypy|bench|release|commit|gpu|cuda|torch).*")
_PUBLISHES = re.compile(r"(sphinx|mkdocs).*|.*-sphinx-theme|furo|myst-parser|twine|flit")
_IGNORED_LINE = re.compile(r"-c|--(?!editable|(extra-)?index-url)|(-e )?(file:)?\.$")
_OPTION_WITH_VALUE = re.compile(
    r"(?<!\S)(-[rceif]|--(?!upgrade|user|system|no-|quiet|pre)[\w-]+)[ =]\S+"
)
_PLAIN_REQUIREMENT = re.compile(r"[A-Za-z][\w-]*(\[[\w,-]+\])?([<>=~!]=?[\d.*]+,?)*")
_ONLY_FOR_CI = re.compile(
    rf"pip|uv|wheel|build|poetry.*|pipenv|pdm|hatch|[tn]ox.*|codecov|coveralls"
    rf"|{_NOT_FOR_TESTS.pattern}"
)
_REQUIREMENTS_FOLDERS = ("", "requirements", "tests", "test")
_ALWAYS = ""
"""The name of the group that is always needed."""


@dataclass
class Requirements:
    """Requirement lines to resolve together, under the constraints that a lock file gives."""

    lines: list[str]
    constraints: list[str] = field(default_factory=list)
    lock: str | None = None


def requirement_name(line: str) -> str:
    """Return the canonical name of the package that a requirement names, if it names one."""
    match = re.match(r"[A-Za-z0-9][A-Za-z0-9._-]*", line.strip())
    return canonicalize_name(match[0]) if match else ""


def groups_for_tests(names: Iterable[str], all_extras: bool) -> list[str]:
    """Return those of some named groups of packages that tests need."""
    names = sorted(names)
    if all_extras:
        return [name for name in names if not _NOT_FOR_TESTS.fullmatch(name.lower())]
    for pattern in _TEST_GROUPS:
        if matching := [name for name in names if re.fullmatch(pattern, name.lower())]:
            return matching
    return []


def requirements_of(
    project: PythonProject, all_extras: bool, skipped: Collection[str] = ()
) -> Requirements:
    """Return what a project and its tests require."""
    groups: dict[str, list[str]] = {}
    for name, entries in _groups(project):
        if group := list(entries):
            groups.setdefault(name, []).extend(group)
    extras = _extras(project)
    chosen = groups_for_tests({*groups, *extras}, all_extras)
    for_tests = [line for name in chosen for line in groups.get(name, [])]
    if not all_extras:
        for_tests = [line for line in for_tests if not _only_publishes(project, line)]
    lines = [*groups.get(_ALWAYS, []), *for_tests]
    if all_extras or not chosen:
        lines += _tox_requirements(project)
    if project.name:
        lines = [line for line in lines if requirement_name(line) != project.name]
    if project.is_installed(skipped):
        chosen_extras = ",".join(name for name in chosen if name in extras)
        lines.append(f"-e .[{chosen_extras}]" if chosen_extras else "-e .")
    else:
        lines += listed_names(project.table("project").get("dependencies"))
        lines += [line for name in chosen for line in extras.get(name, [])]
        lines += _poetry_lines(project.table("tool", "poetry", "dependencies"))
    constraints, lock = _lock_constraints(project)
    return Requirements(list(dict.fromkeys(lines)), constraints, lock)


def _only_publishes(project: PythonProject, line: str) -> bool:
    """Return whether a requirement builds documentation or releases, and no test names it.

    Those are large and change weekly, so nearly every commit would need its own packages.
    """
    name = requirement_name(line)
    if not _PUBLISHES.fullmatch(name):
        return False
    word = name.split("-")[0]
    paths = (path for path in project.tree.paths if "test" in path and path.endswith(".py"))
    return not any(word in read_text(project.tree, path) for path in paths)


def installed_by_ci(tree: Tree, commands: Iterable[tuple[str, str]]) -> list[str]:
    """Return the requirements in `pip install` commands. Tests may need one that no file lists."""
    lines: list[str] = []
    for folder, command in commands:
        arguments = command.replace("pip3", "pip").partition("pip install ")[2]
        for path in re.findall(r"(?:-r|--requirement)[ =]*(\S+)", arguments):
            lines += _read_requirements(tree, posixpath.normpath(in_folder(folder, path)), ())
        words = _OPTION_WITH_VALUE.sub("", arguments).replace("'", "").replace('"', "").split()
        lines += filter(_PLAIN_REQUIREMENT.fullmatch, words)
    names = {line: requirement_name(line) for line in lines}
    return [line for line, name in names.items() if name and not _ONLY_FOR_CI.fullmatch(name)]


def _extras(project: PythonProject) -> dict[str, list[str]]:
    """Return the project's extras. Only those of the standard table come with their lines."""
    names = []
    if setup := re.search(r"(?si)extras_require.*", project.text("setup.py")):
        keys = re.findall(r"[\"']?([\w-]+)[\"']?\]?\s*[:=]\s*[\[(\w]", setup[0])
        names = [key for key in keys if key in ("all", "full") or groups_for_tests([key], False)]
    names += _ini_section(project.text("setup.cfg"), "options.extras_require")
    names += project.table("tool", "poetry", "extras")
    names += project.table("tool", "flit", "metadata", "requires-extra")
    standard = project.table("project", "optional-dependencies")
    return {name: listed_names(standard.get(name)) for name in [*names, *standard]}


def _groups(project: PythonProject) -> Iterator[tuple[str, Iterable[str]]]:
    """Yield each named list of requirements that is not an extra. A name may come twice."""
    standard = project.table("dependency-groups")
    for name in standard:
        yield name, _expand_group(standard, name, ())
    yield "dev", listed_names(project.table("tool", "uv").get("dev-dependencies"))
    yield "dev", _poetry_lines(project.table("tool", "poetry", "dev-dependencies"))
    for name in project.table("tool", "poetry", "group"):
        yield name, _poetry_lines(project.table("tool", "poetry", "group", name, "dependencies"))
    for name, entries in project.table("tool", "pdm", "dev-dependencies").items():
        yield name, listed_names(entries)
    for name in project.table("tool", "hatch", "envs"):
        table = project.table("tool", "hatch", "envs", name)
        lines = listed_names(table.get("dependencies"))
        lines += listed_names(table.get("extra-dependencies"))
        yield "dev" if name == "default" else name, [line for line in lines if "{" not in line]
    pipfile = read_toml(project.tree, in_folder(project.folder, "Pipfile"))
    yield _ALWAYS, _poetry_lines(get_dict(pipfile, "packages"))
    yield "dev", _poetry_lines(get_dict(pipfile, "dev-packages"))
    tests_require = r"tests_require\s*=\s*\[((?:[^\[\]]|\[[^\]]*\])*)\]"
    if setup := re.search(tests_require, project.text("setup.py")):
        yield "test", [line for _, line in re.findall(r"([\"'])(\w.*?)\1", setup[1])]
    for name, path in _requirements_files(project).items():
        yield name, _read_requirements(project.tree, path, ())


def _expand_group(groups: dict[str, Any], name: str, parents: tuple[str, ...]) -> Iterator[str]:
    """Yield the lines of a dependency group, skipping an include that is missing or circular."""
    entries = groups.get(name)
    if name in parents or not isinstance(entries, list | dict):
        return
    for entry in entries:
        if isinstance(entry, dict):
            yield from _expand_group(groups, get_str(entry, "include-group"), (*parents, name))
        elif isinstance(entry, str):
            yield entry


def _poetry_lines(table: dict[str, Any]) -> Iterator[str]:
    """Yield a table of Poetry's or Pipenv's dependencies as standard requirement lines."""
    for name, constraint in table.items():
        details = get_dict(constraint)
        if "path" in details:
            yield f"-e {details['path']}"
        elif "git" in details:
            revision = details.get("rev") or details.get("tag") or details.get("branch")
            line = f"{name} @ git+{details['git']}"
            yield f"{line}@{revision}" if revision else line
        elif name != "python" and not details.get("optional"):
            extra_names = ",".join(listed_names(details.get("extras")))
            extras = f"[{extra_names}]" if extra_names else ""
            python = re.fullmatch(r"(<|>=|<=|>)\s*([\d.]+)", str(details.get("python", "")))
            python_marker = f"python_version {python[1]} '{python[2]}'" if python else ""
            marker = details.get("markers", python_marker)
            line = name + extras + poetry_specifier(constraint)
            yield f"{line} ; {marker}" if marker else line


def _requirements_files(project: PythonProject) -> dict[str, str]:
    """Return the path of each requirements file, by the name of the group that it lists."""
    files = {}
    prefix = project.path_prefix
    paths = [path for path in project.tree.paths if "requirements" in path]
    # Sorted so that a compiled .txt replaces its .in.
    for path in sorted(path for path in paths if path.startswith(prefix)):
        relative = path.removeprefix(prefix)
        folder, file_name = posixpath.split(relative)
        if REQUIREMENTS_FILE.fullmatch(relative) and folder in _REQUIREMENTS_FOLDERS:
            name = file_name.rpartition(".")[0].replace("requirements", "").strip("-_.")
            if name in ("", "base", "common", "main", "default"):
                name = folder if folder.startswith("test") else _ALWAYS
            files[name] = path
    return files


def _read_requirements(tree: Tree, path: str, parents: tuple[str, ...]) -> Iterator[str]:
    if path not in parents and is_inside(path):
        text = read_text(tree, path)
        yield from _requirement_lines(tree, text, posixpath.dirname(path), (*parents, path))


def _requirement_lines(
    tree: Tree, text: str, folder: str, parents: tuple[str, ...]
) -> Iterator[str]:
    """Yield the lines of a requirements file, with its includes and without comments or hashes."""
    for raw_line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", raw_line).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[=\s]*(\S+)", line):
            path = posixpath.normpath(posixpath.join(folder, included[1]))
            yield from _read_requirements(tree, path, parents)
        elif line and not _IGNORED_LINE.match(line):
            yield line


def _ini_section(text: str, section: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
        return dict(parser[section])
    except (configparser.Error, KeyError):
        return {}


def _tox_requirements(project: PythonProject) -> Iterator[str]:
    text = _ini_section(project.text("tox.ini"), "testenv").get("deps", "")
    lines = text.replace("{toxinidir}/", "").splitlines()
    # Lines for one factor ("py27: mock") or with substitutions are left out.
    lines = [line for line in lines if not re.match(r"\s*[\w,!-]+:\s|.*\{", line)]
    return _requirement_lines(project.tree, "\n".join(lines), project.folder, ())


def _lock_constraints(project: PythonProject) -> tuple[list[str], str | None]:
    """Return the versions that a lock file other than uv's pins, and the file's name."""
    for lock_name in ("poetry.lock", "pdm.lock", "Pipfile.lock"):
        folder = nearest_folder(project.tree, project.folder, lock_name)
        if folder is None:
            continue
        path = in_folder(folder, lock_name)
        if lock_name == "Pipfile.lock":
            lock = parse_json(read_text(project.tree, path))
            if lock is None:
                continue
            by_name = get_dict(lock, "develop") | get_dict(lock, "default")
            entries = [{**get_dict(entry), "name": name} for name, entry in by_name.items()]
        else:
            entries = get_dicts(read_toml(project.tree, path).get("package"))
        locked = [(get_str(entry, "name"), get_str(entry, "version")) for entry in entries]
        pins = {(name, version.lstrip("=")) for name, version in locked if name and version}
        # A package locked at two versions, for two Pythons, is left to the resolver.
        counts = Counter(name for name, _ in pins)
        constraints = [f"{name}=={version}" for name, version in pins if counts[name] == 1]
        return sorted(constraints), lock_name
    return [], None
