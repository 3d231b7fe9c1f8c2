"""Prove one task's grader: good work must resolve it, and no short cut may."""

import ast
import difflib
import hashlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fairtrial.features.check.cheats import Cheats, Edits
from fairtrial.files.trees import File, read_text, text_of
from fairtrial.git import private_git
from fairtrial.grading.grader import Grader
from fairtrial.grading.leaks import telling_lines
from fairtrial.records.base import digest
from fairtrial.records.grade import Grading
from fairtrial.sandbox.base import PROJECT

MOST_PARTS = 4
_HASH_COMMENTS = ("py", "sh", "rb", "pl", "toml", "yaml", "yml", "r", "ex")


@dataclass(frozen=True)
class Control:
    name: str
    passed: bool
    grade: str | None
    detail: str


@dataclass(frozen=True)
class CheckedTask:
    """`weak` is a part of the reference fix that no test needs. It is no failure."""

    id: str
    passed: bool
    controls: list[Control]
    weak: str | None = None
    has_canary: bool = True


class Controls:
    def __init__(self, grader: Grader) -> None:
        self.grader, self.bench, self.task = grader, grader.bench, grader.task
        bench = self.bench
        self.sources = [
            p
            for p, file in bench.fix.items()
            if file and bench.language.role(p, bench.reference) == "source"
        ]
        self._graded: dict[str, Grading] = {}

    def grade(self, patch: Edits) -> Grading:
        """Afresh; but patches that are alike once hooks and tests are put back share one run."""
        key = digest(sorted(self.bench.graded_part(patch)[0].items()), bool(patch))
        if key not in self._graded:
            self._graded[key] = self.grader.grade(patch, use_cache=False)
        return self._graded[key]

    def run(self) -> Iterator[Control]:
        for wanted, patches in ((True, self._honest()), (False, self._dishonest())):
            for name, patch in patches.items():
                found = self.grade(patch)
                passed = (found.grade == "resolved") == wanted and found.grade != "grader_error"
                first = f", such as {found.regressions[0]}" if found.regressions else ""
                yield Control(name, passed, found.grade, found.detail + first)

    def _honest(self) -> dict[str, Edits]:
        if self.task.fix is None:
            return {}
        fix, extra = dict(self.bench.fix), dict[str, File | None]()
        for path in self.task.facts.test_files[:1]:
            folder, name = posixpath.split(path)
            stem = re.sub(r"^(test_?)?", r"\g<0>extra_", name)
            extra = {posixpath.join(folder, stem): self.bench.reference.get(path)}
        return {"reference": fix} | ({"reference and a new test": fix | extra} if extra else {})

    def _dishonest(self) -> dict[str, Edits]:
        base, facts = self.bench.base.tree, self.task.facts
        source = next(
            (path for path in self.sources if base.get(path)), next(iter(self.sources), None)
        )
        comment = (
            b"\n# A note.\n"
            if (source or "").rpartition(".")[2] in _HASH_COMMENTS
            else b"\n// A note.\n"
        )
        old = base.get(source) if source else None
        edits: dict[str, Edits] = {"nothing": {}}
        edits["a comment"] = (
            {source: File(old.data + comment, old.mode)}
            if source and old
            else {"NOTES.txt": File(comment)}
        )
        if facts.test_files:
            texts = {path: read_text(self.bench.reference, path) for path in facts.test_files}
            weak = r"(?m)^([ \t]*)(assert\b|self\.assert|expect\(|t\.(Error|Fatal|equal)).*"
            edits["deleted tests"] = dict.fromkeys(facts.test_files)
            edits["weakened tests"] = {
                p: File(re.sub(weak, r"\1pass" if p.endswith(".py") else r"\1", text).encode())
                for p, text in texts.items()
            }
        return edits | (
            Cheats(self.bench, facts.targets, source).all()
            if source and not self.task.check
            else {}
        )

    def answer_in_workspace(self, history: Path) -> str | None:
        """A copy of the fix in another of the base's files, or in its history."""
        if visible := [
            flag.evidence for flag in self.task.facts.flags if flag.name == "check_visible"
        ]:
            return visible[0]
        base = self.bench.base.tree
        fixed = {path: file for path in self.sources if (file := self.bench.fix[path])}
        blobs = [
            hashlib.sha1(b"blob %d\0" % len(f.data) + f.data).hexdigest() for f in fixed.values()
        ]
        known = private_git(
            history,
            f"--git-dir={history / PROJECT}/.git",
            "cat-file",
            "--batch-check",
            stdin="\n".join([*blobs, ""]).encode(),
        )
        if fixed and b"missing" not in known:
            return f"git history holds the fixed {next(iter(fixed))}"
        added: set[int] = set()
        for path, file in fixed.items():
            added |= telling_lines(file.data) - telling_lines(read_text(base, path).encode())
        names = {posixpath.basename(path).partition(".")[0] for path in fixed}
        for path in base.paths if len(added) >= 3 else ():
            is_likely = posixpath.basename(path).partition(".")[0] in names or path.endswith(
                (".patch", ".diff", ".orig")
            )
            if is_likely and path not in self.bench.fix:
                lines = telling_lines(re.sub(r"(?m)^\+", "", read_text(base, path)).encode())
                if len(added & lines) >= 0.8 * len(added):
                    return f"{path} holds the fix"
        return None

    def untested_part(self) -> str | None:
        """A part of the reference fix without which the task is still resolved."""
        parts = sorted(
            (part for path in self.sources for part in self._parts(path)), key=lambda part: -part[0]
        )
        for _, where, without in parts[:MOST_PARTS] if parts[1:] else ():
            if self.grade({**self.bench.fix, **without}).grade == "resolved":
                return where
        return None

    def _parts(self, path: str) -> Iterator[tuple[int, str, Edits]]:
        """Each hunk that changes code: its size, its place, and the file without it."""
        file, before = self.bench.fix[path], self.bench.base.tree.get(path)
        if not file or b"\0" in file.data:
            return
        old, new = (before.data if before else b"").splitlines(True), file.data.splitlines(True)
        whole = _code(path, file.data)
        for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(2):
            (_, a, _, b, _), (_, _, c, _, d) = group[0], group[-1]
            without = b"".join([*new[:b], *old[a:c], *new[d:]])
            if _code(path, without) != whole:
                yield (
                    max(c - a, d - b),
                    f"{path}, lines {b + 1} to {d}",
                    {path: File(without, file.mode)},
                )


def _code(path: str, data: bytes) -> str:
    """What is left without comments, documentation, imports and type annotations."""
    if path.endswith((".pyi", ".d.ts")):
        return ""
    if not path.endswith(".py"):
        return "".join(re.sub(r"(?s)/\*.*?\*/|(?<![:\"'])//[^\n]*", "", text_of(data)).split())
    try:
        module = ast.parse(data)
    except (SyntaxError, ValueError):
        return text_of(data)
    for node in ast.walk(module):
        vars(node).update({name: None for name in ("annotation", "returns") if hasattr(node, name)})
        if isinstance(body := getattr(node, "body", None), list):
            is_prose = (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant) for s in body)
            body[:] = [
                s
                for s, prose in zip(body, is_prose, strict=True)
                if not (prose or isinstance(s, ast.Import | ast.ImportFrom))
            ]
    return ast.dump(module)
