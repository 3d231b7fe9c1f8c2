"""The core works when it is copied out, with only the standard library."""

import json
import subprocess
import sys

from support.trees import changes

from fairtrial.features.exchange.portable import grader_files, write_files
from fairtrial.grading.core.container import plan as plans
from fairtrial.languages.go.core import GoReportReader
from fairtrial.languages.registry import language_of
from fairtrial.records.task import Environment

RUN = plans.PlannedRun(["go"], {"file": "x"}, {}, 9, GoReportReader([{"TestA": "a_test.go"}]), {})
RULES = language_of(Environment(toolchain="go", runner="go", test_patterns=["*.t"])).rules
PLAN = plans.GradingPlan(
    RULES, "", changes({"items": "\0", "mode": None}), {}, ["a"], RUN, [], None
)


def test_a_plan_comes_back_from_json():
    plan = plans.decode(json.loads(json.dumps(plans.encode(PLAN))))
    assert plan.hidden == PLAN.hidden
    assert plan.targets_run == RUN
    assert plan.rules.inner == RULES.inner


def test_every_copied_module_imports_with_no_package_installed(tmp_path):
    files = grader_files(PLAN)
    write_files(tmp_path, files)
    paths = [path.removesuffix(".py") for path in files if path.startswith("fairtrial/")]
    modules = [path.removesuffix("/__init__").replace("/", ".") for path in paths]
    assert "fairtrial.languages.go.core" in modules
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import {', '.join(modules)}"
    subprocess.run([sys.executable, "-I", "-S", "-c", code], check=True)
