"""The /etc that a bubblewrap job sees: a little of this machine's, and a few files of our own."""

import os
import shutil
import stat
from pathlib import Path

from fairtrial.files.sandbox_paths import HOME
from fairtrial.sandbox.inside.protocol import JOB_UID

_COPIED = """alternatives ca-certificates crypto-policies debian_version fonts gai.conf java java-*
    ld.so.cache ld.so.conf ld.so.conf.d locale.alias magic maven/m2.conf maven/logging mime.types
    os-release pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3 python3.* services
    shells ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo""".split()  # noqa: SIM905
_WRITTEN = {
    "passwd": f"root:x:0:0::/root:/bin/sh\ndev:x:{JOB_UID}:{JOB_UID}::{HOME}:/bin/bash\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "group": f"root:x:0:\ndev:x:{JOB_UID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost dev\n::1 localhost ip6-localhost\n",
    "resolv.conf": "options attempts:1 timeout:1\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "gitconfig": "[user]\n\tname = dev\n\temail = dev@localhost\n",
}


def write_etc(etc: Path) -> None:
    """Copy the settings that programs need. What only root can read is left behind."""
    etc.mkdir()
    for pattern in _COPIED:
        for source in Path("/etc").glob(pattern):
            target = etc / source.relative_to("/etc")
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy_public(str(source), str(target))
    for name, text in _WRITTEN.items():
        (etc / name).write_text(text)
        (etc / name).chmod(0o644)
    for folder, _, _ in os.walk(etc):
        os.chmod(folder, 0o755)


def _copy_public(source: str, target: str) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISDIR(mode) and mode & stat.S_IROTH and mode & stat.S_IXOTH:
        os.mkdir(target)
        for name in os.listdir(source):
            _copy_public(f"{source}/{name}", f"{target}/{name}")
    elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
        shutil.copy(source, target)
