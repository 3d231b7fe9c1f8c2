"""Messages between the supervisor and a container."""

import pytest

from fairtrial.sandbox.inside import protocol


@pytest.mark.parametrize("size", [1, 5, 100])
def test_messages_come_back_whole_however_the_stream_is_cut(size):
    stream = protocol.frame(protocol.STREAM, b"hello", 3) + protocol.frame(protocol.STOP)
    reader = protocol.FrameReader()
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    messages = [message for chunk in chunks for message in reader.feed(chunk)]
    assert messages == [(protocol.STREAM, 3, b"hello"), (protocol.STOP, 0, b"")]
