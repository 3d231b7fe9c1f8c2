"""What a Python project's files say about it."""

import functools
import posixpath
import re
import tomllib
import weakref
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name

from fairtrial.files.json_access import get_dict, get_dicts, get_str
from fairtrial.files.trees import Tree, in_folder, read_text
from fairtrial.languages.installer import nearest_folder

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
NEEDS_BUILD = re.compile(
    r".*(\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|f90)|setup\.py|meson\.build|CMakeLists\.txt)"
)
_COMPILED = re.compile(
    r"ext.modules|cythonize|cffi_modules|rust_extensions|maturin|mesonpy|scikit.build"
)
_NOT_PRODUCT = {"tests", "test", "testing", "docs", "examples", "scripts", "benchmarks", "tools"}
_FROM_TAGS = re.compile(r"setuptools.scm|hatch.vcs|flit.scm|\bpbr\b|dynamic.versioning|\"scm\"")
_BUILD_HOOKS = re.compile(r"hooks|cmdclass|ext.modules|force-include|external-data")
_ENTRY_POINTS = re.compile(
    r"entry.points|script-files|poetry\.plugins|\bscripts[\"']?\s*=|shared-scripts"
    r"|\[(project|tool\.(poetry|flit))\.(gui-)?scripts|flit\.entrypoints"
)
_TOP_MODULE = re.compile(r"(src/)?\w+(/__init__)?\.py")
_PLAIN_VERSION = re.compile(r"(?m)^__version__ = [\"'][\w.+-]+[\"']\s*$")
_VERSION_FILES = {
    ".python-version": r"(?m)^(?:cpython[-@])?(\d+\.\d+)",
    ".tool-versions": r"(?m)^python\s+(\d+\.\d+)",
    "runtime.txt": r"python-(\d+\.\d+)",
}
# Every trial asks for the packages of the same tree.
_INIT_FILES: weakref.WeakKeyDictionary[Tree, list[str]] = weakref.WeakKeyDictionary()


def read_toml(tree: Tree, path: str) -> dict[str, Any]:
    """Return the contents of a TOML file, or nothing if it cannot be read."""
    return _parse_toml(read_text(tree, path))


@functools.lru_cache(maxsize=32)
def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def listed_names(value: object) -> list[str]:
    """Return the strings in a list, or the keys of a table. Any other value lists nothing."""
    items = value if isinstance(value, list | dict) else ()
    return [item for item in items if isinstance(item, str)]


def without_credentials(url: str) -> str:
    """Return a URL with no user name or password."""
    return re.sub(r"(?<=://)[^/@]+@", "", url)


def own_packages(tree: Tree, folder: str) -> list[str]:
    """Return the top-level packages that the project provides."""
    if tree not in _INIT_FILES:
        _INIT_FILES[tree] = [path for path in tree.paths if path.endswith("/__init__.py")]
    prefix = re.escape(PythonProject(tree, folder).path_prefix)
    pattern = re.compile(prefix + r"(?:src/|lib/)?(\w+)/__init__\.py")
    names = {match[1] for match in map(pattern.fullmatch, _INIT_FILES[tree]) if match}
    return sorted(names - _NOT_PRODUCT)


@dataclass(frozen=True)
class PythonProject:
    """The Python project in one folder of a repository."""

    tree: Tree
    folder: str

    @cached_property
    def path_prefix(self) -> str:
        """What the paths of the project's files begin with."""
        folder = posixpath.normpath(self.folder)
        return "" if folder == "." else f"{folder}/"

    def text(self, name: str) -> str:
        """Return the text of one of the project's files."""
        return read_text(self.tree, in_folder(self.folder, name))

    def table(self, *keys: str) -> dict[str, Any]:
        """Return a table of pyproject.toml, or an empty one."""
        return get_dict(read_toml(self.tree, in_folder(self.folder, "pyproject.toml")), *keys)

    @cached_property
    def build_text(self) -> str:
        """The text of all the project's build files."""
        return "\n".join(self.text(name) for name in BUILD_FILES)

    @cached_property
    def name(self) -> str:
        if name := self.table("project").get("name") or self.table("tool", "poetry").get("name"):
            return canonicalize_name(str(name))
        setup = self.text("setup.cfg") + self.text("setup.py")
        match = re.search(r"(?m)(?:^|[\s(,])name\s*=\s*[\"']?([A-Za-z0-9._-]+)", setup)
        return canonicalize_name(match[1]) if match else ""

    @property
    def is_package(self) -> bool:
        """Whether the project itself can be installed."""
        poetry = self.table("tool", "poetry")
        if self.table("tool", "uv").get("package") is False or poetry.get("package-mode") is False:
            return False
        if poetry and not self._poetry_can_install():
            return False
        has_metadata = self.table("project") or poetry or self.name or self.table("tool", "flit")
        if has_metadata and self.table("build-system"):
            return True
        return "setup(" in self.text("setup.py")

    def is_installed(self, skipped_packages: Collection[str]) -> bool:
        """Return whether the project is installed. If not, its folder is put on Python's path."""
        return self.is_package and self.name not in skipped_packages

    def _poetry_can_install(self) -> bool:
        """Return whether Poetry finds code to install. An application may only list packages."""
        backend = str(self.table("build-system").get("build-backend"))
        if backend == "poetry.masonry.api":  # Its first back end cannot always install in place.
            return False
        if "poetry" not in backend or self.table("tool", "poetry").get("packages"):
            return True
        module = re.escape(self.name.replace("-", "_"))
        pattern = re.compile(re.escape(self.path_prefix) + rf"(src/)?{module}(/.*|\.py)", re.I)
        return any(map(pattern.fullmatch, self.tree.paths))

    @property
    def is_compiled(self) -> bool:
        return self.is_package and bool(_COMPILED.search(self.build_text))

    @property
    def build_requirements(self) -> list[str]:
        """The packages that build the project."""
        return listed_names(self.table("build-system").get("requires", ["setuptools"]))

    @property
    def entry_point_files(self) -> set[str]:
        """The files from which an install takes entry points and scripts, if it has any."""
        if not (self.is_package and _ENTRY_POINTS.search(self.build_text)):
            return set()
        words = set(re.findall(r"\w[\w./-]*", self.build_text))
        # An install copies the scripts that a build file names, or finds in a folder it names.
        paths = [path.removeprefix(self.path_prefix) for path in self.tree.paths]
        named = [path for path in paths if {path, path.rpartition("/")[0]} & words]
        copied = [name for name in named if "entry" in name or self.text(name).startswith("#!")]
        return {self.path_prefix + name for name in (*BUILD_FILES, *copied)}

    @property
    def indexes(self) -> list[str]:
        """The project's own package indexes, as uv takes them, with no credentials."""
        indexes = []
        for tool, key in (("uv", "index"), ("poetry", "source"), ("pdm", "source")):
            for entry in get_dicts(self.table("tool", tool).get(key)):
                url = without_credentials(get_str(entry, "url"))
                name = get_str(entry, "name")
                if url.startswith("http"):
                    indexes.append(f"{name}={url}" if name else url)
        return indexes

    @property
    def version_comes_from_tags(self) -> bool:
        return bool(_FROM_TAGS.search(self.build_text))

    @property
    def requires_python(self) -> str:
        """The versions of Python that the project allows, as a specifier."""
        standard = self.table("project").get("requires-python")
        poetry = poetry_specifier(self.table("tool", "poetry", "dependencies").get("python"))
        match = re.search(r"python_requires\s*=\s*[\"']?([<>=!~][^\"'\n]*)", self.build_text)
        setuptools = match[1] if match else ""
        return str(standard or poetry or setuptools)

    @property
    def pinned_python(self) -> str | None:
        """The series of Python that a version manager's file names."""
        for name, pattern in _VERSION_FILES.items():
            folder = nearest_folder(self.tree, self.folder, name)
            text = "" if folder is None else read_text(self.tree, in_folder(folder, name))
            if match := re.search(pattern, text):
                return match[1]
        return None

    def static_inputs(self) -> list[object] | None:
        """Return all that an editable install depends on, or None if it may depend on any file.

        Commits with the same inputs share one install.
        """
        metadata = self.table("project")
        backend = self.table("build-system").get("build-backend")
        if backend == "setuptools.build_meta":
            is_declarative = not self.text("setup.py") and not self.text("setup.cfg")
        else:
            is_declarative = backend in ("flit_core.buildapi", "hatchling.build", "uv_build")
        tools = [self.table("tool", name) for name in ("flit", "hatch", "setuptools", "uv")]
        may_run_code = _BUILD_HOOKS.search(repr(tools)) or self.text("hatch.toml")
        if not metadata or not is_declarative or may_run_code:
            return None
        readme = get_str(metadata, "readme") or get_str(get_dict(metadata, "readme"), "file")
        module = re.compile(re.escape(self.path_prefix) + r"((.*/)?__init__|(src/)?\w+)\.py")
        layout = list(filter(module.fullmatch, self.tree.paths))
        inputs = [repr([metadata, self.table("build-system"), tools]), self.text(readme), layout]
        if not metadata.get("dynamic"):
            return [*inputs]
        # Flit takes the version and the description from the text of the top module.
        tops = [path for path in layout if _TOP_MODULE.fullmatch(path[len(self.path_prefix) :])]
        texts = [read_text(self.tree, path) for path in tops]
        is_plain = backend == "flit_core.buildapi" and any(map(_PLAIN_VERSION.search, texts))
        return [*inputs, texts] if is_plain else None


def poetry_specifier(constraint: object) -> str:
    """Return a Poetry version constraint as a standard one, or "" if there is no equivalent."""
    text = constraint.get("version", "") if isinstance(constraint, dict) else constraint
    if not isinstance(text, str) or "|" in text or text.strip() in ("", "*"):
        return ""
    if match := re.fullmatch(r"([\^~])\s*(\d+(?:\.\d+)*)", text.strip()):
        operator, version = match.groups()
        # A caret fixes the parts up to the first that is not zero, and a tilde the first two.
        parts = [int(part) for part in version.split(".")]
        nonzero = [index for index, part in enumerate(parts) if part]
        if operator == "~":
            parts = parts[:2]
        elif nonzero:
            parts = parts[: nonzero[0] + 1]
        parts[-1] += 1
        return f">={version},<{'.'.join(map(str, parts))}"
    if text[0] in "^~" and text[1:2] != "=":
        return f">={text[1:]}"
    if text[0].isdigit():
        return f"=={text}"
    return re.sub(r"(?<=[\d*])\s+(?=[<>=!])", ",", text)
