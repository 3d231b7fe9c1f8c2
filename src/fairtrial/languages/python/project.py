"""What a Python project's files say about it."""

import functools
import posixpath
import re
import tomllib
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name

from fairtrial.files.json_access import get_dict, get_dicts, get_str
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
NEEDS_BUILD = re.compile(
    r".*(\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|f90)|setup\.py|meson\.build|CMakeLists\.txt)"
)
_COMPILED = re.compile(
    r"ext.modules|cythonize|cffi_modules|rust_extensions|maturin|mesonpy|scikit.build"
)
_NOT_PRODUCT = {"tests", "test", "testing", "docs", "examples", "scripts", "benchmarks", "tools"}
_FROM_TAGS = re.compile(r"setuptools.scm|hatch.vcs|flit.scm|\bpbr\b|dynamic.versioning|\"scm\"")


def read_toml(tree: Tree, path: str) -> dict[str, Any]:
    return _parse_toml(read_text(tree, path))


@functools.lru_cache(maxsize=32)
def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def requirement_name(line: str) -> str:
    found = re.match(r"[A-Za-z0-9][A-Za-z0-9._-]*", line.strip())
    return canonicalize_name(found[0]) if found else ""


_INITS: weakref.WeakKeyDictionary[Tree, list[str]] = weakref.WeakKeyDictionary()


def own_packages(tree: Tree, folder: str) -> list[str]:
    """The top-level packages that the project provides. Every trial asks, of the same tree."""
    if tree not in _INITS:
        _INITS[tree] = [path for path in tree.paths if path.endswith("/__init__.py")]
    pattern = re.compile(
        re.escape(in_folder(folder, "x")[:-1]) + r"(?:src/|lib/)?(\w+)/__init__\.py"
    )
    return sorted(
        {match[1] for match in map(pattern.fullmatch, _INITS[tree]) if match} - _NOT_PRODUCT
    )


@dataclass(frozen=True)
class PythonProject:
    tree: Tree
    folder: str

    def text(self, name: str) -> str:
        return read_text(self.tree, in_folder(self.folder, name))

    def nearest(self, name: str) -> str | None:
        """The folder, here or above, that holds a file."""
        return next(
            (up for up in folder_and_parents(self.folder) if self.tree.get(in_folder(up, name))),
            None,
        )

    def table(self, *keys: str) -> dict[str, Any]:
        found: Any = read_toml(self.tree, in_folder(self.folder, "pyproject.toml"))
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    @cached_property
    def build_text(self) -> str:
        return "\n".join(self.text(name) for name in BUILD_FILES)

    @cached_property
    def name(self) -> str:
        stated = self.table("project").get("name") or self.table("tool", "poetry").get("name")
        setup = self.text("setup.cfg") + self.text("setup.py")
        found = re.search(r"(?m)(?:^|[\s(,])name\s*=\s*[\"']?([A-Za-z0-9._-]+)", setup)
        return canonicalize_name(str(stated or (found[1] if found else "")))

    @property
    def is_package(self) -> bool:
        if False in (
            self.table("tool", "uv").get("package"),
            self.table("tool", "poetry").get("package-mode"),
        ):
            return False
        declared = self.table("project") or self.table("tool", "poetry")
        return bool(
            (self.table("build-system") and (declared or self.name or self.table("tool", "flit")))
            or "setup(" in self.text("setup.py")
        )

    @property
    def is_compiled(self) -> bool:
        return self.is_package and bool(_COMPILED.search(self.build_text))

    @property
    def indexes(self) -> list[str]:
        """The project's own package indexes, as uv takes them, with no credentials."""
        tools = self.table("tool")
        stated = (
            get_dict(tools, "uv").get("index"),
            get_dict(tools, "poetry").get("source"),
            get_dict(tools, "pdm").get("source"),
        )
        entries = [
            entry
            for listed in stated
            for entry in get_dicts(listed)
            if get_str(entry, "url").startswith("http")
        ]
        named = (f"{get_str(e, 'name')}={get_str(e, 'url')}".removeprefix("=") for e in entries)
        return [re.sub(r"(?<=://)[^/@]+@", "", index) for index in named]

    @property
    def version_comes_from_tags(self) -> bool:
        return bool(_FROM_TAGS.search(self.build_text))

    @property
    def requires_python(self) -> str:
        poetry = self.table("tool", "poetry", "dependencies").get("python")
        setup = re.search(r"python_requires\s*=\s*[\"']?([<>=!~][^\"'\n]*)", self.build_text)
        stated = self.table("project").get("requires-python")
        return str(stated or (poetry and from_poetry(poetry)) or (setup[1] if setup else ""))

    @property
    def pinned_python(self) -> str | None:
        for name, pattern in (
            (".python-version", r"(?m)^(?:cpython[-@])?(\d+\.\d+)"),
            (".tool-versions", r"(?m)^python\s+(\d+\.\d+)"),
            ("runtime.txt", r"python-(\d+\.\d+)"),
        ):
            folder = self.nearest(name)
            if folder is not None and (
                found := re.search(pattern, read_text(self.tree, in_folder(folder, name)))
            ):
                return found[1]
        return None

    def static_inputs(self) -> list[object] | None:
        """All that an editable install depends on, or None if it may depend on any file.

        Commits with the same inputs share one install.
        """
        facts, backend = self.table("project"), self.table("build-system").get("build-backend")
        plain = backend in ("flit_core.buildapi", "hatchling.build", "uv_build") or (
            backend == "setuptools.build_meta"
            and not self.text("setup.py") + self.text("setup.cfg")
        )
        tools = [self.table("tool", name) for name in ("flit", "hatch", "setuptools", "uv")]
        hooks = re.search(r"hooks|cmdclass|ext.modules|force-include|external-data", repr(tools))
        if not (facts and plain) or hooks or facts.get("dynamic") or self.text("hatch.toml"):
            return None
        readme = facts.get("readme", "")
        readme = readme.get("file", "") if isinstance(readme, dict) else readme
        start = in_folder(self.folder, "x")[:-1]
        layout = [
            path
            for path in self.tree.paths
            if path.startswith(start)
            and (
                posixpath.basename(path) == "__init__.py"
                or re.fullmatch(r"(src/)?\w+\.py", path[len(start) :])
            )
        ]
        return [repr([facts, self.table("build-system"), tools]), self.text(readme), layout]


def from_poetry(constraint: object) -> str:
    """A Poetry version constraint as a standard one, or nothing where there is no equivalent."""
    text = constraint.get("version", "") if isinstance(constraint, dict) else constraint
    if not isinstance(text, str) or "|" in text or text.strip() in ("", "*"):
        return ""
    if found := re.fullmatch(r"([\^~])\s*(\d+(?:\.\d+)*)", text.strip()):
        parts = [int(part) for part in found[2].split(".")]
        first_used = next((i for i, part in enumerate(parts) if part), len(parts) - 1)
        place = first_used if found[1] == "^" else min(1, len(parts) - 1)
        return f">={found[2]},<{'.'.join(map(str, [*parts[:place], parts[place] + 1]))}"
    if text[0] in "^~" and text[1] != "=":
        return f">={text[1:]}"
    return f"=={text}" if text[0].isdigit() else re.sub(r"(?<=[\d*])\s+(?=[<>=!])", ",", text)
