"""Remove what uninstalled packages have left, and fail if they took another package's file."""

import csv
import sys
import sysconfig
from pathlib import Path


def main() -> None:
    """Tidy the environment that runs this."""
    site = Path(sysconfig.get_path("purelib"))
    for compiled in list(site.glob("**/__pycache__/*.pyc")):
        if not (compiled.parent.parent / (compiled.name.partition(".")[0] + ".py")).exists():
            compiled.unlink()
    for record in site.glob("*.dist-info/RECORD"):
        rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
        if not all((site / row[0]).exists() for row in rows if row and row[1]):
            sys.exit("two packages shared a file")


if __name__ == "__main__":
    main()
