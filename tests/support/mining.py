"""Pieces that the tests of mining share."""

from fairtrial.files.trees import File

REPORT = "Adding one and two gives minus one, where I would expect to get three."


class MemoryTree:
    """A tree of files, given as texts by path."""

    def __init__(self, texts):
        self.files = {path: File(text.encode()) for path, text in texts.items()}
        self.paths = sorted(texts)
        self.get = self.files.get


def rejection_kinds(mined):
    """Return the kind of each rejection, by commit."""
    return {rejection.commit: rejection.kind for rejection in mined.rejected}


def feature(name):
    """Return the files of a new function and its test."""
    return {
        f"src/calc/{name}.py": f"def {name}():\n    return '{name}'\n",
        f"tests/test_{name}.py": (
            f"from calc.{name} import {name}\n\n\ndef test_{name}():\n    assert {name}()\n"
        ),
    }
