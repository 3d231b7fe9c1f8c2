"""Trees of files in memory, for tests of rules."""

from pathlib import Path

from fairtrial.files.trees import ChangedTree, File, FolderTree


class _Empty(FolderTree):
    paths = ()


def changes(texts):
    return {path: None if text is None else File(text.encode()) for path, text in texts.items()}


def tree(texts):
    return ChangedTree(_Empty(Path("/nonexistent")), changes(texts))
