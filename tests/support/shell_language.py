"""A language plug-in for shell scripts, written with only the public names.

Like Java's, its test ids name no file: `add::works` is in tests/add.sh.
"""

from dataclasses import dataclass

from fairtrial.plugins import (
    BuildStep,
    BuiltEnvironment,
    Environment,
    File,
    FileRules,
    Installer,
    Language,
    TestCommand,
    TestReport,
    TestRunner,
    read_tap,
)

RUN_TESTS = """
for file; do
    sh "$file" || printf 'not '
    echo "ok - $(basename "$file" .sh)::works"
done
echo "1..$#"
"""


class ShellRules(FileRules):
    def role(self, path, tree, in_test_folder):
        return "test" if path.startswith("tests/") else "source"


class ShellInstaller(Installer):
    def resolve(self, builder, request):
        return Environment(toolchain="shell", runner="sh", path=request.path)

    def build(self, executor, environment, base, manifests):
        step = BuildStep("the test script", f"cat >run-tests <<'END'{RUN_TESTS}END", "Try again.")
        key = executor.key(RUN_TESTS)
        return BuiltEnvironment(key, [executor.layer("packages", key, step)])


@dataclass(frozen=True)
class TapReader:
    def read(self, output):
        report = TestReport()
        report.complete = read_tap(output.log, report)
        return report


class ShellRunner(TestRunner):
    names = ("sh",)

    def command(self, environment, reference, patched, selection):
        files = list(selection.files or [p for p in patched.paths if p.startswith("tests/")])
        planted, canaries = {}, {}
        if selection.canary:
            name = f"t{selection.canary[:6]}"
            planted[f"project/tests/{name}.sh"] = File(b". ./calc.sh\n[ 1 = 2 ]\n")
            canaries[f"{name}::works"] = list(selection.only)
            files.append(f"tests/{name}.sh")
        return TestCommand(["sh", "../run-tests", *files], TapReader(), planted, canaries=canaries)

    def file_of(self, test, tree):
        return f"tests/{test.partition('::')[0]}.sh"


SHELL = Language(
    name="shell",
    title="shell scripts",
    extensions=(".sh",),
    project_files=(),
    rules=ShellRules(),
    installer=ShellInstaller(),
    runner=ShellRunner(),
)
