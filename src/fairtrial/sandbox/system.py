"""The part of this machine that a sandbox may see: its programs, and a little of /etc."""

import os
import shutil
import stat
from pathlib import Path

from fairtrial.sandbox.base import HOME

GUEST = 1000
ROOTS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
NETWORK_FILES = ("resolv.conf", "hosts")
_ETC = """alternatives ca-certificates crypto-policies debian_version fonts gai.conf java java-*
    ld.so.cache ld.so.conf ld.so.conf.d locale.alias magic maven/m2.conf maven/logging mime.types
    os-release pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3 python3.* services
    shells ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo""".split()  # noqa: SIM905
_WRITTEN = {
    "passwd": f"root:x:0:0::/root:/bin/sh\ndev:x:{GUEST}:{GUEST}::{HOME}:/bin/bash\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "group": f"root:x:0:\ndev:x:{GUEST}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost dev\n::1 localhost ip6-localhost\n",
    "resolv.conf": "options attempts:1 timeout:1\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "gitconfig": "[user]\n\tname = dev\n\temail = dev@localhost\n",
}


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(root) for root in ROOTS)


def write_etc(etc: Path) -> None:
    """Copy the settings that programs need. What only root can read is left behind."""
    etc.mkdir()
    for pattern in _ETC:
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
    elif stat.S_ISDIR(mode) and mode & 0o005 == 0o005:
        os.mkdir(target)
        for name in os.listdir(source):
            _copy_public(f"{source}/{name}", f"{target}/{name}")
    elif stat.S_ISREG(mode) and mode & 0o004:
        shutil.copy(source, target)
