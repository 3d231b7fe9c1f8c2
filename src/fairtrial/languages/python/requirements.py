"""What a project says its tests need, wherever it says so."""

import configparser
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fairtrial.files.trees import in_folder, is_inside, read_text
from fairtrial.languages.python.project import (
    PythonProject,
    from_poetry,
    read_toml,
    requirement_name,
)

_FOR_TESTS = re.compile(
    r"(.*[-_])?(unit[-_]?)?test(s|ing)?([-_](requirements|requires|base|core))?"
)
_FOR_DEVELOPMENT = re.compile(r"dev(el(op(ment)?)?)?|ci|local")
_NOT_FOR_TESTS = re.compile(r".*(doc|lint|typ(e|ing)|mypy|bench|release|commit|gpu|cuda|torch).*")
REQUIREMENTS_FILE = re.compile(r"(.*/)?([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.(txt|in)")


def for_tests(names: Iterable[str], wide: bool) -> list[str]:
    """Of some named groups of packages, those that tests need."""
    if wide:
        return sorted(name for name in names if not _NOT_FOR_TESTS.fullmatch(name.lower()))
    known = sorted(names)
    exact = [name for name in known if name.lower() in ("test", "tests", "testing")]
    return (
        exact
        or [name for name in known if _FOR_TESTS.fullmatch(name.lower())]
        or [name for name in known if _FOR_DEVELOPMENT.fullmatch(name.lower())]
    )


@dataclass
class Wanted:
    """Requirement lines, to be resolved together under `constraints`."""

    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    lock: str | None = None


def wanted(project: PythonProject, wide: bool) -> Wanted:
    groups = _groups(project)
    extras = _extras(project)
    chosen = for_tests({*groups, *extras}, wide)
    lines = [line for name in ("", *chosen) for line in groups.get(name, [])]
    if wide or not chosen:
        lines += _tox_requirements(project)
    lines = [line for line in lines if requirement_name(line) != project.name or not project.name]
    if project.is_package:
        used = ",".join(name for name in chosen if name in extras)
        lines.append(f"-e .[{used}]" if used else "-e .")
    else:
        facts = project.table("project")
        lines += facts.get("dependencies", [])
        lines += [line for name in chosen for line in extras.get(name, [])]
        lines += _from_poetry(project.table("tool", "poetry", "dependencies"))
    return Wanted(list(dict.fromkeys(lines)), *_locked(project))


def _extras(project: PythonProject) -> dict[str, list[str]]:
    setup = re.search(r"(?s)extras_require.*", project.text("setup.py"), re.I)
    named = re.findall(r"[\"']?([\w-]+)[\"']?\]?\s*[:=]\s*[\[(\w]", setup[0]) if setup else []
    named = [name for name in named if for_tests([name], False) or name in ("all", "full")]
    named += _ini(project.text("setup.cfg"), "options.extras_require")
    named += project.table("tool", "poetry", "extras")
    named += project.table("tool", "flit", "metadata", "requires-extra")
    return {name: [] for name in named} | project.table("project", "optional-dependencies")


def _groups(project: PythonProject) -> dict[str, list[str]]:
    """Named lists of requirements that are not extras. Those under "" are always needed."""
    groups: dict[str, list[str]] = {}

    def add(name: str, lines: Iterable[str]) -> None:
        if listed := [line for line in lines if isinstance(line, str)]:
            groups.setdefault(name, []).extend(listed)

    standard = project.table("dependency-groups")
    for name in standard:
        add(name, _expand(standard, name, ()))
    add("dev", project.table("tool", "uv").get("dev-dependencies", []))
    add("dev", _from_poetry(project.table("tool", "poetry", "dev-dependencies")))
    for name in project.table("tool", "poetry", "group"):
        add(name, _from_poetry(project.table("tool", "poetry", "group", name, "dependencies")))
    for name, lines in project.table("tool", "pdm", "dev-dependencies").items():
        add(name, lines)
    for name, table in project.table("tool", "hatch", "envs").items():
        lines = table.get("dependencies", []) + table.get("extra-dependencies", [])
        add("dev" if name == "default" else name, (line for line in lines if "{" not in line))
    pipfile = read_toml(project.tree, in_folder(project.folder, "Pipfile"))
    add("", _from_poetry(pipfile.get("packages", {})))
    add("dev", _from_poetry(pipfile.get("dev-packages", {})))
    setup = re.search(
        r"tests_require\s*=\s*\[((?:[^\[\]]|\[[^\]]*\])*)\]", project.text("setup.py")
    )
    add("test", (m[1] for m in re.findall(r"([\"'])(\w.*?)\1", setup[1] if setup else "")))
    for name, path in _requirements_files(project).items():
        add(name, _read_requirements(project, path, ()))
    return groups


def _expand(groups: dict[str, Any], name: str, seen: tuple[str, ...]) -> Iterator[str]:
    for item in [] if name in seen else groups.get(name, []):
        if isinstance(item, dict):
            yield from _expand(groups, item.get("include-group", ""), (*seen, name))
        else:
            yield item


def _from_poetry(table: dict[str, Any]) -> list[str]:
    lines = []
    for name, stated in table.items():
        detail = stated if isinstance(stated, dict) else {}
        extras = f"[{','.join(detail['extras'])}]" if detail.get("extras") else ""
        if "path" in detail:
            lines.append(f"-e {detail['path']}")
        elif "git" in detail:
            revision = detail.get("rev") or detail.get("tag") or detail.get("branch")
            lines.append(f"{name} @ git+{detail['git']}" + (f"@{revision}" if revision else ""))
        elif name != "python" and not detail.get("optional"):
            limited = re.fullmatch(r"(<|>=|<=|>)\s*([\d.]+)", str(detail.get("python", "")))
            marker = f"python_version {limited[1]} '{limited[2]}'" if limited else ""
            marker = detail.get("markers", marker)
            lines.append(name + extras + from_poetry(stated) + (f" ; {marker}" if marker else ""))
    return lines


def _requirements_files(project: PythonProject) -> dict[str, str]:
    start, found = in_folder(project.folder, "x")[:-1], {}
    # Sorted so that a compiled .txt replaces its .in.
    for path in sorted(
        p for p in project.tree.paths if p.startswith(start) and "requirements" in p
    ):
        local = path[len(start) :]
        folder = posixpath.dirname(local)
        if REQUIREMENTS_FILE.fullmatch(local) and folder in ("", "requirements", "tests", "test"):
            stem = posixpath.basename(local).rpartition(".")[0]
            name = stem.replace("requirements", "").strip("-_.")
            name = "" if name in ("base", "common", "main", "default") else name
            found[folder if folder.startswith("test") and not name else name] = path
    return found


def _read_requirements(project: PythonProject, path: str, seen: tuple[str, ...]) -> Iterator[str]:
    text = "" if path in seen or not is_inside(path) else read_text(project.tree, path)
    yield from _requirement_lines(project, text, posixpath.dirname(path), (*seen, path))


def _requirement_lines(
    project: PythonProject, text: str, folder: str, seen: tuple[str, ...]
) -> Iterator[str]:
    for raw in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[=\s]*(\S+)", line):
            path = posixpath.normpath(posixpath.join(folder, included[1]))
            yield from _read_requirements(project, path, seen)
        elif line and not re.match(r"-c|--(?!editable|(extra-)?index-url)|(-e )?(file:)?\.$", line):
            yield line


def _ini(text: str, section: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
        return dict(parser[section])
    except (configparser.Error, KeyError):
        return {}


def _tox_requirements(project: PythonProject) -> list[str]:
    text = _ini(project.text("tox.ini"), "testenv").get("deps", "").replace("{toxinidir}/", "")
    # Lines for one factor ("py27: mock") or with substitutions are left out.
    plain = [line for line in text.splitlines() if not re.match(r"\s*[\w,!-]+:\s|.*\{", line)]
    return list(_requirement_lines(project, "\n".join(plain), project.folder, ()))


def _locked(project: PythonProject) -> tuple[list[str], str | None]:
    for name in ("poetry.lock", "pdm.lock", "Pipfile.lock"):
        if (folder := project.nearest(name)) is None:
            continue
        path = in_folder(folder, name)
        if name == "Pipfile.lock":
            try:
                lock = json.loads(read_text(project.tree, path))
            except ValueError:
                continue
            entries = {**lock.get("develop", {}), **lock.get("default", {})}
            pins = {(n, e["version"].lstrip("=")) for n, e in entries.items() if "version" in e}
        else:
            packages = read_toml(project.tree, path).get("package", [])
            pins = {(p["name"], p["version"]) for p in packages if "version" in p}
        # A package locked at two versions, for two Pythons, is left to the resolver.
        names = [package for package, _ in pins]
        return sorted(f"{n}=={version}" for n, version in pins if names.count(n) == 1), name
    return [], None
