"""Tell an agent's work from litter, among the new files that a project's .gitignore hides.

A hidden file is work if it is source code outside a folder of build output, if the project tracks
others of its kind beside it, or if the agent's other work names it. Doubt is reported.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from fairtrial.files.trees import Changes, File, Tree, parents, text_of

MAX_FILE = 20 * 2**20
# A folder that holds one of these is an environment or a cache, whatever its name.
TOOL_MARKERS = ("pyvenv.cfg", "conda-meta/history", "CACHEDIR.TAG")
_SOURCE = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|mm?|cs|fs|vb|go|rs|zig|nim|d|swift|java|kts?|scala|groovy|clj[sc]?"
    r"|[cm]?[jt]sx?|vue|svelte|astro|coffee|py[ix]?|pxd|rb|php|p[lm]|lua|[rR]|jl|dart|exs?|[eh]rl"
    r"|hs|mli?|elm|(ba|z)?sh|ps1|awk|tcl|f90|sol|proto)"
)
_PROSE = (".md", ".rst", ".adoc")
_SCRIPTS = (".js", ".mjs", ".cjs")
_COMPILED_TO_SCRIPTS = (*_SCRIPTS, ".jsx", ".ts", ".tsx", ".mts", ".cts", ".coffee", ".vue")
_FOLDER_ENTRIES = ("__init__", "index", "mod")
_BUILD_FOLDER = re.compile(
    r"_?builds?|(cmake-)?build[-_.].*|dist([-_].*)?|out|target|obj|bin|_?site|deps|vendor|te?mp"
    r"|scratch|site-packages|__pypackages__|(bower|jspm)_\w+|\.\w.*"
)
_RECORD_FOLDER = re.compile(r"\.?(.*[-_])?caches?|logs?|coverage|htmlcov|(test-)?re(sults|ports)")
_COMPILED = re.compile(r".*\.(o|a|so|class|rlib|beam|map|tsbuildinfo|min\.js|sw[op])|.*~")
_RECORD = re.compile(
    r".*\.(log(\.\d+)?|pid|te?mp|bak|orig|out|prof|\w*cache)|coverage\..*|\..*cache"
)
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>")
_IMPORT = re.compile(r"\b(import|from|require\w*|use|using|include|mod|source|embed)\b|^\s*\. ")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'|`[^`]*`")
_WORD = re.compile(r"\w+")


class HiddenFiles(NamedTuple):
    """The hidden files that are work, and those left out that might have been."""

    work: list[str]
    doubtful: list[str]


class _Rule(NamedTuple):
    """What a file is taken for, unless the work uses all the words of one of its `names`."""

    default: Literal["work", "doubtful", "litter"]
    names: Collection[set[str]] = ()
    if_named: Literal["work", "doubtful"] = "work"


def is_source(path: str) -> bool:
    """Return whether a file's extension is that of any programming language, common or not."""
    return bool(_SOURCE.fullmatch(posixpath.splitext(path)[1]))


def words_in(text: str) -> set[str]:
    """Return the words of a text or a path."""
    return set(_WORD.findall(text))


def named_words(path: str, file: File, before: File | None = None) -> set[str]:
    """Return the words with which a file's new lines may name other files.

    In source code, only imports and strings count.
    """
    if path.endswith((*_PROSE, "ignore")) or b"\0" in file.data:
        return set()
    old_lines = set(text_of(before.data).splitlines()) if before else set()
    lines = set(text_of(file.data).splitlines()) - old_lines
    if is_source(path) and not path.endswith("sh"):
        lines = {
            line if _IMPORT.search(line) else " ".join(_QUOTED.findall(line)) for line in lines
        }
    return words_in("\n".join(lines))


def sort_hidden_files(
    hidden: Mapping[str, str], read: Callable[[str], File | None], base: Tree, work: Changes
) -> HiddenFiles:
    """Sort hidden files, each given with the outermost new path that is ignored (maybe itself).

    `work` is the rest of the patch. `read` returns None for a file that is too large.
    """
    project = _Project([*base.paths, *work], work)
    rules = {path: project.rule(path, root) for path, root in hidden.items()}
    waiting = defaultdict(list)
    for path, rule in rules.items():
        for name in rule.names:
            for word in name:
                waiting[word].append((path, name))

    verdicts = {path: rule.default for path, rule in rules.items()}
    unread = [path for path, file in work.items() if file]
    unread += [path for path, verdict in verdicts.items() if verdict == "work"]
    words: set[str] = set()
    while unread:
        path = unread.pop()
        file = work.get(path) or read(path)
        new_words = named_words(path, file, base.get(path)) - words if file else set()
        words |= new_words
        for named, name in (entry for word in new_words for entry in waiting[word]):
            if verdicts[named] != "work" and name <= words:
                verdicts[named] = rules[named].if_named
                if verdicts[named] == "work":
                    unread.append(named)

    result = HiddenFiles([], [])
    for path, verdict in verdicts.items():
        if verdict != "litter" and not _is_program(read(path)):
            (result.work if verdict == "work" else result.doubtful).append(path)
    return result


def _is_program(file: File | None) -> bool:
    return file is not None and file.data.startswith(_PROGRAM_STARTS)


class _Project:
    """What a project's own files say about a hidden one."""

    def __init__(self, paths: Iterable[str], edited: Iterable[str]) -> None:
        self._edited_extensions = {posixpath.splitext(path)[1] for path in edited}
        self._names = set()
        self._script_stems = set()
        self._kinds = set()
        self._source_folders: set[str] = set()
        for path in paths:
            folder, name = posixpath.split(path)
            stem, extension = posixpath.splitext(name)
            self._names.add(name)
            self._kinds.add((folder, extension))
            if is_source(name) and folder not in self._source_folders:
                self._source_folders.update(parents(path))
            if extension in _COMPILED_TO_SCRIPTS:
                self._script_stems.add(stem)

    def rule(self, path: str, root: str) -> _Rule:
        folder, name = posixpath.split(path)
        stem, extension = posixpath.splitext(name)
        folders = path[root.rfind("/") + 1 :].split("/")[:-1]
        # A folder of output may be tracked for the sake of a file such as .gitkeep.
        outer = [posixpath.basename(p) for p in parents(root) if p not in self._source_folders]
        in_records = any(map(_RECORD_FOLDER.fullmatch, outer + folders))
        in_build = any(map(_BUILD_FOLDER.fullmatch, outer + folders))

        by_folder = words_in(" ".join(outer + folders))
        omits_extension = is_source(name) or extension in (".json", *self._edited_extensions)
        by_name = by_folder | words_in(stem if omits_extension else name)
        if _COMPILED.fullmatch(name):
            return _Rule("litter")
        if not is_source(name):
            if in_records or _RECORD.fullmatch(name):
                return _Rule("litter", [by_name], if_named="doubtful")
            if in_build:
                return _Rule("litter", [by_name])
            has_siblings = extension and (folder, extension) in self._kinds
            return _Rule("work" if has_siblings else "doubtful", [by_name, by_folder])

        is_script = extension in _SCRIPTS or stem.endswith(".d")
        if is_script and stem.removesuffix(".d") in self._script_stems:
            # It looks compiled from a source of that name. Beside that, it would hide the source.
            names = [by_folder if stem in _FOLDER_ENTRIES else by_name] if folders else []
            return _Rule("litter", names)
        above = posixpath.dirname(folder)
        is_subpackage = (
            folder == root and above and not is_script and (above, extension) in self._kinds
        )
        if (in_records or in_build) and not is_subpackage:
            is_copy = name in self._names and (len(folders) > 1 or stem not in _FOLDER_ENTRIES)
            is_made = is_copy or extension == ".d" or (in_records and is_script)
            return _Rule("litter" if is_made else "doubtful", [by_folder])
        return _Rule("work")
