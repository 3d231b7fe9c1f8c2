"""Arms, tasks and model scripts for tests of whole runs."""

import re
import shutil

from support.model import Refuse, Say

GATE = {"baseline": "old", "candidate": "new"}


def simulated_arms(old, new):
    return {
        name: {"harness": "simulated", "solve_rate": rate}
        for name, rate in (("old", old), ("new", new))
    }


def as_another_commit(folder, number):
    """Tasks that share a commit count as one, so a copy needs one of its own."""
    facts = folder / "task.yaml"
    facts.write_text(re.sub(r"(?m)^commit: .*", f"commit: f{number:039}", facts.read_text()))


def with_many_tasks(calc, count=20):
    """Copies of one task that differ in their prompts, and so share their grades."""
    suite = calc.project.suite
    shutil.rmtree(suite.folder(calc.task("shout").id))
    original = suite.folder(calc.task("add").id)
    for number in range(count):
        copy = shutil.copytree(original, suite.folder(f"add-{number:02}"))
        (copy / "prompt.md").write_text((copy / "prompt.md").read_text() + f"\nReport {number}.\n")
        as_another_commit(copy, number)
    shutil.rmtree(original)
    return calc


def in_turn(model, *commands):
    """Each attempt's agent is told to run the next command, or meets the next refusal."""
    waiting = list(commands)

    def script(request):
        step = None if request.results else waiting.pop(0)
        return step if isinstance(step, Refuse) else Say(shell=step)

    model.script = script
    return waiting
