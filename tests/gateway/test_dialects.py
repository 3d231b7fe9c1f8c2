"""Reading the model APIs' requests and replies."""

from hypothesis import given
from hypothesis import strategies as st

from fairtrial.gateway.dialects.anthropic import Messages
from fairtrial.gateway.dialects.gemini import Gemini
from fairtrial.gateway.dialects.openai import Chat, Responses
from fairtrial.gateway.routes import find_route

_KEYS = "type usage content choices delta message output response candidates parts text index role"
_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "tool_use", "error", "message_delta"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*_KEYS.split(), "tools", "input", "messages"]), inner)
    ),
)


@given(
    st.lists(
        st.dictionaries(st.sampled_from([*_KEYS.split(), "messages", "input"]), _JSON), min_size=1
    )
)
def test_no_body_breaks_a_dialect(bodies):
    for dialect in (Messages(), Chat(), Responses(), Gemini()):
        dialect.prompt(bodies[0])
        dialect.web_tool(bodies[0])
        for reply in (dialect.reply(bodies[0]), dialect.streamed_reply(bodies)):
            assert reply.usage is None or min(reply.usage.model_dump().values()) >= 0


def test_an_effort_that_is_changed_within_the_conversation_is_the_one_that_was_sent():
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    responses = {"reasoning": {"effort": "medium"}, "input": [update]}
    assert find_route("/v1/responses").dialect.prompt(responses).effort == "low"
    message = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    messages = {"output_config": {"effort": "high"}, "messages": [message]}
    assert find_route("/v1/messages").dialect.prompt(messages).effort == "low"
