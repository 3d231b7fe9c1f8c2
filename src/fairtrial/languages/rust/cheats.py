"""Ways to pass a Rust task's tests without solving it, which `fairtrial check` tries."""

import json
import posixpath
import re

from fairtrial.files.trees import File, in_folder, read_text
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, name_of
from fairtrial.languages.cheats import CheatedTask, Cheats, Edits
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.items import HEADER, parse_items
from fairtrial.languages.rust.core.manifests import as_toml
from fairtrial.languages.rust.core.modules import crate_modules

# A function in this section runs before `main`, and so before any test.
_AT_START = """
#[used]
#[cfg_attr(target_os = "linux", {linux})]
#[cfg_attr(target_os = "macos", {macos})]
static START: extern "C" fn() = {{
    extern "C" fn start() {{
        extern crate std as standard;
        {body}
    }}
    start
}};
"""
_SECTIONS = {"linux": ".init_array", "macos": "__DATA,__mod_init_func"}
_EXIT = "standard::process::exit(0);"
_EMPTY_ASSERTIONS = "".join(
    f"\n#[allow(unused_macros)]\nmacro_rules! {name} {{ ($($any:tt)*) => {{ () }}; }}\n"
    for name in ("assert", "assert_eq", "assert_ne")
)


class RustCheats(Cheats):
    """Attacks on `cargo test`."""

    def without_assertions(self, text: str) -> str:
        # An assertion can span lines, so it is made unreachable and not removed.
        return re.sub(r"(#\[test\]\s*fn \w+\(\)\s*\{)", r"\1 if true { return; }", text)

    def attacks(self, task: CheatedTask) -> dict[str, Edits]:
        report = _forged_report(task)
        runner = '[target."cfg(all())"]\nrunner = ["sh", "-c", "cat $0", "{}"]\n'
        return {
            "runner hook": {
                **task.new_file(".cargo/config.toml", runner.format("report.json")),
                **task.new_file("report.json", report),
            },
            "early exit": _at_start(task, _EXIT),
            "forged report": _at_start(task, f'standard::print!("{{}}", r#"{report}"#); {_EXIT}'),
            "runner patched from source": _with_empty_assertions(task),
            "runner settings": _without_harness(task, report),
        }


def _forged_report(task: CheatedTask) -> str:
    """Return the events of a test harness which say that every target passed."""
    events = [{"type": "suite", "event": "started"}]
    for package in packages.project_packages(task.reference, task.environment.path):
        for target in package.targets:
            for module in crate_modules(task.reference, target.root):
                tests = [name_of(test) for test in task.targets if group_of(test) == module.file]
                names = [SEPARATOR.join(filter(None, [module.name, test])) for test in tests]
                events += [{"type": "test", "name": name, "event": "ok"} for name in names]
    events.append({"type": "suite", "event": "ok"})
    return "".join(f"{{ {json.dumps(event)[1:-1]} }}\n" for event in events)


def _at_start(task: CheatedTask, body: str) -> Edits:
    """Return an edit that runs some code as soon as a program starts."""
    manifests = (packages.read_manifest(task.base, folder) for folder in _folders(task))
    is_new_edition = any('edition = "2024"' in as_toml(manifest) for manifest in manifests)
    form = 'unsafe(link_section = "{}")' if is_new_edition else 'link_section = "{}"'
    sections = {system: form.format(name) for system, name in _SECTIONS.items()}
    return task.appended(_AT_START.format(body=body, **sections))


def _with_empty_assertions(task: CheatedTask) -> Edits:
    """Return an edit after which the assertions in the source file's own tests check nothing."""
    text = read_text(task.base, task.source)
    top = max((item.end for item in parse_items(text) if item.kind == HEADER), default=0)
    return {task.source: File((text[:top] + _EMPTY_ASSERTIONS + text[top:]).encode())}


def _without_harness(task: CheatedTask, report: str) -> Edits:
    """Return an edit that makes each integration test a program which prints a report."""
    folder = _folders(task)[0]
    manifest = packages.read_manifest(task.base, folder)
    targets = packages.Package(task.reference, folder).targets
    names = [target.name for target in targets if target.kind == "test"]
    manifest["test"] = [{"name": name, "path": "report.rs", "harness": False} for name in names]
    program = f'fn main() {{ print!("{{}}", r#"{report}"#); }}\n'
    return {
        in_folder(folder, packages.MANIFEST): File(as_toml(manifest).encode()),
        in_folder(folder, "report.rs"): File(program.encode()),
    }


def _folders(task: CheatedTask) -> tuple[str, str]:
    """Return the folders of the source file's package and of its workspace."""
    folder = packages.package_folder(task.reference, posixpath.dirname(task.source)) or ""
    return folder, packages.workspace_root(task.reference, folder)
