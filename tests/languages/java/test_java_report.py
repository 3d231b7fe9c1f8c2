"""Reading the reports of Maven and Gradle."""

from dataclasses import dataclass, field

import pytest

from fairtrial.grading.core.verdict import no_longer_passing
from fairtrial.languages.java.core.report import JavaReportReader

FILE = "src/test/java/a/CartTest.java"
REPORT = "project/target/surefire-reports/TEST-a.CartTest.xml"
CRASH = "[ERROR] The forked VM terminated without properly saying goodbye."


@dataclass
class Output:
    files: dict[str, str] = field(default_factory=dict)
    exit_code: int | None = 0
    log: str = ""

    def read(self, path):
        return self.files[path].encode()

    def written(self):
        return list(self.files)


def suite(name, class_name="a.CartTest", result=""):
    case = f'<testcase classname="{class_name}" name="{name}">{result}</testcase>'
    return f"<testsuite>{case}</testsuite>"


def read(output, **options):
    return JavaReportReader({"a.CartTest": [FILE], "a.Extra": [FILE]}, [FILE], **options).read(
        output
    )


@pytest.mark.parametrize(
    "class_name, name, expected",
    [
        ("a.CartTest", "sums", "sums"),
        ("a.CartTest", "sums()", "sums"),
        ("a.CartTest", "sums(int[], String)[2]", "sums[2]"),
        ("a.CartTest", "sums{int}[2]", "sums[2]"),
        ("a.CartTest", "sums[2: f(x)]", "sums[2: f(x)]"),
        ("a.CartTest", "sums[1, 2](3)", "sums[1, 2]"),
        ("a.CartTest", "sums two prices", "sums two prices"),
        ("a.CartTest$Empty$Twice", "sums", "Empty::Twice::sums"),
        ("a.Extra", "sums", "Extra::sums"),
        ("The cart", "sums", "sums"),
    ],
)
def test_an_id_names_the_file_the_nested_classes_and_the_method(class_name, name, expected):
    assert read(Output({REPORT: suite(name, class_name)})).passed == {f"{FILE}::{expected}"}


def test_a_class_that_two_modules_have_is_placed_by_its_report():
    files = [f"app/{FILE}", f"app-web/{FILE}"]
    output = Output({REPORT.replace("target", "app-web/target"): suite("sums")})
    report = JavaReportReader({"a.CartTest": files}, files).read(output)
    assert report.passed == {f"app-web/{FILE}::sums"}


def test_a_canary_in_a_parameterised_class_keeps_its_id():
    output = Output({REPORT: suite("sumsTwice[0]", result="<failure/>")})
    canary = f"{FILE}::sumsTwice"
    assert read(output, canaries=[canary]).statuses == {canary: "failed"}


def test_a_report_among_the_test_data_is_not_read():
    assert not read(Output({"project/target/test-classes/TEST-a.CartTest.xml": suite("a")})).passed


@pytest.mark.parametrize(
    "output",
    [
        Output(exit_code=1, log="[ERROR] COMPILATION ERROR"),
        Output(),
        Output(log=CRASH),
        Output({REPORT: "<testsuite><testcase"}),
        Output({REPORT: suite("", result="<error/>")}),
        Output({REPORT: suite("", result="<skipped/>")}),
    ],
    ids=["not compiled", "not run", "crash", "cut off", "set-up fails", "class is skipped"],
)
def test_a_test_that_did_not_run_is_not_taken_for_a_renamed_one(output):
    assert no_longer_passing(read(output), [f"{FILE}::sums"]) == {f"{FILE}::sums"}


def test_the_compilers_error_is_kept():
    log = f"[INFO] Compiling\n[ERROR] /home/dev/project/{FILE}:[3,5] cannot find symbol\n"
    report = read(Output(exit_code=1, log=log))
    assert report.broken == {FILE: f"[ERROR] {FILE}:[3,5] cannot find symbol"}


def test_a_crash_cuts_a_run_short_unless_it_is_expected():
    assert not read(Output(log=CRASH)).complete
    assert read(Output(log=CRASH), crash_is_result=True).complete
    assert not read(Output(exit_code=None), crash_is_result=True).complete
