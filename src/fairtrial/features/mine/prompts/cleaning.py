"""Take out of a message what would lead to the fix, and what only its own project needed."""

import re

MAX_PASSAGE_LENGTH = 20_000

_MERGE = re.compile(r"^Merge (pull request|branch|remote-tracking).*")
_LINK = (
    r"https?://[^\s)>]+/(?:pulls?|commits?|merge_requests|compare|issues|discussions)/"
    r"[^\s)>]*[^\s)>.,]"
)
_URL = r"https?://[^\s)>]+"
_REFERENCE = (
    rf"(?:\[[^\]\n]*\]\({_LINK}\)|<?{_LINK}>?|[:{{](?:issue|pr|gh\w*)[:}}]`[^`\n]*``?"
    rf"|\[#\d+\](?:\({_URL}\))?|`#\d+(?: <{_URL}>)?`_+"
    r"|(?<![\w&'\"`=/#!-])(?:[\w.-]+/[\w.-]+)?[#!][1-9](?:\d{0,4})\b)"
)
_REFERENCES = rf"{_REFERENCE}(?:(?:,|,? and)?\s+{_REFERENCE})*"
_TRAILER = (
    r"^\s*((signed-off|co-authored|reviewed|acked|tested|reported|suggested)-by:|change-id:"
    r"|reviewed-on:|pr-url:|release-as:|see merge request|\(cherry picked"
    r"|this reverts commit [0-9a-f]{7}).*$|^-{5,}$"
)
_REFERRING_WORD = (
    r"\b(?:(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|address(?:es)?|refs?|see(?: also)?"
    r"|relate[sd](?: to)?|part of)(?: issue| PR)?|issue:?|PR)"
)
_PERSON = rf"(?:\[@?[\w. -]+\]\({_URL}\)|(?<![\w`])@[\w-]+)"
_PEOPLE = rf"{_PERSON}(?:(?:,|,? and)\s+{_PERSON})*"
_THANKS = (
    r"(?:^|(?<=[.!] ))(?:[-*] )?(?:many )?(?:thanks|thank you)"
    r"(?:[.!]+|(?: to (?-i:[A-Z@\[])| for |,? [@\[])(?:[^.!\n]|[.!](?=\S))*[.!]*) *"
)
_REPLACEMENTS = {
    r"(?<!`)<!--[\s\S]*?-->": "",
    _TRAILER: "",
    # The lines that give the address of a ticket's number.
    rf"^ *(?:\.\. _`?#\d+`?|\[#\d+\]): +{_URL}$": "",
    rf"^ *(?:\.\. _`?\d+`?|\[\d+\]): +{_LINK}$": "",
    rf"(?: +-)? +by {_PEOPLE}(?: in {_REFERENCES}|(?=\.?$))": "",
    r" *\((?:many )?thanks\b[^()\n]*\)": "",
    _THANKS: "",
    r"^issue #?\d+: +": "",
    r" *\(`#\d+`_, [\w-]+\)": "",  # In reStructuredText, a change's number and its author.
    rf" *\((?:\w+ )?{_REFERENCES}(?: [\w-]+|,? @[\w-]+|, [a-z]+-\d+)?\)": "",
    rf"\((?:\w+ )?{_REFERENCES}, (?=[a-z][^#)\n]*\))": "(",
    rf"{_REFERRING_WORD}(?: in| by)?:?\s+{_REFERENCES}(?:[,.]|: | [-—] )?": "",
    rf"\b(by|in|from|on|since|when|after|of|to)\s+{_REFERENCES}": r"\1 an earlier change",
    _REFERENCES: "",
    # A relative link, or one whose address is defined elsewhere, leads nowhere from a prompt.
    r"(?<![\w\])`])!?\[([A-Za-z][^\]\n]*)\]\((?!https?:)[^)\s]*[./#][^)\s]*\)": r"\1",
    r"(?<![\w\])`])\[([A-Za-z]+(?: \w+)+)\]\[[a-z][\w -]*\]": r"\1",
    r"[:{](?:func|class|meth|attr|mod|data|exc|ref)[:}]`~?": "`",  # Sphinx's roles.
    r"[ \t]+$": "",
    r"\n{3,}": "\n\n",
}


def clean(text: str) -> str:
    """Return a text without trailers, templates, and numbers or links that lead to the fix."""
    text = _MERGE.sub("", text[:MAX_PASSAGE_LENGTH].replace("\r\n", "\n"))
    for pattern, replacement in _REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text, flags=re.I | re.M)
    return text.strip()
