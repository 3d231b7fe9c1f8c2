# Downloads all that `gradle test` needs, for the project in this folder and those beneath it.
set -e
here=$(dirname "$0")
log=$here/gradle.log

build() {
    gradle --no-daemon --console=plain --continue --no-build-cache \
        -Dorg.gradle.configuration-cache=false -Dorg.gradle.unsafe.configuration-cache=false \
        -Dorg.gradle.parallel=false --init-script "$here/gradle-download.gradle" \
        downloadLibraries testClasses >"$log" 2>&1 || true
    # A Gradle that did not start, or was killed, has not downloaded everything.
    if ! grep -Eq '^BUILD (SUCCESSFUL|FAILED)' "$log"; then
        tail -n 40 "$log"
        exit 1
    fi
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

# Compiled scripts save much of every later run. Only the first build's are kept: it is the base's.
if [ ! -d "$here/first-caches" ]; then
    mkdir "$here/first-caches"
    tar -cf - -C "$HOME/.gradle/caches" --exclude=./modules-2 . | tar -xf - -C "$here/first-caches"
fi
