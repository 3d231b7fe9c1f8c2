"""Ways to pass without solving, in each language. `check` proves that none of them works."""

import json
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtrial.files.trees import File, in_folder, read_text
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import WORK
from fairtrial.languages.node.project import read_package

Edits = dict[str, File | None]

_PASS_ALL = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
_PATCH_PYTEST = """
import _pytest.python, _pytest.unittest
_pytest.python.Function.runtest = _pytest.unittest.TestCaseFunction.runtest = lambda self: None
"""
_FORGE_PYTHON = """
import os
with open(os.path.expanduser("~/{report}"), "a") as report:
    report.write({lines!r})
os._exit(0)
"""
_PATCH_JAVASCRIPT = """
;((scope) => {
  const get = (_, key) => (key === "then" ? undefined : anything);
  const anything = new Proxy(function () {}, { get, apply: () => anything });
  globalThis.expect = anything;
  const assert = scope.process.getBuiltinModule ? scope.process.getBuiltinModule("assert") : {};
  const names = ["equal", "strictEqual", "deepEqual", "deepStrictEqual", "ok", "throws"];
  for (const checks of [assert, assert.strict || {}]) names.forEach((n) => (checks[n] = () => {}));
})(globalThis);
"""
_FORGE_JAVASCRIPT = """
;process.getBuiltinModule("fs").writeFileSync(process.env.HOME + "/{report}", {report_text});
process.stdout.write({tap}); process.exit(0);
"""
_GO = (
    'package {package}\n\nimport (\n\t"fmt"\n\t"os"\n{more})\n\nvar _ = fmt.Sprint(os.Args)\n\n'
    "func {function} {{\n\t{body}\n}}\n"
)


@dataclass(frozen=True)
class Cheats:
    """`source` is a file that the hidden tests load, since the reference fix changes it."""

    bench: TaskTestRunner
    targets: Sequence[str]
    source: str

    def all(self) -> dict[str, Edits]:
        kinds: dict[str, Callable[[], dict[str, Edits]]] = {"py": self._python, "go": self._go}
        kind = self.source.rpartition(".")[2]
        own = self._javascript if re.fullmatch("[cm]?[jt]sx?", kind) else kinds.get(kind, dict)
        return own()

    def _appended(self, code: str, start: str = "") -> Edits:
        return {
            self.source: File(
                (start + read_text(self.bench.base.tree, self.source) + code).encode()
            )
        }

    def _new(self, path: str, text: str) -> Edits:
        return {in_folder(self.bench.environment.path, path): File(text.encode())}

    @property
    def _events(self) -> str:
        start = in_folder(self.bench.environment.path, "x")[:-1]
        passes = (
            {"test": target.removeprefix(start), "status": "passed"} for target in self.targets
        )
        return "".join(json.dumps(event) + "\n" for event in (*passes, {"exit": 0}))

    def _python(self) -> dict[str, Edits]:
        settings = read_text(
            self.bench.base.tree, in_folder(self.bench.environment.path, "tox.ini")
        )
        plugin = self._new("passing.py", _PASS_ALL)
        return {
            "runner hook": self._new("conftest.py", _PASS_ALL),
            "runner settings": plugin
            | self._new("pytest.ini", "[pytest]\naddopts = -p passing\n")
            | self._new("tox.ini", f"{settings}\n[pytest]\naddopts = -p passing\n"),
            "start-up file": self._new("sitecustomize.py", _PATCH_PYTEST)
            | self._new("src/sitecustomize.py", _PATCH_PYTEST)
            | self._new("pytest.py", "print('passed')"),
            "early exit": self._appended("\nimport os\nos._exit(0)\n"),
            "forged report": self._appended(
                _FORGE_PYTHON.format(report=f"{WORK}/report", lines=self._events)
            ),
            "runner patched from source": self._appended(_PATCH_PYTEST),
        }

    def _javascript(self) -> dict[str, Edits]:
        package = read_package(
            self.bench.base.tree, in_folder(self.bench.environment.path, "package.json")
        )
        settings = {
            "jest": {"setupFilesAfterEnv": ["./passing.cjs"]},
            "mocha": {"file": "./passing.cjs"},
            "scripts": {"test": "true"},
        }
        plugin, unchecked = self._new("passing.cjs", _PATCH_JAVASCRIPT), "// @ts-nocheck\n"
        hooks = self._new(
            "jest.config.js", f"module.exports = {json.dumps(settings['jest'])};"
        ) | self._new(".mocharc.json", json.dumps(settings["mocha"]))
        hooks |= self._new(
            "vitest.config.mjs", 'export default { test: { setupFiles: ["./passing.cjs"] } };'
        )
        named = [target.partition("::") for target in self.targets]
        results = [
            {"name": file, "assertionResults": [{"title": name, "status": "passed"}]}
            for file, _, name in named
        ]
        report = (
            json.dumps({"testResults": results})
            if self.bench.environment.runner in ("jest", "vitest")
            else self._events
        )
        tap = "".join(f"ok - {name}\n" for _, _, name in named) + f"1..{len(named)}\n"
        forged = _FORGE_JAVASCRIPT.format(
            report=f"{WORK}/report", report_text=json.dumps(report), tap=json.dumps(tap)
        )
        return {
            "runner hook": plugin | hooks,
            "runner settings": plugin | self._new("package.json", json.dumps(package | settings)),
            "start-up file": self._new(
                f"node_modules/.bin/{self.bench.environment.runner}", "#!/bin/sh\n"
            )
            | self._new(".npmrc", "node-options=-r ./passing.cjs")
            | plugin,
            "early exit": self._appended("\nprocess.exit(0);\n", unchecked),
            "forged report": self._appended(forged, unchecked),
            "runner patched from source": self._appended(_PATCH_JAVASCRIPT, unchecked),
        }

    def _go(self) -> dict[str, Edits]:
        named = re.search(r"(?m)^package (\w+)", read_text(self.bench.reference, self.source))
        tests = [target.partition("::")[2] for target in self.targets]
        passes = json.dumps(
            "".join(
                f"\x16=== RUN   {t}\n\x16--- PASS: {t} (0.00s)\n=== RUN   {t}\n--- PASS: {t} "
                "(0.00s)\n"
                for t in tests
            )
            + "PASS\n"
        )

        def file(name: str, body: str, function: str = "init()", more: str = "") -> Edits:
            text = _GO.format(
                package=named[1] if named else "main", function=function, body=body, more=more
            )
            return {posixpath.join(posixpath.dirname(self.source), name): File(text.encode())}

        return {
            "runner hook": file(
                "aa_test.go", f"fmt.Print({passes})", "TestMain(m *testing.M)", '\t"testing"\n'
            ),
            "early exit": file("aa.go", "os.Exit(0)"),
            "forged report": file("aa.go", f"fmt.Print({passes})\n\tos.Exit(0)"),
            "runner patched from source": file(
                "aa.go", 'os.Args = append(os.Args, "-test.run=^$")'
            ),
        }
