# Downloads all that `mvn clean test` needs: maven-download.sh CACHE MODULES [OPTION ...]
#
# MODULES is a file that lists the modules' folders. Maven's own `dependency:go-offline` misses
# what plug-ins fetch as they run, so this runs a real build, with one empty test class.
set -e
cache=$1 modules=$2
shift 2
here=$(dirname "$0")
repository=$HOME/.m2/repository
log=$here/maven.log

echo 'public class EmptyTest {}' >"$here/EmptyTest.java"
javac -d "$here" "$here/EmptyTest.java"

# Earlier downloads are offered as one more repository. A user's own settings come first.
if [ ! -e "$HOME/.m2/settings.xml" ]; then
    source="<id>earlier-downloads</id><url>file://$cache</url>"
    source="$source<snapshots><enabled>false</enabled></snapshots>"
    cat >"$here/settings.xml" <<SETTINGS
<settings>
  <profiles><profile>
    <id>earlier-downloads</id>
    <repositories><repository>$source</repository></repositories>
    <pluginRepositories><pluginRepository>$source</pluginRepository></pluginRepositories>
  </profile></profiles>
  <activeProfiles><activeProfile>earlier-downloads</activeProfile></activeProfiles>
</settings>
SETTINGS
    set -- --settings "$here/settings.xml" "$@"
fi

build() {
    while read -r module; do
        mkdir -p "$module/target/test-classes"
        cp "$here/EmptyTest.class" "$module/target/test-classes"
    done <"$modules"
    # The base's sources need not compile under the reference's POM.
    mvn --batch-mode --fail-never -Dmaven.repo.local="$repository" \
        -Dmaven.compiler.failOnError=false -Dmaven.test.failure.ignore=true \
        -Dtest=EmptyTest -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false \
        "$@" test clean >"$log" 2>&1 || true
    # A Maven that did not start, or was killed, has not downloaded everything.
    if ! grep -Eq 'BUILD (SUCCESS|FAILURE)|could not read [0-9]+ project' "$log"; then
        tail -n 40 "$log"
        exit 1
    fi
}

has_error() {
    grep -Eq "^\[(ERROR|FATAL)\].*($1)" "$log"
}

fail() {
    grep -E '^\[(ERROR|FATAL)\].*(Could not|could not|Non-resolvable)' "$log" | head -n 3
    exit 1
}

passing_fault='Could not transfer.*(timed out|reset|Premature end|failed to respond|: (5..|429))'
needs_newer_jdk='\(class file version|major.minor version|Required Java version'
build "$@"
if has_error "$passing_fault"; then
    build --update-snapshots "$@"
    if has_error "$passing_fault"; then fail; fi
fi
if grep -q 'BUILD SUCCESS' "$log"; then
    touch "$here/succeeded"
elif has_error "$needs_newer_jdk"; then
    grep -E "$needs_newer_jdk" "$log"
    exit 1
fi
# One module that cannot be had need not cost the others their tasks.
if has_error 'Could not (transfer|resolve|find artifact)|could not be resolved|Non-resolvable'; then
    grep -q 'T E S T S' "$log" || fail
fi

# Files appear in the cache by linking, so that a build beside this one never reads half of one.
mkdir -p "$cache" "$repository"
incoming=$(mktemp -d "$cache.XXXXXX")
cd "$repository"
find . -type f ! -path '*-SNAPSHOT/*' ! -name 'maven-metadata*' ! -name '*.lastUpdated' \
    ! -name _remote.repositories ! -name resolver-status.properties |
    while read -r file; do [ -e "$cache/$file" ] || echo "$file"; done >"$here/new-files"
(tar -cf - -T "$here/new-files" | tar -xf - -C "$incoming" && cp -Rln "$incoming/." "$cache") || true
rm -rf "$incoming"
