"""Have an agent write a ticket where a task's prompt is thin, or gives the fix away."""

import shlex

from fairtrial.features.mine.authors.author import Refused, Work
from fairtrial.features.mine.prompts.replacing import with_description
from fairtrial.files.diffs import changed_lines
from fairtrial.files.trees import Changes, Tree, in_folder, text_of
from fairtrial.git import Repository
from fairtrial.languages.registry import language_of
from fairtrial.records.task import Passage, Task
from fairtrial.selection.fairness import FEWEST_WORDS, fairness_flags, mentions_name, split_prompt

TICKET = "TICKET.md"
MAX_TICKET_LENGTH = 6000
_MOST_TARGETS_LISTED = 30
_MENDED_BY_A_TICKET = ("thin_prompt", "prompt_has_fix")
_INSTRUCTIONS = """\
A change has just been made to this repository. Write the ticket that would have asked for it, \
and save it as {ticket} in the current folder. Change nothing else.

To see the change, run: git diff {base} HEAD -- {paths}

Its author described it like this:

{description}

Another engineer will get your ticket and the code as it was before the change. Their work must \
pass these tests, which they will not see:

{targets}
{tests}
In the ticket:
- Say what goes wrong or is missing, as a user would notice it, and what should happen instead.
- State every behaviour that those tests assert, with any exact messages, values, names and \
exceptions. An engineer who does just what you ask must pass them.
- Do not say how to build it, and quote no line of the change's code.
- Do not mention the tests, or name them.
- Use fewer than 500 words."""


def needs_a_ticket(task: Task) -> bool:
    """Return whether a prompt is one that a model should replace. A person's own never is."""
    facts = task.facts
    if task.has_own_prompt or facts.retired or facts.accepted or facts.kind != "fix":
        return False
    # A commit's message was not written with a model's tests in mind.
    is_flagged = any(flag.name in _MENDED_BY_A_TICKET for flag in fairness_flags(task))
    return is_flagged or "tests" in task.authors


def ticket_work(task: Task, repository: Repository) -> Work:
    """Return the work of writing a task's ticket, with the fix and the tests in view."""
    facts = task.facts
    assert facts.commit
    paths = [*changed_lines(task.fix or b""), *changed_lines(task.tests)]
    new_tests = (
        f"\nThey are in this patch:\n\n{text_of(task.tests)}" if "tests" in task.authors else ""
    )
    instructions = _INSTRUCTIONS.format(
        ticket=TICKET,
        base=facts.base[:12],
        paths=shlex.join(f":/{path}" for path in dict.fromkeys(paths)),
        description=split_prompt(task.prompt)[0].strip(),
        targets="\n".join(f"- {test}" for test in facts.targets[:_MOST_TARGETS_LISTED]),
        tests=new_tests,
    )
    (commit,) = repository.log("-1", facts.commit, "--")
    return Work(
        "prompt", task.id, instructions, facts.repository, commit, lambda: facts.environment
    )


def with_ticket(task: Task, base: Tree, author: str, changes: Changes) -> Task:
    """Return the task with the ticket that an agent wrote, or raise `Refused`."""
    file = changes.get(in_folder(task.facts.environment.path, TICKET)) or changes.get(TICKET)
    ticket = text_of(file.data).replace("\r\n", "\n").strip() if file else ""
    if not ticket:
        raise Refused(f"it wrote no {TICKET}")
    if len(ticket) > MAX_TICKET_LENGTH:
        raise Refused(f"the ticket is longer than {MAX_TICKET_LENGTH:,} characters")
    runner = language_of(task.facts.environment).runner
    names = filter(None, map(runner.function_name, task.facts.targets))
    for name in (*names, *changed_lines(task.tests).keys() - changed_lines(task.fix or b"").keys()):
        if mentions_name(ticket, name):
            raise Refused(f"the ticket names {name}, which its reader will not see")
    written = with_description(task, base, ticket, Passage(source="model", reference=author))
    for flag in fairness_flags(written):
        if flag.name == "thin_prompt":  # Its evidence holds advice that is meant for a person.
            raise Refused(f"the ticket has fewer than {FEWEST_WORDS} different words")
        if flag.name in _MENDED_BY_A_TICKET:
            raise Refused(f"the ticket is flagged {flag.name}: {flag.evidence}")
    # What follows our own headings is not searched for the fix.
    if split_prompt(ticket)[1]:
        raise Refused("the ticket copies a heading of the lists that are added to it")
    return written
