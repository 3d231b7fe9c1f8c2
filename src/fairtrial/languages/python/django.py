"""What a Django project's files say about how its tests find their settings."""

import posixpath
import re
from collections.abc import Collection

from fairtrial.files.trees import from_folder, is_under, read_text
from fairtrial.languages.python.project import PythonProject

SETTINGS = "DJANGO_SETTINGS_MODULE"
_IN_COMMAND = re.compile(r"--(?:settings|ds)[= ]([\w.]+)")
_IN_CODE = re.compile(rf"""{SETTINGS}["']\]?\s*[,=]\s*["']([\w.]+)["']""")
_PYTEST_FILES = (
    "pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "conftest.py",
)
_HOLDS_SETTINGS = re.compile(r"INSTALLED_APPS =|import \*")
_TEST_SETTINGS = re.compile(
    r"(.*/)?(settings/test(s|ing)?|test_?settings|settings_test(ing)?|tests?/settings)\.py"
)


def manage_script(project: PythonProject) -> str | None:
    """Return the path of manage.py from the project's folder, if it has Django's."""
    paths = [p for p in project.tree.paths if posixpath.basename(p) == "manage.py"]
    own = [from_folder(project.folder, p) for p in paths if is_under(p, project.folder)]
    for path in sorted(own, key=len):
        is_example = re.search(r"example|demo|sample|sandbox|docs", path)
        if path.count("/") <= 1 and not is_example and "django" in project.text(path):
            return path
    return None


def uses_own_runner(
    project: PythonProject, packages: Collection[str], test_command: str, *, has_settings: bool
) -> bool:
    """Return whether tests are run by Django's runner, and not by pytest."""
    if "django" not in packages or "pytest" in test_command:
        return False
    is_called = re.search(r"(manage\.py|django(-admin)?) test", test_command)
    can_start = has_settings or manage_script(project)
    return bool(can_start and (is_called or "pytest-django" not in packages))


def settings_variables(
    project: PythonProject, packages: Collection[str], test_command: str
) -> dict[str, str]:
    """Return the variable that names the tests' settings, unless the runner finds them itself."""
    if "django" not in packages:
        return {}
    if match := _IN_COMMAND.search(test_command):
        return {SETTINGS: match[1]}
    has_plugin = "pytest-django" in packages
    pytest_settings = "\n".join(map(project.text, _PYTEST_FILES))
    if has_plugin and re.search(rf"{SETTINGS}|--ds\b|settings\.configure\(", pytest_settings):
        return {}
    manage = manage_script(project)
    if manage and test_command and not has_plugin:
        return {}
    scripts = ["runtests.py", "tests/runtests.py"]
    names = [match[1] for text in map(project.text, scripts) if (match := _IN_CODE.search(text))]
    names += _test_settings(project, posixpath.dirname(manage or ""))
    if manage and has_plugin and (match := _IN_CODE.search(project.text(manage))):
        names.append(match[1])
    return {SETTINGS: names[0]} if names else {}


def _test_settings(project: PythonProject, root: str) -> list[str]:
    """Return the modules that are named as settings for tests, and look like it."""
    folder = posixpath.normpath(posixpath.join(project.folder, root)).strip(".")
    paths = [p for p in project.tree.paths if _TEST_SETTINGS.fullmatch(p) and is_under(p, folder)]
    settings = [path for path in paths if _HOLDS_SETTINGS.search(read_text(project.tree, path))]
    names = (from_folder(folder, path).removesuffix(".py") for path in settings)
    modules = (name.removeprefix("src/") for name in names)
    return sorted((module.replace("/", ".") for module in modules), key=len)
