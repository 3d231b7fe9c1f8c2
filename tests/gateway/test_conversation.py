"""Transcripts that are built from traffic."""

import pytest

from fairtrial.gateway.conversation import Conversation
from fairtrial.gateway.dialects.base import Message, Prompt, Reply
from fairtrial.records.transcript import ToolCall


@pytest.mark.parametrize(("text", "is_error"), [("no file", True), ("[error] no file", False)])
def test_a_call_has_failed_only_if_the_api_says_so(text, is_error):
    conversation = Conversation()
    call = ToolCall("1", "read", {})
    conversation.add_reply(Reply(calls=[call]), None, None)
    conversation.add_prompt(Prompt([Message("result", text, "1", is_error)], [], None))
    assert call.result == "[error] no file"
    assert conversation.failed_calls == int(is_error)
