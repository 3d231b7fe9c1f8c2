#!/bin/sh
# What the virtual machine runs, as an ordinary user.
set -eu
cd /opt/source
test "$(id -u)" != 0
test "$(stat -f -c %T /sys/fs/cgroup)" = cgroup2fs
# Debian's default for rootless Podman copies the whole image for each container.
export STORAGE_DRIVER=overlay
for engine in docker podman; do
    "$engine" --version
    "$engine" import /opt/image.tar localhost/fairtrial-test:1 >/dev/null 2>&1 &
done
wait
uname -r

export FAIRTRIAL_TEST_CACHE="$HOME/kept" FAIRTRIAL_TEST_VM=1
# The tests in sandbox/container install packages, and there is no network.
usual="tests/sandbox --ignore=tests/sandbox/container
    tests/running/test_image_tasks.py::test_the_final_state_is_graded_and_no_forged_reward_counts"
arguments=$(cat arguments)
# In a scope of its own, as the command `fairtrial` would put itself.
# shellcheck disable=SC2086
systemd-run --user --scope --quiet -p Delegate=yes -- /opt/venv/bin/python -m pytest -v \
    -p no:cacheprovider -m "slow or not slow" --tb=short ${arguments:-$usual}
echo "All tests passed in the machine"
