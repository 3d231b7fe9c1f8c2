"""What Maven's and Gradle's download steps share."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.files.trees import ChangedTree, Changes, File, Tree, prefix_paths
from fairtrial.languages.java.core.build_files import restored_build_files

STAGING = ".cache/setup"
"""A folder in the home folder for what the step needs and the layer does not keep."""
TRUST_STORE = ".java/cacerts"
TRUST_OPTION = f"-Djavax.net.ssl.trustStore={HOME}/{TRUST_STORE}"
QUICK_START = "-XX:TieredStopAtLevel=1"

# A JDK reads neither SSL_CERT_FILE nor, if it was downloaded, the system's certificates.
_TRUST_THIS_MACHINE = f"""\
mkdir -p {HOME}/.java
javac -d {HOME}/{STAGING} {HOME}/{STAGING}/TrustStore.java
java -cp {HOME}/{STAGING} TrustStore {HOME}/{TRUST_STORE} "$SSL_CERT_FILE" \\
    /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt"""


@dataclass(frozen=True)
class Project:
    """A project to download packages for, whose build starts in `root`.

    `manifests` are the reference's changes to its build files.
    """

    base: Tree
    manifests: Changes
    root: str
    folder: str
    tool_home: Path

    @property
    def reference(self) -> Tree:
        """The base with the reference's build files."""
        return ChangedTree(self.base, self.manifests)


@dataclass(frozen=True)
class Download:
    """A script that downloads a project's packages, the files it needs, and what it leaves."""

    script: str
    files: Changes
    keep: Sequence[str]


def bundled(name: str) -> File:
    """Return one of the files in the folder `inside`."""
    return File((resources.files("fairtrial.languages.java") / "inside" / name).read_bytes())


def for_each_build(
    project: Project, is_build_file: Callable[[str], bool], command: Callable[[Tree], str]
) -> Download:
    """Return a script that runs a command under each set of build files that will be used.

    An agent has the base's. Tests run under the reference's, or, for a patch that leaves them
    alone, under the base's with the reference's test libraries, which may not build at all.
    """
    reference = project.reference
    as_graded = {**project.manifests, **restored_build_files(reference, reference)}
    # Each set of build files, with the shell code that goes around the command.
    builds: list[tuple[Changes, str]] = [({}, "({})")]
    if any(map(is_build_file, project.manifests)):
        builds.append((as_graded, "({})"))
        mixed = restored_build_files(reference, project.base)
        if mixed != restored_build_files(project.base, project.base):
            builds.append((mixed, "({}) || true"))
    else:
        # These differ only in the checks that are off, so they matter if a check was in the way.
        builds.append((as_graded, f"[ -e {HOME}/{STAGING}/succeeded ] || ({{}})"))
    lines = [_TRUST_THIS_MACHINE]
    files: dict[str, File | None] = {f"{STAGING}/TrustStore.java": bundled("TrustStore.java")}
    done: list[Changes] = []
    for all_changes, template in builds:
        changes = {path: file for path, file in all_changes.items() if is_build_file(path)}
        if changes in done:
            continue
        # Each build gets a copy of the project, so that none sees what another has left.
        staged = f"{STAGING}/changes-{len(done)}"
        copy = f"{HOME}/{STAGING}/build-{len(done)}"
        done.append(changes)
        written = {path: file for path, file in changes.items() if file}
        files |= prefix_paths(staged, written)
        lines += [f"cp -a {WORKSPACE} {copy}", f"cd {copy}"]
        if changes:
            lines.append(shlex.join(["rm", "-f", "--", *changes]))
        if written:
            lines.append(f"cp -a {HOME}/{staged}/. .")
        lines.append(template.format(command(ChangedTree(project.base, changes))))
    return Download("\n".join(lines), files, [TRUST_STORE])


def link(target: Path, name: str) -> str:
    """Return a command that makes a symbolic link in the home folder."""
    path = Path(HOME, name)
    folder, source, destination = (shlex.quote(str(item)) for item in (path.parent, target, path))
    return f"mkdir -p {folder} && ln -sfn {source} {destination}"
