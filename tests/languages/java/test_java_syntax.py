"""Reading Java source code, and the names that a prompt must state."""

import pytest
from support.trees import changes, tree

from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.features.mine.targets import edited_tests
from fairtrial.languages.java.language import JAVA

SOURCE = "src/main/java/Cart.java"
TEST = "src/test/java/CartTest.java"


@pytest.mark.parametrize(
    "text, signatures",
    [
        (
            "class A { A(int a) {} @Deprecated <T> T cut(\n@Nonnull T a) throws E {} int b = 1; }",
            ["class A", "A(int a)", "<T> T cut(T a) throws E", "int b"],
        ),
        ("class A { private int a; private void b() {} private class C { int d; } }", ["class A"]),
        ("class A { void f() {} void f(int a) {} }", ["class A", "void f()", "void f(int a)"]),
        ("class A { interface B { void f(); } }", ["class A", "interface A.B", "void A.B.f()"]),
        ("enum E { ON(1), OFF; int f() {} }", ["enum E", "E.ON", "E.OFF", "int f()"]),
        ("record P(int x) {}", ["record P(int x)", "int P.x()"]),
        ("@Getter class A { private boolean on; }", ["class A", "public boolean isOn()"]),
        ("class A { @Override public String toString() {} @Test void f() {} }", ["class A"]),
    ],
)
def test_signatures(text, signatures):
    definitions = JAVA.syntax.definitions("A.java", text)
    assert [definition.signature for definition in definitions.values()] == signatures


def test_strings_include_text_blocks_and_no_comments():
    text = 'class A { String a = "b" + """\nc"""; /* "d" */ }'
    assert JAVA.syntax.strings("A.java", text) == ["b", "\nc"]


def test_comments_and_imports_are_not_code_but_annotations_are():
    def code(text):
        return JAVA.syntax.code("A.java", text)

    assert code("import a.B;\n/** Doc. */ class A {} // Note.") == code("class A {}")
    assert code("@Entity class A {}") != code("class A {}")


@pytest.mark.parametrize("use", ["cart.total(2)", "map(Cart::total)"])
def test_a_new_method_is_required_even_if_its_test_has_the_same_name(use):
    base = tree({SOURCE: "class Cart {\n}"})
    fix = "class Cart {\nint total(int tax) { return helper(); }\nint helper() { return 1; }\n}"
    test = f"class CartTest {{\n@Test void total() {{ {use}; }}\n}}"
    finder = RequirementFinder(JAVA, base, changes({SOURCE: fix, TEST: test}))
    assert finder.requirements.names == ("total",)
    assert f"`int total(int tax)` in `{SOURCE}`" in finder.missing_signatures("Add a total.")


def test_an_edit_to_a_nested_tests_cases_is_seen():
    text = "class CartTest { @Test void old() {} class In { @Source(1) void sums(int a) {} } }"
    tests = [f"{TEST}::old", f"{TEST}::In::sums[1]"]
    edited = edited_tests(tests, tree({TEST: text}), tree({TEST: text.replace("(1)", "(2)")}))
    assert edited == {tests[1]}
