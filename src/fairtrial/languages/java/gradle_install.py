"""Download what a Gradle project needs, and set Gradle up to work without a network."""

import hashlib
import posixpath
import shlex
import string

from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import Tree
from fairtrial.languages.java import downloads, versions
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.downloads import STAGING, Download, Project
from fairtrial.languages.java.modules import gradle_root

OFFLINE = "GRADLE_OFFLINE"
_SET_UP = f"""\
mkdir -p {HOME}/.gradle/init.d
cp {HOME}/{STAGING}/gradle-defaults.gradle {HOME}/.gradle/init.d/defaults.gradle
export JAVA_TOOL_OPTIONS="{downloads.QUICK_START} {downloads.TRUST_OPTION}\""""
_BUNDLED = ("gradle-defaults.gradle", "gradle-download.gradle", "gradle-download.sh")
# Apart from the downloads, the caches may hold the reference's compiled scripts.
_KEEP_BASE_CACHES = f"""\
mkdir -p {HOME}/.gradle/caches/modules-2
mv {HOME}/.gradle/caches/modules-2 {HOME}/{STAGING}/first-caches
rm -rf {HOME}/.gradle/caches
mv {HOME}/{STAGING}/first-caches {HOME}/.gradle/caches"""
_KEPT = (".gradle/init.d", ".gradle/plugins-from-central", ".gradle/wrapper", ".gradle/caches")


def gradle_download(project: Project) -> Download:
    """Return the step that fills Gradle's cache of modules. None of the project goes into it."""

    def command(tree: Tree) -> str:
        script = f"{HOME}/{STAGING}/gradle-download.sh"
        folder = gradle_root(tree, project.folder)
        for name in layout.GRADLE_SCRIPTS:
            if tree.get(posixpath.join(project.folder, name)):
                folder = project.folder
        return f"cd {shlex.quote(f'./{folder}')} && sh {script}"

    builds = downloads.for_each_build(project, layout.is_gradle_file, command)
    lines = [_SET_UP, builds.script, _KEEP_BASE_CACHES]
    trees = (project.base, project.reference)
    urls = {versions.wrapper_url(tree, project.root, "gradle") for tree in trees}
    for url in sorted(filter(None, urls)):
        folder = wrapper_folder(url)
        marker = f"{HOME}/{folder}/{posixpath.basename(url)}.ok"
        lines.append(downloads.link(project.tool_home, f"{folder}/gradle"))
        lines.append(shlex.join(["touch", marker]))
    files = {f"{STAGING}/{name}": downloads.bundled(name) for name in _BUNDLED}
    return Download("\n".join(lines), {**builds.files, **files}, [*builds.keep, *_KEPT])


def wrapper_folder(url: str) -> str:
    """Return where `gradlew` looks for the Gradle at an address, before downloading."""
    number = int.from_bytes(hashlib.md5(url.encode(), usedforsecurity=False).digest())
    in_base_36 = ""
    while number:
        number, digit = divmod(number, 36)
        in_base_36 = (string.digits + string.ascii_lowercase)[digit] + in_base_36
    name = posixpath.splitext(posixpath.basename(url))[0]
    return f".gradle/wrapper/dists/{name}/{in_base_36}"
