#!/bin/sh
# Make .venv, and install the system packages that a target needs: [lint|test|test-all|test-vm].
set -eu
cd "$(dirname "$0")/.."
target=${1:-use}

system_install() {
    [ $# -gt 0 ] || return 0
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    echo "Installing missing system packages${sudo:+ with sudo}: $*"
    if command -v apt-get >/dev/null; then
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
    elif command -v dnf >/dev/null; then
        $sudo dnf install -y -q "$@"
    elif command -v pacman >/dev/null; then
        $sudo pacman -S --needed --noconfirm "$@"
    else
        echo "No known package manager here. Please install: $*" >&2
        return 1
    fi
}

missing=
need() { command -v "$1" >/dev/null || missing="$missing $2"; }
if [ "$(uname)" = Linux ] && [ "$target" != lint ]; then
    need git git
    need bwrap bubblewrap
    if [ "$target" = test-vm ]; then
        need qemu-system-x86_64 qemu-system-x86
        need debootstrap debootstrap
        need mke2fs e2fsprogs
    fi
    if [ "$target" = test-all ]; then
        need node nodejs
        need npm npm
        need go golang-go
        need cc gcc
        need chromium chromium
        need pdftotext poppler-utils
        need podman podman
        need runc runc
        need debootstrap debootstrap
        need redis-server redis-server
        ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || need initdb postgresql
    fi
fi
# shellcheck disable=SC2086
system_install $missing

if [ ! -x .venv/bin/uv ]; then
    python=
    for name in ${PYTHON:-} python3 python3.14 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            python=$name
            break
        fi
    done
    [ -n "$python" ] || { echo "fairtrial needs Python 3.11 or later. Set PYTHON to one." >&2; exit 2; }
    "$python" -c 'import ensurepip' 2>/dev/null || system_install python3-venv
    echo "Making a virtual environment in .venv"
    "$python" -m venv .venv
    .venv/bin/python -m pip install -q --disable-pip-version-check -c constraints.txt uv
fi

extras=$([ "$target" = use ] || echo '[dev]')
stamp=".venv/installed$extras-$(cat pyproject.toml constraints.txt | cksum | cut -d' ' -f1)"
if [ ! -e "$stamp" ]; then
    echo "Installing fairtrial$extras into .venv"
    # pip is the fallback because it reads pip.conf, where a company's mirror may be named.
    .venv/bin/uv pip install -q --compile-bytecode -p .venv -c constraints.txt -e ".$extras" ||
        .venv/bin/python -m pip install -q -c constraints.txt -e ".$extras"
    touch "$stamp"
fi
