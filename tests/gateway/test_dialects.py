"""Reading the model APIs' requests and replies."""

from hypothesis import given
from hypothesis import strategies as st

from fairtrial.gateway.dialects.anthropic import Messages
from fairtrial.gateway.dialects.gemini import Gemini
from fairtrial.gateway.dialects.openai import Chat, Responses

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
