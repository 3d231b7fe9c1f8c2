"""Descriptions of the public surface as plain data, and the comparisons that allow additions."""

import dataclasses
import inspect
import json
import math
import re
import subprocess
import sys
from collections import defaultdict

import fairtrial
from fairtrial import plugins

# Commands and flags


def describe_commands():
    """Return each command's flags and arguments, by the words that name the command."""
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _print_commands():
    """Start the console script, and have typer describe the command instead of running it."""
    from importlib.metadata import entry_points

    from typer.core import TyperGroup

    def describe(group, *_, **__):
        print(json.dumps(dict(_commands(group, "fairtrial", None))))

    TyperGroup.main = describe
    entry_points(group="console_scripts")["fairtrial"].load()()


def _commands(command, name, parent):
    context = command.context_class(command, parent=parent, **command.context_settings)
    flags, arguments = {}, []
    for parameter in command.get_params(context):
        if parameter.param_type_name == "argument":
            arguments.append(_parameter(parameter))
        else:
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                flags[spelling] = _parameter(parameter)
    yield name, {"flags": flags, "arguments": arguments}
    if hasattr(command, "list_commands"):
        for child in command.list_commands(context):
            yield from _commands(command.get_command(context, child), f"{name} {child}", context)


def _parameter(parameter):
    facts = {
        "takes_value": not getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
        "required": parameter.required,
    }
    if parameter.param_type_name == "option":
        facts["spellings"] = sorted(parameter.opts)
    if isinstance(parameter.default, str | int | float):
        facts["default"] = parameter.default
    # Older versions of typer keep the choices in `type`.
    kind = getattr(parameter, "type_descriptor", None) or parameter.type
    if choices := getattr(kind, "choices", None):
        facts["choices"] = sorted(map(str, choices))
    return facts


# JSON documents

# Objects whose keys are data: the names of arms, tasks, tests, files and the like.
KEYED_BY_DATA = re.compile(
    r"(^|\.)(arms|tasks|resolve_rates|changed|categories|weights|targets|tests|messages|files"
    r"|dimensions|judgements|rulings|contents|env|evals|reward|exception_stats|machine\.packages)$"
)
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
}


def key_types(document):
    """Return the JSON types at each key path, as in {"arms[].name": "null|string"}."""
    types = defaultdict(set)

    def visit(value, path):
        types[path].add(_TYPES[type(value)])
        if isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]")
        elif isinstance(value, dict):
            for key, item in value.items():
                name = "*" if KEYED_BY_DATA.search(path) else key
                visit(item, f"{path}.{name}" if path else name)

    visit(document, "")
    return {path: "|".join(sorted(names)) for path, names in sorted(types.items()) if path}


# What a machine may be unable to measure, or may have no reason to say.
_DEPENDS_ON_THE_MACHINE = re.compile(
    r"(^|\.)(resources\.\w+|peak_memory|warnings\[\]|findings\[\]\.fix|missing_keys\[\]"
    r"|machine\.packages\.\*|repaired_at|changes_at|recommended|\w*seconds\w*\.(low|high))$"
)


def lost_keys(recorded, current):
    """Return a line for each recorded key path that is gone or has another type."""
    problems = []
    for path, types in recorded.items():
        before = set(types.split("|")) - {"null"}
        after = set(current.get(path, "absent").split("|")) - {"null"}
        if _DEPENDS_ON_THE_MACHINE.search(path) and (
            not after or (after == {"absent"} and path.endswith(("[]", "*")))
        ):
            continue
        if after == {"absent"} or (before and before != after):
            problems.append(f"{path}: was {types}, is {current.get(path, 'absent')}")
    return problems


# Keys that hold sentences, or paths on this machine.
_NOT_REPEATABLE = {
    *("warnings", "sentence", "scope", "claims", "evidence", "flag_evidence", "reason", "fix"),
    *("cause", "retired", "lacks", "note", "message", "source", "memo", "junit"),
}


def values(document):
    """Return a document without the parts whose wording may change."""
    if isinstance(document, list):
        return [values(item) for item in document]
    if not isinstance(document, dict):
        return document
    return {
        key: values(item)
        for key, item in document.items()
        # A gate's `bar` is its settings, but a criterion's is a sentence.
        if key not in _NOT_REPEATABLE and not (key == "bar" and isinstance(item, str))
    }


def changes(recorded, current, path="", *, lists_may_grow=False):
    """Return a line for each recorded value that is gone or differs. New keys are allowed."""
    if isinstance(recorded, dict) and isinstance(current, dict):
        problems = [f"{path}.{key} is gone" for key in recorded if key not in current]
        for key in (key for key in recorded if key in current):
            place = f"{path}.{key}"
            problems += changes(recorded[key], current[key], place, lists_may_grow=lists_may_grow)
        return problems
    if isinstance(recorded, list) and isinstance(current, list):
        if lists_may_grow:
            return [f"{path} has lost {item!r}" for item in recorded if item not in current]
        if len(recorded) == len(current):
            pairs = enumerate(zip(recorded, current, strict=True))
            return [line for n, pair in pairs for line in changes(*pair, f"{path}[{n}]")]
    if isinstance(recorded, float) and isinstance(current, int | float):
        is_same = math.isclose(recorded, current, rel_tol=1e-6, abs_tol=1e-9)
    else:
        is_same = recorded == current
    return [] if is_same else [f"{path}: was {recorded!r}, is {current!r}"]


# Config keys


def describe_config(schema):
    """Return the types and allowed values at each key path of fairtrial.yaml, and its `$defs`."""
    keys = defaultdict(lambda: defaultdict(list))
    required = []

    def visit(part, path):
        if "$ref" in part:
            visit(schema["$defs"][part["$ref"].rpartition("/")[2]], path)
        for choice in (*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())):
            visit(choice, path)
        for word in ("type", "enum", "const", "examples", "default"):
            if word in part:
                stated = part[word] if isinstance(part[word], list) else [part[word]]
                known = keys[path]["enum" if word == "const" else word]
                known += [item for item in stated if item not in known]
        required.extend(f"{path}.{name}" for name in part.get("required", ()))
        for name, child in part.get("properties", {}).items():
            visit(child, f"{path}.{name}")
        for child in (
            part.get("additionalProperties"),
            *part.get("patternProperties", {}).values(),
        ):
            if isinstance(child, dict):
                visit(child, f"{path}.*")
        if isinstance(part.get("items"), dict):
            visit(part["items"], f"{path}[]")

    visit(schema, "")
    return {
        "definitions": sorted(schema["$defs"]),
        "required": sorted(set(required)),
        "keys": {path: dict(facts) for path, facts in sorted(keys.items()) if path},
    }


# The Python API


def public(name):
    """Return what a name such as `fairtrial.plugins.Arm` stands for."""
    module, _, attribute = name.rpartition(".")
    return getattr({"fairtrial": fairtrial, "fairtrial.plugins": plugins}[module], attribute)


def describe_signature(function):
    """Return how each parameter can be passed, and its default if that is plain data."""
    described = {}
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        facts = {"kind": parameter.kind.name}
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        facts["required"] = parameter.default is parameter.empty and not is_variadic
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            facts["position"] = place
        if isinstance(parameter.default, str | int | float | tuple | None):
            facts["default"] = json.loads(json.dumps(parameter.default))
        described[name] = facts
    return described


def plugin_objects():
    """Return an object of each type that a harness is given or gives back, mostly at defaults."""
    arm = plugins.Arm(command="true", login={"token_env": "TOKEN"})
    file = plugins.File(b"text")
    return {
        "brief": plugins.Brief(arm, "A prompt", "openai", "http://gateway", "key"),
        "launch": plugins.Launch(["true"]),
        "package": plugins.Package("pypi", "our-agent", "1.4.0", "our-agent"),
        "file": file,
    }


def describe_attributes(value, path):
    """Return the value of every field that can be reached from an object, by dotted path."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = getattr(type(value), "model_fields", None) or getattr(value, "_fields", None)
    if not names:
        return {path: repr(value)}
    described = {}
    for name in names:
        described |= describe_attributes(getattr(value, name), f"{path}.{name}")
    return described


def describe_api():
    """Return the public names, their signatures, and the attributes that a harness can use."""
    names = [f"{m.__name__}.{name}" for m in (fairtrial, plugins) for name in m.__all__]
    # Users get a Results from `load` or `run`, and a Harness is a protocol: neither is called.
    called = [n for n in names if callable(public(n)) and not n.endswith(("Results", "Harness"))]
    attributes = {}
    for name, value in plugin_objects().items():
        attributes |= describe_attributes(value, name)
    return {
        "names": names,
        "signatures": {name: describe_signature(public(name)) for name in called},
        "attributes": attributes,
    }


if __name__ == "__main__":
    _print_commands()
