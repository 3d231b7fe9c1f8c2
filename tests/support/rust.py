"""A small Cargo workspace with no lock. Its last commit fixes add(), and tests that in its file."""

from support.projects import MESSAGE

SOURCE = "calc/src/sums.rs"
_MANIFEST = """\
[package]
name = "calc"
version = "1.0.0"
edition = "2021"
"""
_SUMS = """\
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

pub fn double(a: i32) -> i32 {
    a * 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles() {
        assert_eq!(double(2), 4);
    }
}
"""
_NEW_TEST = """
    #[test]
    fn adds() {
        assert_eq!(Wrapping(add(1, 2)), Wrapping(helper::THREE));
    }
}
"""
_RUNS_PROGRAM = """\
#[test]
fn greets() {
    let program = env!("CARGO_BIN_EXE_say-hello");
    let output = std::process::Command::new(program).output().unwrap();
    assert_eq!(output.stdout, b"hello");
}
"""


def workspace(repo):
    """The fix drops a crate and adds an import. Its test uses that import and another crate."""
    files = {
        ".gitignore": "fairtrial.yaml\n",
        "Cargo.toml": '[workspace]\nmembers = ["calc", "helper"]\nresolver = "2"\n',
        "helper/Cargo.toml": _MANIFEST.replace("calc", "helper") + "[lib]\ntest = false\n",
        "helper/src/lib.rs": "pub const THREE: i32 = 3;\n",
        "calc/Cargo.toml": _MANIFEST + '[dependencies]\ncfg-if = "=1.0.0"\n',
        "calc/build.rs": 'fn main() { println!("cargo:rustc-env=GREETING=hello"); }\n',
        "calc/src/lib.rs": "#![deny(warnings)]\npub mod sums;\n",
        "calc/src/bin/say-hello.rs": 'fn main() { print!(env!("GREETING")); }\n',
        "calc/tests/program.rs": _RUNS_PROGRAM,
        SOURCE: _SUMS,
    }
    repo.commit("Start", files)
    fixed = "use std::num::Wrapping;\n\n" + _SUMS.replace("a - b", "(Wrapping(a) + Wrapping(b)).0")
    changes = {
        "calc/Cargo.toml": _MANIFEST + '[dev-dependencies]\nhelper = { path = "../helper" }\n',
        SOURCE: fixed.removesuffix("}\n") + _NEW_TEST,
    }
    repo.commit(MESSAGE, changes)
