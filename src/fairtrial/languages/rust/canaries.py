"""Plant tests that must fail in the modules that hold a Rust task's targets."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fairtrial.files.trees import File, Tree, read_text
from fairtrial.grading.core.inline_tests import exact_text, with_text
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, name_of, short_name_of
from fairtrial.languages.canary import Canaries, invent_name, unequal_numbers
from fairtrial.languages.rust.core.items import Item, parse_items, walk
from fairtrial.languages.rust.core.modules import counterpart

# Source code can define a macro of any of these names, which the tests below it then use.
_FAILING_CHECKS = {
    "assert_eq": "assert_eq!({0}, {1});",
    "assert": "assert!({0} == {1});",
    "assert_ne": "assert_ne!({0}, {0});",
}


def plant_in_patched(
    reference: Tree, patched: Tree, targets: Iterable[str], seed: str | None
) -> tuple[dict[str, File], Canaries]:
    """Return the patched files with canaries added, and those by id. No seed means no canaries.

    The reference decides which there are. So one that a patch leaves no place for is still missed.
    """
    if not seed:
        return {}, {}
    rng = random.Random(seed)
    files: dict[str, File] = {}
    canaries: Canaries = {}
    for (file, module), its_targets in _by_module(reference, targets).items():
        original = read_text(reference, file)
        path = counterpart(file, reference, patched)
        for name, function in _write_canaries(original, module, rng).items():
            canaries[SEPARATOR.join([file, *module, name])] = its_targets
            if path:
                current = files.get(path) or File(read_text(patched, path).encode())
                files[path] = with_text(None, _insert(exact_text(current), module, function, rng))
    return files, canaries


def rust_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add one failing test at the end of a file, for tests that the user's own command runs."""
    name = "_".join(invent_name(map(short_name_of, targets), text, rng)).lower()
    first, second = unequal_numbers(rng)
    return f"{text}\n#[test]\nfn {name}() {{ assert_eq!({first}, {second}); }}\n", {name: targets}


def _by_module(
    reference: Tree, targets: Iterable[str]
) -> dict[tuple[str, tuple[str, ...]], list[str]]:
    """Group targets by their file, and by the innermost module that is written out in it."""
    groups = defaultdict(list)
    for target in sorted(targets):
        file = group_of(target)
        items = parse_items(read_text(reference, file))
        modules = _modules_along(items, name_of(target).split(SEPARATOR)[:-1])
        groups[file, tuple(module.name for module in modules)].append(target)
    return groups


def _modules_along(items: Sequence[Item], names: Sequence[str]) -> list[Item]:
    """Return the modules of a path, as far as they are written out. A macro may make the rest."""
    modules = []
    for name in names:
        namesakes = [item for item in items if item.is_container and item.name == name]
        if not namesakes:
            break
        module = min(namesakes, key=lambda item: "windows" in "".join(item.conditions))
        modules.append(module)
        items = module.children
    return modules


def _write_canaries(text: str, module: Sequence[str], rng: random.Random) -> dict[str, str]:
    """Return a failing test for each kind of assertion that a module uses, by name."""
    items = parse_items(text)
    if modules := _modules_along(items, module):
        items = modules[-1].children
    real_names = [item.name for item in walk(items) if item.is_test_function]
    macros = [macro for macro in _FAILING_CHECKS if any(macro in item.words for item in items)]
    functions: dict[str, str] = {}
    for macro in macros or ["assert_eq"]:
        name = "_".join(invent_name(real_names, text + " ".join(functions), rng)).lower()
        check = _FAILING_CHECKS[macro].format(*unequal_numbers(rng))
        functions[name] = f"\n#[test]\nfn {name}() {{\n    {check}\n}}\n"
    return functions


def _insert(text: str, module: Sequence[str], function: str, rng: random.Random) -> str:
    """Return a file's text with a function in a module, after one of its tests if it has any."""
    items = parse_items(text)
    modules = _modules_along(items, module)
    if len(modules) < len(module):
        return text
    end = len(text)
    if modules:
        items = modules[-1].children
        end = modules[-1].tokens[-1].end - 1
    places = [item.end for item in items if item.is_test_function]
    place = rng.choice(places or [end])
    return text[:place] + function + text[place:]
