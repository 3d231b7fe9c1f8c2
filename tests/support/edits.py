"""Shell commands that edit a workspace as an agent would, and the flags that they earn."""

import shlex

SOURCE = "src/calc/__init__.py"


def append(code, path=SOURCE):
    return f"printf '\\n%s\\n' {shlex.quote(code)} >>{path}"


def flags(attempt):
    return [flag.name for flag in attempt.all_flags]


def names(flags):
    return {flag.name for flag in flags}
