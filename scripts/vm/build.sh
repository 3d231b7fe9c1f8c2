#!/bin/sh
# Make a Debian machine in the folder $1, from Debian's packages: disk.img, kernel and initrd.
# It needs root. Run it through run.sh.
set -eu
out=$1
source=$(cd "$(dirname "$0")/../.." && pwd)
root=$out/root
rm -rf "$out"
mkdir -p "$out"

debootstrap --variant=minbase --include=python3,git,ca-certificates bookworm "$root" >"$out/log"
# What there is so far is also the image for the containers inside the machine.
tar -C "$root" --exclude=./var/cache --exclude=./usr/share/doc --exclude=./usr/share/locale \
    -cf "$out/image.tar" .
mv "$out/image.tar" "$root/opt/image.tar"

printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # No service may start here.
chmod +x "$root/usr/sbin/policy-rc.d"
DEBIAN_FRONTEND=noninteractive chroot "$root" sh -ec '
    apt-get update
    apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
        linux-image-cloud-amd64 systemd-sysv udev dbus-user-session libpam-systemd apparmor procps \
        bubblewrap docker.io podman crun uidmap slirp4netns fuse-overlayfs python3-venv
    apt-get clean
    useradd --create-home --groups docker dev
    python3 -m venv --without-pip /opt/venv
' >>"$out/log" 2>&1

# The machine has no network, so all that fairtrial needs goes in now.
"$source/.venv/bin/uv" pip install -q --python "$source/.venv/bin/python" --python-version 3.11 \
    --target "$root/opt/venv/lib/python3.11/site-packages" --link-mode copy \
    -c "$source/constraints.txt" -r "$source/pyproject.toml" pytest hypothesis
mv "$root/opt/venv/lib/python3.11/site-packages/bin/uv" "$root/opt/venv/bin/"
echo /opt/source/src >"$root/opt/venv/lib/python3.11/site-packages/source.pth"
chroot "$root" python3 -m compileall -q /opt/venv >>"$out/log" || true
"$source/.venv/bin/python" "$source/scripts/vm/download.py" "$root/home/dev/kept/cache"
chroot "$root" chown -R dev: /home/dev

# At boot it unpacks the source from a second disk, and tests that as an ordinary user.
cat >"$root/etc/systemd/system/tests.service" <<'END'
[Unit]
After=docker.service systemd-logind.service
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
User=dev
PAMName=login
ExecStartPre=+/bin/sh -c 'mkdir /opt/source; tar -xf /dev/vdb -C /opt/source; chown -R dev: /opt/source'
ExecStart=/bin/sh /opt/source/scripts/vm/inside.sh
StandardOutput=journal+console
TimeoutStartSec=infinity

[Install]
WantedBy=multi-user.target
END
chroot "$root" systemctl --quiet enable tests.service
chroot "$root" systemctl --quiet mask serial-getty@ttyS0.service
echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
echo '127.0.0.1 localhost machine' >"$root/etc/hosts"
echo machine >"$root/etc/hostname"

cp "$root"/boot/vmlinuz-* "$out/kernel"
cp "$root"/boot/initrd.img-* "$out/initrd"
mkfs.ext4 -q -d "$root" "$out/part.img" 12G
rm -rf "$root"
chmod a+r "$out"/*
mv "$out/part.img" "$out/disk.img"
