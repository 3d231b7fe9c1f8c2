"""Whether each arm's instructions, skills and MCP servers reached its model, and were used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairtrial.agents.instructions import is_text_for_a_model
from fairtrial.features.results.contrast import Contrast
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock
from fairtrial.output.format import format_list, plural
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.manifest import REMOVED

_MOST_ROWS = 15
_FILES, _MCP = "files.", "mcp."
_DESCRIBES_THE_SETUP = (_FILES, _MCP, "instructions", "omit_section", "config_hash")


@json_keys("trials calls")
@dataclass(frozen=True)
class Calls:
    """In how many trials a skill or a tool was called, and how often in all."""

    trials: int
    calls: int


@json_keys("trials instructions skills mcp_tools")
@dataclass(frozen=True)
class ArmSetupUse:
    """Of an arm's `trials` whose traffic was seen, in how many each file reached the model.

    `skills` and `mcp_tools` hold each one that the model was offered.
    """

    trials: int
    instructions: dict[str, int]
    skills: dict[str, Calls]
    mcp_tools: dict[str, Calls]


def arm_setup_use(table: ResultsTable, name: str) -> ArmSetupUse | None:
    """Return how an arm's set-up was used, or None if it has none or no traffic was seen."""
    uses = [row.setup_use for row in table.arms[name].rows if row.setup_use]
    # A skill's files are for reading when it is called, and are counted as that.
    reached = Counter(dict.fromkeys(filter(_is_instructions, _files_of(table, name)), 0))
    reached.update(path for use in uses for path in use.sent if _is_instructions(path))
    skills = _calls([use.skills for use in uses])
    tools = _calls([use.mcp_tools for use in uses])
    if not (uses and (reached or skills or tools)):
        return None
    return ArmSetupUse(len(uses), dict(sorted(reached.items())), skills, tools)


def _is_instructions(path: str) -> bool:
    return is_text_for_a_model(path) and "/skills/" not in path


def _files_of(table: ResultsTable, name: str) -> dict[str, str]:
    """Return the hash of each file that an arm brings, by its path."""
    conditions = table.source.arms[name].conditions.all
    files = {c.name.removeprefix(_FILES): c.text for c in conditions if c.name.startswith(_FILES)}
    return {path: text for path, text in files.items() if text != REMOVED and path[0] != "/"}


def _calls(counts: Sequence[dict[str, int]]) -> dict[str, Calls]:
    names = sorted({name for each in counts for name in each})
    columns = {name: [each.get(name, 0) for each in counts] for name in names}
    return {name: Calls(sum(map(bool, column)), sum(column)) for name, column in columns.items()}


def setup_use_blocks(uses: dict[str, ArmSetupUse | None]) -> list[Block]:
    """Return the table of what reached each arm's model, and of what it called."""
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for arm, use in uses.items():
        if use is None:
            continue
        for path, count in use.instructions.items():
            cells[path][arm] = f"sent in {count} of {use.trials}"
        for kind, items in (("skill", use.skills), ("MCP tool", use.mcp_tools)):
            for name, used in items.items():
                text = f"{plural(used.calls, 'call')}, in {used.trials} of {use.trials}"
                cells[f"{kind} {name}"][arm] = text if used.calls else "never called"
    rows = [[title, *(cells[title].get(arm, "-") for arm in uses)] for title in cells]
    # Those in which the arms differ matter most.
    rows.sort(key=lambda row: len(set(row[1:])) == 1)
    if not rows:
        return []
    table = TableBlock(["trials", *uses], rows[:_MOST_ROWS])
    more = [Paragraph(f"`--json` has {len(rows) - _MOST_ROWS} more.", "quiet")]
    return [Heading("Was the set-up used?"), table, *(more if len(rows) > _MOST_ROWS else [])]


def mcp_warnings(table: ResultsTable, name: str) -> Iterator[CodedWarning]:
    """Warn of an arm's MCP servers whose tools its model was never told of."""
    uses = [row.setup_use for row in table.arms[name].rows if row.setup_use]
    conditions = table.source.arms[name].conditions.all
    servers = {c.name.split(".")[1] for c in conditions if c.name.startswith(_MCP)}
    absent = sorted(s for s in servers if not any(f"mcp:{s}" in use.sent for use in uses))
    if uses and absent:
        text = f"The model of {name} was never offered a tool of {format_list(absent)}."
        advice = "See that the server starts in the sandbox, which has only the arm's `mounts`."
        yield CodedWarning(WarningCode.MCP_NOT_OFFERED, f"{text} {advice}")


def sent_the_same(table: ResultsTable, names: Sequence[str]) -> bool:
    """Return whether two arms differ only in text and servers that neither model was sent."""
    contrast = Contrast(*(table.source.arms[name] for name in names))
    changes = [change.name for change in contrast.changes if change.kind != "observed"]
    if not (changes and all(name.startswith(_DESCRIBES_THE_SETUP) for name in changes)):
        return False
    # A hook or a setting takes effect without being sent.
    files = [name.removeprefix(_FILES) for name in changes if name.startswith(_FILES)]
    if not all(map(is_text_for_a_model, files)) or changes == ["config_hash"]:
        return False
    in_both = _files_of(table, names[0]).items() & _files_of(table, names[1]).items()
    unchanged = {path for path, _ in in_both}
    old, new = (_sent_by_task(table, name, unchanged) for name in names)
    shared = old.keys() & new.keys()
    return bool(shared) and all(old[task] == new[task] for task in shared)


def _sent_by_task(table: ResultsTable, name: str, ignored: set[str]) -> dict[str, set[str]]:
    sent: dict[str, set[str]] = defaultdict(set)
    for row in table.arms[name].rows:
        if row.setup_use:
            hashes = row.setup_use.sent
            # A copy of an ignored file is ignored too, as either may be the one that was sent.
            sent[row.task] |= set(hashes.values()) - {hashes.get(path) for path in ignored}
    return sent


def same_requests_warning(names: Sequence[str]) -> CodedWarning:
    """Return the warning for two arms that `sent_the_same`."""
    text = (
        f"{names[0]} and {names[1]} sent their model the same instructions and tools, so this "
        "tested nothing, and any gap is chance. See that the harness reads the changed file."
    )
    return CodedWarning(WarningCode.SAME_REQUESTS, text)
