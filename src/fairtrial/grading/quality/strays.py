"""Find the files that a patch adds and that nobody would want to merge."""

import posixpath
import re

from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.grading.core.roles import IN_TESTS, is_code, is_prose

_LITTER = re.compile(r"(\.(orig|rej|bak|backup|old|tmp|swp|log|pyc)|~|^nohup\.out|^\.DS_Store)$")
_SCRATCH_NAME = re.compile(
    r"(?i)(^|[_.-])(debug|repro(duce|duction)?|scratch|te?mp|verify|try|poc|notes?|summary|plan"
    r"|todo|output|implementation|fix(es)?)\d*([_.-]|$)"
)


def stray_files(base: Tree, patch: Changes, project: str) -> list[str]:
    """Return backups, logs, and unused notes and scripts in the project's top folder."""
    patched = ChangedTree(base, patch)
    strays = []
    for path in sorted(path for path, file in patch.items() if file and not base.get(path)):
        folder, name = posixpath.split(path)
        stem = posixpath.splitext(name)[0]
        is_on_top = folder in ("", project) and not name.startswith(".")
        is_note = is_prose(path) and _SCRATCH_NAME.search(name)
        is_script = is_code(path) and (
            _SCRATCH_NAME.search(name) or _is_first_of_its_kind(base, path)
        )
        is_litter = _LITTER.search(name) and not (IN_TESTS.search(path) and name.endswith(".log"))
        if is_litter or (is_on_top and (is_note or is_script)):
            others = (read_text(patched, other) for other in patch if other != path)
            word = rf"import.*\b{re.escape(stem)}\b|from \.?{re.escape(stem)}\b|{re.escape(name)}"
            if not any(re.search(word, text) for text in others):
                strays.append(path)
    return strays


def _is_first_of_its_kind(base: Tree, path: str) -> bool:
    """Return whether a file's folder had no code in its language, apart from build settings."""
    folder, extension = posixpath.dirname(path), posixpath.splitext(path)[1]
    beside = [p for p in base.paths if posixpath.dirname(p) == folder and p.endswith(extension)]
    is_setting = re.compile(r"(^|/)(\.|(setup|conftest|noxfile|manage|build)\.)|\.config\.").search
    return not is_setting(path) and all(map(is_setting, beside))
