"""The `fairtrial` command, and the one place where failures become messages and exit codes."""

import errno
import gc
import os
import sys
from typing import Annotated, NoReturn

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.interrupts import interruptible
from fairtrial.commandline.options import EXIT_FAILURE, EXIT_INTERRUPTED
from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.features.audit.command import audit
from fairtrial.features.cache.command import app as cache_commands
from fairtrial.features.calibrate.command import calibrate
from fairtrial.features.check.command import check
from fairtrial.features.compare.command import compare
from fairtrial.features.exchange.command import export, replay
from fairtrial.features.gate.command import gate
from fairtrial.features.history.command import history
from fairtrial.features.leaderboard.command import leaderboard
from fairtrial.features.mine.command import mine
from fairtrial.features.plan.command import plan
from fairtrial.features.pull_request.command import pull_request
from fairtrial.features.regrade.command import regrade
from fairtrial.features.report.command import report
from fairtrial.features.review.command import judge, review
from fairtrial.features.run.command import run
from fairtrial.features.setup.command import demo, doctor, init, schema
from fairtrial.features.tasks.command import app as tasks_commands
from fairtrial.features.trials.command import app as trials_commands
from fairtrial.version import __version__

_IN_SCOPE = "FAIRTRIAL_IN_SCOPE"
_SANDBOX_COMMANDS = (
    demo,
    doctor,
    init,
    mine,
    check,
    run,
    gate,
    calibrate,
    regrade,
    replay,
    export,
    pull_request,
)
_OTHER_COMMANDS = (plan, report, compare, history, audit, judge, review, schema, leaderboard)
_HELP = """Find out which coding agent works on your repository, and whether the gap is real.

\b
Try it, with no key:
  fairtrial demo

\b
In your repository:
  fairtrial init       write fairtrial.yaml, and name your agents in it
  fairtrial mine       turn recent commits into tasks
  fairtrial run        run every agent on every task
  fairtrial compare --baseline current --candidate candidate

An arm is one contender: an agent program (its harness) with a model. A trial is one arm's try at
one task, and the suite is all of your tasks.
"""

app = typer.Typer(
    cls=CommandGroup,
    help=_HELP,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
)
for command in (*_SANDBOX_COMMANDS, *_OTHER_COMMANDS):
    app.command(cls=Command)(command)
app.add_typer(tasks_commands, name="tasks")
app.add_typer(trials_commands, name="trials")
app.add_typer(cache_commands, name="cache")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fairtrial {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _fail(text: str, code: int = EXIT_FAILURE) -> NoReturn:
    from fairtrial.files.redaction import without_url_passwords
    from fairtrial.output.blocks import escape_controls

    print(escape_controls(without_url_passwords(text)), file=sys.stderr)
    sys.exit(code)


def _log_bug() -> str:
    """Write the current exception and our versions to a file, and return its path."""
    import platform
    import tempfile
    import traceback

    with tempfile.NamedTemporaryFile("w", prefix="fairtrial-", suffix=".log", delete=False) as log:
        print(__version__, sys.version, platform.platform(), sys.argv, sep="\n", file=log)
        traceback.print_exc(file=log)
    return log.name


def _starts_sandboxes(arguments: list[str]) -> bool:
    if "-h" in arguments or "--help" in arguments:
        return False
    names = [[command.__name__.replace("_", "-")] for command in _SANDBOX_COMMANDS]
    names += [["tasks", "add"], ["tasks", "amend"]]
    return any(arguments[: len(name)] == name for name in names)


def _enter_own_cgroup() -> None:
    """Start again in a cgroup of our own, which cgroup v2 requires before we can set limits."""
    is_in_scope = os.environ.pop(_IN_SCOPE, "")
    if not is_in_scope and _starts_sandboxes(sys.argv[1:]):
        from fairtrial.sandbox.cgroups import scope_command

        if wrapper := scope_command():
            arguments = [*wrapper, sys.executable, *sys.orig_argv[1:]]
            os.execve(wrapper[0], arguments, {**os.environ, _IN_SCOPE: "1"})


def main() -> None:
    """Run the command that the arguments name."""
    # Loading modules and reading results make many objects and little garbage.
    gc.set_threshold(100_000, 20, 100)
    # Our arrays are small, and NumPy's idle threads would take CPU from the trials.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        with interruptible():
            _enter_own_cgroup()
            app(prog_name="fairtrial")
    except Cancelled:
        message = "\nInterrupted. What was finished is kept; the same command goes on from there."
        _fail(message, EXIT_INTERRUPTED)
    except FairtrialError as error:
        _fail(f"Error: {error}")
    except OSError as error:
        fix = "Check that path."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fix = "Free some disk space, and run the same command again."
        _fail(f"Error: {FairtrialError(error.strerror or str(error), fix, error.filename)}")
    except Exception as error:
        summary = f"{type(error).__name__}: {error}"
        _fail(f"Error: a bug in fairtrial ({summary})\nThe details are in {_log_bug()}")
