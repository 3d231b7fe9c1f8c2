"""Read from a transcript whether an agent's instructions, skills and MCP servers were used."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from fairtrial.records.attempt import SetupUse
from fairtrial.records.base import digest
from fairtrial.records.transcript import ToolCall, Transcript, tool_name

# A program may cut a long file short, or leave out a few of its lines.
_ENOUGH_OF_A_FILE = 0.5
_SHORT_LINE = 12
_FRONT_MATTER = re.compile(r"\A---\r?\n(.*?)\r?\n---\s", re.S)
_COMMENT = re.compile(r"<!--.*?-->", re.S)
_MCP_TOOL = re.compile(r"\bmcp__([\w-]+?)__([\w-]+)")


def setup_use(
    transcript: Transcript, texts: Mapping[str, str], servers: Collection[str]
) -> SetupUse:
    """Return which of the `texts` reached the model, and the skills and MCP tools that it called.

    `texts` are the contents of the agent's instructions and skills, by path.
    """
    calls = [call for step in transcript.steps for call in step.calls]
    sent_unasked = [step.message for step in transcript.steps if step.source != "agent"]
    sent_unasked += _strings_in(transcript.tools)
    traffic = _words(" ".join([*sent_unasked, *(call.result or "" for call in calls)]))
    sent, skills = {}, {}
    for path, seen in _lines_seen_by_file(texts, traffic).items():
        text = texts[path]
        description = _field(text, "description")
        if _is_listed(description, traffic):
            seen.append(description)
        if seen:
            sent[path] = digest(seen + _settings_in(text))[:12]
        if posixpath.basename(path) == "SKILL.md":
            folder = posixpath.basename(posixpath.dirname(path))
            name = _field(text, "name") or folder
            count = sum(_calls_skill(call, name, folder) for call in calls)
            if seen or count:
                skills[name] = count
    offered = dict(_mcp_offers(transcript, sent_unasked, servers))
    counts = Counter(tool for call in calls for tool in _mcp_calls(call, servers))
    tools = {tool: counts[tool] for tool in sorted({*offered, *counts})}
    for server in {tool.partition("/")[0] for tool in tools}:
        own = {tool: offered.get(tool) for tool in tools if tool.startswith(f"{server}/")}
        sent[f"mcp:{server}"] = digest(own)[:12]
    return SetupUse(sent=sent, skills=skills, mcp_tools=tools)


def _words(text: str) -> str:
    return " ".join(text.split())


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def _lines_of(text: str) -> list[str]:
    body = _COMMENT.sub("", _FRONT_MATTER.sub("", text))
    return list(filter(None, map(_words, body.split("\n"))))


def _lines_seen_by_file(texts: Mapping[str, str], traffic: str) -> dict[str, list[str]]:
    """Return each file's lines in the traffic. A near copy of a file that was sent gets none."""
    seen = {path: _lines_seen(text, traffic) for path, text in texts.items()}
    whole = {path: set(seen[path]) for path in texts if seen[path] == _lines_of(texts[path])}

    def is_explained(path: str) -> bool:
        """Return whether another file, which was sent whole, has all the lines seen of this one."""
        own = set(seen[path])
        return any(own < lines if path in whole else own <= lines for lines in whole.values())

    return {path: [] if is_explained(path) else lines for path, lines in seen.items()}


def _settings_in(text: str) -> list[str]:
    """Return the front matter other than the description. It takes effect without being sent."""
    front_matter = _FRONT_MATTER.match(text)
    fields = re.split(r"\n(?=\S)", front_matter[1]) if front_matter else []
    return [_words(field) for field in fields if not field.startswith("description:")]


def _lines_seen(text: str, traffic: str) -> list[str]:
    """Return the lines of a file that the traffic holds, or none if those could be chance."""
    lines = _lines_of(text)
    telling = [line for line in lines if len(line) >= _SHORT_LINE] or lines
    found = sum(line in traffic for line in telling)
    is_enough = found and found >= _ENOUGH_OF_A_FILE * len(telling)
    return [line for line in lines if line in traffic] if is_enough else []


def _field(text: str, name: str) -> str:
    """Return a field of a file's front matter, which is often not quite valid YAML."""
    front_matter = _FRONT_MATTER.match(text)
    match = front_matter and re.search(rf"(?m)^{name}:[ >|-]*(.*(\n[ \t].*)*)", front_matter[1])
    return _words(match[1]).strip("\"'") if match else ""


def _is_listed(description: str, traffic: str) -> bool:
    # A list of skills may shorten a description, or escape its quotation marks.
    pieces = re.split(r"[\"'<>&\\]", description[:80])
    return bool(description) and max(pieces, key=len) in traffic


def _calls_skill(call: ToolCall, name: str, folder: str) -> bool:
    """Return whether a call loads a skill: by a tool for that, or by reading its file."""
    arguments = list(_strings_in(call.arguments))
    if "skill" in call.name.lower():
        return any(re.split("[:/]", value)[-1] in (name, folder) for value in arguments)
    return any(f"/{folder}/SKILL.md" in value for value in arguments)


def _mcp_tool(name: str, servers: Collection[str]) -> str | None:
    """Return SERVER/TOOL for a tool's name, as any of the programs spells it."""
    for server in sorted(servers, key=len, reverse=True):
        spellings = re.sub("[-_]", "[-_]", re.escape(server).replace(r"\-", "-"))
        if match := re.fullmatch(rf"(?:mcp__?)?{spellings}(?:__|[-_.])(.+)", name):
            return f"{server}/{match[1]}"
    match = _MCP_TOOL.fullmatch(name)
    return f"{match[1]}/{match[2]}" if match else None


def _mcp_offers(
    transcript: Transcript, texts: list[str], servers: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each MCP tool that the model was told of, with its definition if it was given one."""
    for match in _MCP_TOOL.finditer(" ".join(texts)):
        # A program's own help may show an example of such a name.
        tool = _mcp_tool(match[0], servers)
        if tool and tool.partition("/")[0] in servers:
            yield tool, ""
    for definition in transcript.tools:
        if tool := _mcp_tool(tool_name(definition), servers):
            yield tool, json.dumps(definition, sort_keys=True)


def _mcp_calls(call: ToolCall, servers: Collection[str]) -> Iterator[str]:
    """Yield the MCP tools that a call uses: itself, or those that its script calls."""
    scripts = " ".join(_strings_in(call.arguments))
    names = [call.name, *re.findall(r"\btools\.(mcp__\w+)\s*\(", scripts)]
    return filter(None, (_mcp_tool(name, servers) for name in names))
