"""Secrets are removed in every form, and other text is left alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.secrets import FORMS, holds

from fairtrial.files.redaction import Redactor, is_secret_name, without_url_passwords
from fairtrial.records.transcript import Step, ToolCall, Transcript

SECRET = "s3cret-value"


def transcript_with(token):
    call = ToolCall("1", "shell", {"command": ["curl", token], token: 1}, f"sent {token}")
    return Transcript(steps=[Step("agent", f"I have {token}", calls=[call])])


def test_a_secret_is_removed_from_every_part_of_a_transcript():
    assert Redactor([SECRET]).within(transcript_with(SECRET)) == transcript_with("REDACTED")


def test_a_file_loses_its_secret_and_keeps_its_other_bytes():
    assert Redactor([SECRET]).file(b"\xff " + SECRET.encode()) == b"\xff REDACTED"


@pytest.mark.parametrize("form", FORMS)
@given(middle=st.text("\"'\\ &<%+/$é😀\t", max_size=4), before=st.text("ab ", max_size=3))
def test_a_secret_is_removed_however_it_is_escaped_or_encoded(form, middle, before):
    secret = f"planted0one{middle}planted0two"
    text = FORMS[form](f"{before}{secret} after")
    assert holds(text.encode(), "planted0one")
    cleaned = Redactor([secret]).text(text).encode()
    assert not holds(cleaned, "planted0one")
    assert not holds(cleaned, "planted0two")


def test_a_patch_loses_each_added_line_of_a_secret_and_keeps_its_context():
    patch = b"@@ -1 +1,3 @@\n context\n+first0line0\n+second0line0\n"
    cleaned = Redactor(["first0line0\nsecond0line0"]).patch(patch)
    assert cleaned == b"@@ -1 +1,3 @@\n context\n+REDACTED\n+REDACTED\n"


def test_a_value_that_the_patched_code_already_holds_is_kept():
    patch = b"@@ -1 +1 @@\n-key = 'in-the-code-1'\n+key = ('in-the-code-1')\n"
    assert Redactor(["in-the-code-1"]).patch(patch) == patch


@pytest.mark.parametrize("value", ["postgres", "test", "10000", "true", ""])
def test_a_value_that_may_occur_by_chance_is_not_replaced_in_other_text(value):
    text = "postgres passed a test 10000 times: true"
    assert Redactor([value]).text(text) == text


@pytest.mark.parametrize(
    "text, cleaned",
    [
        ("http://ann:pw@proxy.test:80", "http://ann:REDACTED@proxy.test:80"),
        ("postgres://ann:p@ss@db.test/app", "postgres://ann:REDACTED@db.test/app"),
        ("redis://:pw@cache.test", "redis://:REDACTED@cache.test"),
        (f"https://{'t' * 24}@host.test/r.git", "https://REDACTED@host.test/r.git"),
        ("amqp://app:ab/cd@mq.test/", "amqp://app:REDACTED@mq.test/"),
        ("jdbc:pg://db.test/a?user=a&password=pw", "jdbc:pg://db.test/a?user=a&password=REDACTED"),
        ("ssh://git@host.test:22/r.git", None),
        ("http://host.test:80/@scope/name", None),
    ],
)
def test_a_urls_password_is_replaced(text, cleaned):
    assert without_url_passwords(text) == (cleaned or text)


@pytest.mark.parametrize(
    "name, is_secret",
    [
        *((name, True) for name in ("MY_TOKEN", "db_password", "SIGNING_KEY", "GH_PAT", "APIKEY2")),
        *((name, False) for name in ("PATH", "MAX_TOKENS", "KEYBOARD", "AUTHOR", "BYPASS")),
        *((name, False) for name in ("PASSWORD_KDF", "SECRET_FILE", "TOKEN_TYPE")),
    ],
)
def test_a_variables_name_says_whether_it_is_secret(name, is_secret):
    assert is_secret_name(name) == is_secret
