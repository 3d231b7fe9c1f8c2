# Downloads all that `gradle test` needs, for the project in this folder and those beneath it.
set -e
here=$(dirname "$0")
log=$here/gradle.log

build() {
    gradle --no-daemon --console=plain --continue --no-build-cache \
        -Dorg.gradle.configuration-cache=false -Dorg.gradle.unsafe.configuration-cache=false \
        -Dorg.gradle.parallel=false --init-script "$here/gradle-download.gradle" \
        downloadLibraries testClasses >"$log" 2>&1 || true
}

lacks_a_package() {
    grep -Eq 'Could not (resolve|GET|HEAD|download)|Plugin \[.*\] was not found' "$log"
}

build
if lacks_a_package; then
    touch "$HOME/.gradle/plugins-from-central"
    build
fi
# Errors of the compiler do not count: the base need not compile under the reference's scripts.
if lacks_a_package; then
    grep -A 6 'What went wrong' "$log" | grep -v 'What went wrong' | head -n 8
    exit 1
fi
