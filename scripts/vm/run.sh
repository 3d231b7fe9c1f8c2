#!/bin/sh
# Run the sandboxes' tests in a virtual machine with systemd, cgroup v2 and no network.
# Arguments, if there are any, are given to pytest in place of the usual tests.
set -eu
cd "$(dirname "$0")/../.."
version=$(cat scripts/vm/build.sh scripts/vm/download.py constraints.txt | cksum | cut -d' ' -f1)
machine=${XDG_CACHE_HOME:-$HOME/.cache}/fairtrial-vm/$version
if [ ! -e "$machine/disk.img" ]; then
    echo "Making a Debian machine in $machine, which takes a few minutes once"
    sudo=$([ "$(id -u)" = 0 ] || echo sudo -E)
    $sudo sh scripts/vm/build.sh "$machine"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo "$*" >"$work/arguments"
tar -cf "$work/source.tar" --exclude=__pycache__ src tests scripts pyproject.toml -C "$work" arguments
# Emulation works everywhere. ACCELERATOR=kvm should be much faster, where it is allowed.
qemu-system-x86_64 -accel "${ACCELERATOR:-tcg,thread=multi}" -cpu Nehalem -smp 2 -m 6G \
    -nic none -nographic -no-reboot -kernel "$machine/kernel" -initrd "$machine/initrd" \
    -append "root=/dev/vda rw console=ttyS0 loglevel=3 panic=-1 mitigations=off systemd.show_status=error" \
    -drive "file=$machine/disk.img,format=raw,if=virtio,snapshot=on" \
    -drive "file=$work/source.tar,format=raw,if=virtio,readonly=on" </dev/null | tee "$work/log"
grep -q "All tests passed in the machine" "$work/log"
