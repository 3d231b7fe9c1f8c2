"""Reuse the compiled product of a Maven module whose inputs have not changed since an earlier run.

Maven judges by modification times, which mean nothing here. So a module either starts with no
classes at all, or with those that were compiled from the very same content.
"""

import hashlib
import re
import shlex
from collections.abc import Mapping

from fairtrial.files.sandbox_paths import HOME, RUN_FOLDER, WORKSPACE
from fairtrial.files.trees import Tree, in_folder, is_under
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.pom import read_pom, value_of
from fairtrial.languages.java.modules import Reactor

CACHE_FILE = f"{RUN_FOLDER}/classes.tar"
_PATH_OUTSIDE = re.compile(r"\.\./|\$\{[^}]*(parent\.basedir|root|multiModule)", re.IGNORECASE)
_STATUS = "maven-status/maven-compiler-plugin"
# Generated sources come first, so that they are unpacked before their classes and look older.
_FUNCTIONS = f"""\
earlier={HOME}/{RUN_FOLDER}/earlier
latest={HOME}/{RUN_FOLDER}/latest
mkdir -p $earlier $latest
[ ! -e {HOME}/{CACHE_FILE} ] || tar -xf {HOME}/{CACHE_FILE} -C $earlier
rm -f {HOME}/{CACHE_FILE}
restore() {{
    for part in classes test-classes generated-sources generated-test-sources maven-status; do
        rm -rf "$1/$part"
    done
    if [ -e $earlier/$2 ]; then
        mkdir -p "$1" && tar -xmzf $earlier/$2 -C "$1" || rm -rf "$1"
    fi
}}
save() {{
    # Only once the tests' turn has come is it sure that the product compiled.
    [ -d "$1/{_STATUS}/testCompile" ] || [ "$status" = 0 ] || return 0
    [ -d "$1/classes" ] || return 0
    mkdir -p "$1/generated-sources" "$1/{_STATUS}/compile"
    tar -cf - -C "$1" generated-sources {_STATUS}/compile classes | gzip -1 >$latest/$2
}}"""


def with_compiled_classes(command: str, tree: Tree, reactor: Reactor) -> str:
    """Return a script that runs Maven between restoring and saving the modules' classes."""
    outputs = [
        f"{shlex.quote(in_folder(f'{WORKSPACE}/{module}', 'target'))} {key}"
        for module, key in module_keys(tree, reactor).items()
    ]
    lines = [
        _FUNCTIONS,
        *(f"restore {output}" for output in outputs),
        command,
        "status=$?",
        *(f"save {output}" for output in outputs),
        f"tar -cf $latest.tar -C $latest . && mv $latest.tar {HOME}/{CACHE_FILE}",
        "exit $status",
    ]
    return "\n".join(lines)


def module_keys(tree: Tree, reactor: Reactor) -> dict[str, str]:
    """Return, for each module, a hash of every file that its product may be compiled from."""
    contents = {module: hashlib.sha256() for module in reactor.modules}
    for path in tree.paths:
        is_test_code = layout.is_in_test_sources(path) and path.endswith(layout.CLASS_SOURCES)
        if not is_test_code and (file := tree.get(path)):
            entry = f"{path!r} {file.mode} {len(file.data)}\n".encode()
            contents[reactor.module_of(path)].update(entry + file.data)
    needs = _direct_needs(tree, reactor)
    keys = {}
    for module in reactor.modules:
        hashes = [contents[needed].hexdigest() for needed in _reachable(module, needs)]
        keys[module] = hashlib.sha256(repr((module, hashes)).encode()).hexdigest()
    return keys


def _direct_needs(tree: Tree, reactor: Reactor) -> dict[str, set[str]]:
    """Return the modules that each may depend on. In doubt, that is all of them."""
    everything = set(reactor.modules)
    parsed = {module: read_pom(tree, in_folder(module, layout.POM)) for module in everything}
    poms = {module: pom for module, pom in parsed.items() if pom is not None}
    if len(poms) < len(everything):
        return dict.fromkeys(everything, everything)
    names = {module: value_of(pom, "artifactId") for module, pom in poms.items()}
    needs = {}
    for module, pom in poms.items():
        # Listing a module or managing its version, as a parent does, is not depending on it.
        parts = [part for part in pom if part.tag not in ("modules", "dependencyManagement")]
        elements = [item for part in parts for item in part.iter() if item.tag != "relativePath"]
        named = {(item.text or "").strip() for item in elements if item.tag == "artifactId"}
        has_unknown_name = any("$" in name for name in named)
        reads_outside = any(_PATH_OUTSIDE.search(item.text or "") for item in elements)
        known = {other for other in everything if names[other] in named or is_under(module, other)}
        needs[module] = everything if has_unknown_name or reads_outside else known | {reactor.root}
    return needs


def _reachable(module: str, needs: Mapping[str, set[str]]) -> list[str]:
    found = {module}
    pending = [module]
    while pending:
        new = needs[pending.pop()] - found
        found |= new
        pending += new
    return sorted(found)
