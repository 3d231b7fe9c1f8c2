"""Read and write Maven's pom.xml."""

import re
from collections.abc import Iterator
from html.entities import name2codepoint
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fairtrial.files.trees import File, Tree, read_text

_MAX_DEPTH = 100
_PLUGIN_LISTS = ("build/plugins", "build/pluginManagement/plugins")


def read_pom(tree: Tree, path: str) -> Element | None:
    """Return a POM's elements without their namespaces, or None if it is absent or malformed."""
    text = re.sub(r"^\s*<\?xml.*?\?>", "", read_text(tree, path), flags=re.S)
    if "<!ENTITY" in text:  # Entities can expand without limit.
        return None
    try:
        root = ElementTree.fromstring(re.sub(r"&(\w+);", _as_xml_entity, text))
    except (ElementTree.ParseError, ValueError):
        return None
    level = [root]
    for _ in range(_MAX_DEPTH):
        for element in level:
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key: value for key, value in element.items() if "}" not in key}
        level = [child for element in level for child in element]
    return None if level else root


def _as_xml_entity(entity: re.Match[str]) -> str:
    """Maven accepts HTML's entities, such as `&oslash;`, which XML lacks."""
    if entity[1] in ("amp", "lt", "gt", "quot") or entity[1] not in name2codepoint:
        return entity[0]
    return f"&#{name2codepoint[entity[1]]};"


def as_file(pom: Element) -> File:
    """Return a POM as a file."""
    return File(ElementTree.tostring(pom, encoding="unicode").encode())


def value_of(element: Element, path: str) -> str:
    """Return the text of the element at a path, which is empty if there is none."""
    return (element.findtext(path) or "").strip()


def content_of(element: Element) -> str:
    """Return an element in a form that is equal for two that differ only in layout."""
    children = "".join(map(content_of, element))
    text = (element.text or "").strip()
    return f"<{element.tag} {sorted(element.items())}>{text}{children}</>"


def sections_of(pom: Element) -> dict[str, Element]:
    """Return the project itself, under the empty name, and each of its profiles by id."""
    profiles = {f"#{value_of(item, 'id')}": item for item in pom.findall("profiles/profile")}
    return {"": pom, **profiles}


def plugins_of(pom: Element) -> Iterator[Element]:
    """Yield the plug-ins that a POM or one of its profiles configures for the build."""
    for section in sections_of(pom).values():
        for place in _PLUGIN_LISTS:
            yield from section.findall(f"{place}/plugin")


def ensure_element(parent: Element, path: str) -> Element:
    """Return the element at a path, making it if it is absent."""
    for tag in path.split("/"):
        child = parent.find(tag)
        parent = ElementTree.SubElement(parent, tag) if child is None else child
    return parent
