"""Which of the new files that .gitignore hides are an agent's work."""

import pytest

from fairtrial.files.trees import ChangedTree, File, FolderTree
from fairtrial.grading.core.ignored_work import sort_hidden_files

PROJECT = (
    "setup.py src/shop/__init__.py src/shop/cart.py src/shop/rates.json web/index.ts web/app.ts "
    "web/jest.config.js main.go store/store.go core/src/main.rs run.sh public/dist/.gitkeep"
)


def sort(tmp_path, hidden, edit=""):
    """Sort files, given by content. A `|` in a path stands for the `/` after its ignored part."""
    base = ChangedTree(FolderTree(tmp_path), dict.fromkeys(PROJECT.split(), File(b"")))
    roots = {path.replace("|", "/"): path.partition("|")[0] for path in hidden}
    files = {path.replace("|", "/"): File(text.encode()) for path, text in hidden.items()}
    edited, _, line = edit.partition(": ")
    return sort_hidden_files(roots, files.get, base, {edited: File(line.encode())} if edit else {})


@pytest.mark.parametrize(
    "path, edit, expected",
    [
        ("src/shop/lib|costs.py", "", "work"),
        ("src/shop/local_settings.py", "", "work"),
        ("src/shop/build|__init__.py", "", "work"),
        ("src/shop/cache|cart.py", "", "work"),
        ("src/shop/zones.json", "", "work"),
        ("src/shop/data|zones.csv", "src/shop/cart.py: open('data/zones.csv')", "work"),
        ("src/shop/data|zones.csv", "", "doubtful"),
        ("build|lib/shop/cart.py", "src/shop/cart.py: import shop.cart", "litter"),
        ("build|lib/shop/__init__.py", "", "litter"),
        ("tmp|try.py", "", "doubtful"),
        ("logs|today.txt", "", "litter"),
        ("debug.log", "", "litter"),
        (".env", "", "doubtful"),
        ("src/shop/fast.so", "src/shop/cart.py: import fast", "litter"),
        ("web/lib|money.ts", "", "work"),
        ("web/lib|index.js", "web/app.ts: import x from './lib'", "work"),
        ("web/lib|app.js", "", "litter"),
        ("web/app.js", "web/index.ts: import x from './app'", "litter"),
        ("web/dist|app.d.ts", "", "litter"),
        ("web/build|steps.js", "web/app.ts: require('./build/steps')", "work"),
        ("coverage|sorter.js", "", "litter"),
        ("public/dist/bundle.js", "", "doubtful"),
        ("store/tables_gen.go", "", "work"),
        ("target|target.go", 'main.go: \t"example.org/shop/target"', "work"),
        ("target|target.go", "main.go: target := 1", "doubtful"),
        ("core/src/bin|tool.rs", "", "work"),
        ("core/target|debug/deps/core.d", "", "litter"),
        ("app/out|Fees.java", "app/Main.java: import app.out.Fees;", "work"),
        ("app/out|Fees.class", "app/Main.java: import app.out.Fees;", "litter"),
        ("bin|helper", "run.sh: bin/helper", "work"),
    ],
)
def test_a_hidden_file_is_sorted_by_what_it_is_and_what_names_it(tmp_path, path, edit, expected):
    result = sort(tmp_path, {path: "text"}, edit)
    assert ("work" if result.work else "doubtful" if result.doubtful else "litter") == expected


def test_what_a_needed_file_needs_is_work_too_but_a_compiled_program_is_not(tmp_path):
    hidden = {
        "out|table.csv": "1,2",
        "out|other.csv": "3,4",
        "tmp|load.py": "open('out/table.csv'); run('bin/tool')",
        "bin|tool": "\x7fELF",
    }
    result = sort(tmp_path, hidden, "setup.py: import tmp.load")
    assert result == (["out/table.csv", "tmp/load.py"], [])
