"""Count the lines that a patch changes."""

from fairtrial.files.trees import text_of


def changed_lines(patch: bytes) -> dict[str, int]:
    """Return how many lines that are not blank a patch adds to each file, or removes from it."""
    counts: dict[str, int] = {}
    path = ""
    in_hunk = False
    for line in text_of(patch).split("\n"):
        if line.startswith("diff --git "):
            in_hunk = False
        elif line.startswith("@@"):
            in_hunk = True
        elif not in_hunk and line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null":
            path = line[4:].strip('"\t\r')[2:]
        elif in_hunk and line.startswith(("+", "-")) and line[1:].strip():
            counts[path] = counts.get(path, 0) + 1
    return counts
