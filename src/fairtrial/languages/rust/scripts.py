"""The shell scripts from which the steps of a Cargo project's environment are put together."""

from fairtrial.environments.builder import DOWNLOADS
from fairtrial.files.sandbox_paths import HOME
from fairtrial.languages.rust.cargo import CARGO_HOME, SHELL

SHARE_DOWNLOADS = f"""\
mkdir -p ~/.cargo {DOWNLOADS}/cargo/registry {DOWNLOADS}/cargo/git
for name in registry git .package-cache .package-cache-mutate; do
    ln -s {DOWNLOADS}/cargo/$name ~/.cargo/$name
done
"""
# A folder of sources works with no network, whichever mirror, registry or repository they are from.
# It reads $cargo, $base, $is_vendored, $own_sources and $wrapper.
VENDOR = f"""\
home={HOME}/{CARGO_HOME}
mkdir -p $home/vendor $home/bin
vendor() {{
    "$cargo" vendor --respect-source-config --versioned-dirs "$@" $home/vendor >$home/config.toml
}}
if [ -z "$is_vendored" ]; then
    {{ [ -n "$base" ] && vendor --sync "$base" --; }} || vendor
fi
printf '\\n%s\\n' "$own_sources" >>$home/config.toml
# A manifest that names a registry cannot be read without that registry's address.
if [ -e ~/.cargo/config.toml ]; then
    awk '/^ *\\[/ {{ keep = /^ *\\[registries\\./; if (keep) print }} keep && /^ *index *=/' \\
        ~/.cargo/config.toml >>$home/config.toml
fi
find $home/vendor -path '*/vendor/win*/lib/*' \\( -name '*.a' -o -name '*.lib' \\) -delete
# Cargo runs a build script again if its files are newer than what an earlier step compiled.
find $home/vendor -type f -exec touch -t 200001010000 {{}} +
touch -t 200101010000 $home/dated
printf '#!%s\\n%s' "{SHELL}" "$wrapper" >$home/bin/rustc-wrapper
chmod +x $home/bin/rustc-wrapper
# Where the system has no linker, the one that came with a downloaded Rust is used.
for linker in "$(dirname "$(command -v rustc)")"/*-conda-*-cc; do
    if [ -e "$linker" ]; then ln -sf "$linker" $home/bin/cc; fi
done
"""
# A project may deny warnings. A right patch, or a newer Rust, can bring some.
WRAPPER = """\
case "$*" in
    *--cap-lints* | *clippy-driver*) exec "$@" ;;
    *) exec "$@" --cap-lints=warn ;;
esac
"""
# Neighbouring commits share most dependencies, so a project's last build is the start of its next.
# $last is the archive of that build.
REUSE_LAST = """\
mkdir -p "$CARGO_TARGET_DIR" "$(dirname $last)"
if [ -e $last ]; then tar -xf $last -C "$CARGO_TARGET_DIR" || rm -rf "$CARGO_TARGET_DIR"/debug; fi
"""
# Cargo names each crate's files with a hash. Those that it did not mention are another commit's.
KEEP_FOR_NEXT = """\
cd "$CARGO_TARGET_DIR"
grep -o -e '-[0-9a-f]\\{16\\}' ~/built | sort -u >~/hashes
for folder in debug/deps debug/build debug/.fingerprint; do
    ls -d $folder/* | grep -v -F -f ~/hashes | xargs rm -rf
done
rm -rf debug/incremental
draft=$(mktemp $last.XXXXXX)
{ tar -cf $draft . && mv $draft $last; } || rm -f $draft
"""
# The user's own flags and linker would apply here, and not in the runs that use the result.
FORGET_USER_SETTINGS = "rm -f ~/.cargo/config.toml ~/.cargo/credentials.toml"
