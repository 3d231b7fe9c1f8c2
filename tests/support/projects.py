"""One small project for each language. Its last commit fixes add(), and tests that."""

import functools
import json

MESSAGE = "Fix add() so that it returns the sum of its two arguments"
FIX = "sed -i 's/a - b/a + b/' {source}"
BREAK = "sed -i 's/a [*] 2/a * 3/' {source}"

_JS = {
    "vitest": (
        "vitest run",
        {"vitest": "3.1.4"},
        'import { test, expect } from "vitest";',
        "expect({}).toBe({});",
    ),
    "jest": ("jest --coverage", {"jest": "29.7.0"}, "", "expect({}).toBe({});"),
    "mocha": (
        "mocha --bail --reporter dot test/",
        {"mocha": "10.8.2"},
        'const assert = require("assert");',
        "assert.equal({}, {});",
    ),
    "node:test": (
        "node --test",
        {},
        'const test = require("node:test"), assert = require("assert");',
        "assert.equal({}, {});",
    ),
    "tap": (
        "tape test/*.js",
        {"tape": "5.9.0"},
        'const test = require("tape");',
        "t.equal({}, {}); t.end();",
    ),
}


def javascript(repo, runner, **package):
    script, needs, header, check = _JS[runner]
    source = "src/calc.ts" if runner == "vitest" else "src/calc.js"
    ending = (
        "export { add, double };" if runner == "vitest" else "module.exports = { add, double };"
    )

    def test(name, call, result):
        loads = (
            f'import {{ {name} }} from "../src/calc";'
            if runner == "vitest"
            else f'const {{ {name} }} = require("../src/calc");'
        )
        start = (
            f'{"it" if runner == "mocha" else "test"}("{name} gives its result", '
            f"({'t' * (runner == 'tap')}) =>"
        )
        return {
            f"test/{name}.test.{source[-2:]}": (
                f"{header}\n{loads}\n{start} {{\n  {check.format(call, result)}\n}});\n"
            )
        }

    package = {
        "name": "calc",
        "version": "1.0.0",
        "scripts": {"test": script},
        "devDependencies": needs,
        **package,
    }
    text = (
        f"function add(a, b) {{ return a - b; }}\nfunction double(a) {{ return a * 2; }}\n"
        f"{ending}\n"
    )
    repo.commit(
        "Start",
        {"package.json": json.dumps(package), source: text, **test("double", "double(2)", 4)},
    )
    repo.commit(MESSAGE, {source: text.replace("a - b", "a + b"), **test("add", "add(1, 2)", 3)})
    return source


def go(repo, module=True):
    def test(name, call, result):
        start = 'package calc_test\n\nimport (\n\t"testing"\n\n\t"example.org/team/calc"\n)\n\n'
        body = (
            '\tt.Run("small", func(t *testing.T) '
            f"{{\n\t\tif calc.{call} != {result} {{\n\t\t\tt.Fail()\n\t\t}}\n\t}})\n"
        )
        return {f"{name.lower()}_test.go": f"{start}func Test{name}(t *testing.T) {{\n{body}}}\n"}

    text = (
        "package calc\n\nfunc Add(a, b int) int { return a - b }\n\nfunc Double(a int) int { "
        "return a * 2 }\n"
    )
    named = {"go.mod": "module example.org/team/calc\n\ngo 1.16\n"} if module else {}
    repo.commit("Start", {"calc.go": text, **named, **test("Double", "Double(2)", 4)})
    repo.commit(MESSAGE, {"calc.go": text.replace("a - b", "a + b"), **test("Add", "Add(1, 2)", 3)})
    return "calc.go"


def shell(repo):
    def test(name, call, result):
        return {f"tests/{name}.sh": f'. ./calc.sh\n[ "$({call})" = {result} ]\n'}

    text = "add() { a=$1 b=$2; echo $((a - b)); }\ndouble() { a=$1; echo $((a * 2)); }\n"
    runner = (
        'n=0; for t in tests/*.sh; do n=$((n + 1)); sh $t || printf "not "; echo "ok $n - $t"; '
        "done; echo 1..$n\n"
    )
    repo.commit("Start", {"calc.sh": text, "run-all.sh": runner, **test("double", "double 2", 4)})
    repo.commit(MESSAGE, {"calc.sh": text.replace("a - b", "a + b"), **test("add", "add 1 2", 3)})
    return "calc.sh"


def compiled(repo):
    text = """#include <Python.h>
#define BINARY(name, result) static PyObject *name(PyObject *self, PyObject *args) { \\
    long a, b = 0; return PyArg_ParseTuple(args, "l|l", &a, &b) ? PyLong_FromLong(result) : NULL; }
BINARY(add, a - b)
BINARY(twice, a * 2)
static PyMethodDef methods[] = {{"add", add, METH_VARARGS}, {"twice", twice, METH_VARARGS}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "calc", NULL, -1, methods};
PyMODINIT_FUNC PyInit_calc(void) { return PyModule_Create(&module); }
"""
    setup = (
        'from setuptools import Extension, setup\nsetup(name="calc", version="1", '
        'ext_modules=[Extension("calc", ["calc.c"])])\n'
    )
    repo.commit(
        "Start",
        {
            "setup.py": setup,
            "calc.c": text,
            "tests/test_twice.py": "import calc\ndef test_twice(): assert calc.twice(2) == 4\n",
        },
    )
    repo.commit(
        MESSAGE,
        {
            "calc.c": text.replace("a - b", "a + b"),
            "tests/test_add.py": "import calc\ndef test_add(): assert calc.add(1, 2) == 3\n",
        },
    )
    return "calc.c"


def plain_python(repo, files=None, folder=""):
    def test(name, call, result):
        return {
            f"{folder}tests/test_{name}.py": (
                f"from calc import {name}\n\n\ndef test_{name}():\n    assert {call} == {result}\n"
            )
        }

    source, text = (
        f"{folder}calc/__init__.py",
        "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n",
    )
    repo.commit("Start", {source: text, **test("double", "double(2)", 4), **(files or {})})
    repo.commit(MESSAGE, {source: text.replace("a - b", "a + b"), **test("add", "add(1, 2)", 3)})
    return source


BY_RUNNER = {
    "pytest": plain_python,
    **{runner: functools.partial(javascript, runner=runner) for runner in _JS},
    "go": go,
}
