"""The variables under an `env` key: their values, and which of those are secret."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import nested_dicts, parse_json
from fairtrial.files.redaction import (
    REDACTED,
    Redactor,
    is_distinctive,
    is_secret_name,
    url_passwords,
    without_url_passwords,
)
from fairtrial.records.base import UserConfig, Variable, digest


def _require_one_key(schema: dict[str, Any]) -> None:
    """Make a schema ask for its only key without `required`, which released blocks never gain."""
    del schema["required"]
    schema["minProperties"] = 1


class FromEnv(UserConfig):
    """A value that is read from one of the user's own variables when it is needed, never stored."""

    model_config = ConfigDict(json_schema_extra=_require_one_key)

    from_env: Variable

    def read(self) -> str:
        """Return the value, or raise a FairtrialError if the variable is not set."""
        value = os.environ.get(self.from_env)
        if value is None:
            raise FairtrialError(f"{self.from_env} is not set", f"Run `export {self.from_env}=…`.")
        return value


# A mapping is checked as a FromEnv alone, so that a mistake in it gets one message.
EnvValue = Annotated[
    str | FromEnv,
    BeforeValidator(
        lambda value: FromEnv.model_validate(value) if isinstance(value, dict) else value
    ),
]
Variables = Mapping[str, str | FromEnv]


def read_values(variables: Variables) -> dict[str, str]:
    """Return each variable's value."""
    return {
        name: value if isinstance(value, str) else value.read() for name, value in variables.items()
    }


def redactor_for(variables: Variables) -> Redactor:
    """Return a redactor for the values that are secret: by their name, their source or a URL."""
    secrets = []
    for name, value in variables.items():
        text = value if isinstance(value, str) else os.environ.get(value.from_env, "")
        if is_secret_name(name) or not isinstance(value, str):
            secrets += [text, *_parts(text)]
        secrets += url_passwords(text)
    return Redactor(secret for secret in secrets if not secret.startswith(REDACTED))


def _parts(secret: str) -> list[str]:
    """Return what may be used alone: the token of a header, or the secret fields of some JSON."""
    holders = list(nested_dicts(parse_json(secret)))
    if holders:
        fields = [field for holder in holders for field in holder.items()]
        return [value for name, value in fields if isinstance(value, str) and is_secret_name(name)]
    return re.findall(r"(?im)(?:^|[:=] ?)(?:\w+ )?(\S+)$", secret)


def masked(variables: Variables) -> dict[str, str | FromEnv]:
    """Return the variables without their secrets. Four digits of a hash tell two values apart."""

    def mask(name: str, value: str) -> str:
        is_setting = value.isdigit() and not is_distinctive(value)
        if REDACTED in value or not value:
            return value
        if is_secret_name(name) and not is_setting:
            return f"{REDACTED}-{digest(value)[:4]}"
        return without_url_passwords(value)

    return {
        name: mask(name, value) if isinstance(value, str) else value
        for name, value in variables.items()
    }
