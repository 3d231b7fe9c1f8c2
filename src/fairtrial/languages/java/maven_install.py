"""Download what a Maven project needs, and set Maven up to work without a network."""

import posixpath
import shlex

from fairtrial.environments.builder import DOWNLOADS
from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.files.trees import File, Tree, from_folder
from fairtrial.languages.java import downloads, versions
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.lint import SKIP_PROPERTIES
from fairtrial.languages.java.downloads import STAGING, Download, Project
from fairtrial.languages.java.modules import Reactor

OFFLINE = "MAVEN_OFFLINE"
# Under QUICK_START each call needs more stack, and the compiler recurses along a chain of calls.
_COMPILER_STACK = "-Xss16m"

# Every version of `mvn` reads this file, and so does the `mvnw` that would download a wrapper.
_MAVENRC = """\
case $0 in *mvnw) exec mvn "$@" ;; esac
MAVEN_OPTS="{options} $MAVEN_OPTS"
if [ -n "${offline}" ]; then
    set -- --offline "$@"
else
    MAVEN_OPTS="{trust} $MAVEN_OPTS"
fi
"""
_WITH_SIBLINGS = """\
# This module needs others of the repository, which are not installed.
if [ "$PWD" = {folder} ]; then
    case " $* " in
        *" -f"[\\ ./]* | *" --file"* | *" -pl"* | *" --projects"*) ;;
        *) set -- {options} -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false "$@" ;;
    esac
fi
"""
# Offline, Maven refuses a file that came from a repository which its settings no longer name.
_FORGET_SOURCES = f"""\
cd {HOME}/.m2/repository
find . \\( -name _remote.repositories -o -name '*.lastUpdated' \\
    -o -name resolver-status.properties \\) -exec rm {{}} +
find . -name 'maven-metadata-*.xml' | while read -r file; do
    central=${{file%/*}}/maven-metadata-central.xml
    [ -e "$central" ] || cp "$file" "$central"
done"""


def maven_download(project: Project) -> Download:
    """Return the step that fills Maven's local repository. None of the project goes into it."""

    def command(tree: Tree) -> str:
        reactor = Reactor.around(tree, project.folder)
        folders = [from_folder(reactor.root, module) for module in reactor.modules]
        options = reactor.selecting(reactor.modules_in(project.folder))
        script = f"{HOME}/{STAGING}/maven-download.sh"
        modules = f"{HOME}/{STAGING}/modules"
        steps = [
            shlex.join(["cd", f"./{reactor.root}"]),
            shlex.join(["printf", r"%s\n", *folders]) + f" >{modules}",
            shlex.join(["sh", script, f"{DOWNLOADS}/maven", modules, *options]),
        ]
        return " && ".join(steps)

    builds = downloads.for_each_build(project, layout.is_maven_file, command)
    trees = (project.base, project.reference)
    urls = {versions.wrapper_url(tree, project.root, "maven") for tree in trees}
    links = [downloads.link(project.tool_home, wrapper_folder(url)) for url in urls if url]
    lines = [f"cp {HOME}/{STAGING}/mavenrc {HOME}/.mavenrc", builds.script, _FORGET_SOURCES]
    files = {
        **builds.files,
        f"{STAGING}/maven-download.sh": downloads.bundled("maven-download.sh"),
        f"{STAGING}/mavenrc": File(_mavenrc(project).encode()),
    }
    keep = [*builds.keep, ".mavenrc", ".m2/repository", ".m2/wrapper"]
    return Download("\n".join([*lines, *sorted(links)]), files, keep)


def wrapper_folder(url: str) -> str:
    """Return the folder in which `mvnw` looks for the Maven at an address, before downloading."""
    java_hash = 0
    for character in url:
        java_hash = (java_hash * 31 + ord(character)) % 2**32
    name = posixpath.splitext(posixpath.basename(url))[0].removesuffix("-bin")
    return f".m2/wrapper/dists/{name}/{java_hash:x}"


def _mavenrc(project: Project) -> str:
    skips = [f"-D{name}=true" for name in SKIP_PROPERTIES]
    options = " ".join([downloads.QUICK_START, _COMPILER_STACK, *skips])
    text = _MAVENRC.format(options=options, offline=OFFLINE, trust=downloads.TRUST_OPTION)
    reactor = Reactor.around(project.base, project.folder)
    if reactor.module_of(project.folder) == reactor.root:
        return text
    root_pom = posixpath.join(WORKSPACE, reactor.root, layout.POM)
    selecting = ["--file", root_pom, *reactor.selecting(reactor.modules_in(project.folder))]
    folder = shlex.quote(posixpath.join(WORKSPACE, project.folder))
    return text + _WITH_SIBLINGS.format(folder=folder, options=shlex.join(selecting))
