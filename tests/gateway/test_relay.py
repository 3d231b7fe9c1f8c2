"""Splitting server-sent events."""

import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from fairtrial.gateway.relay import EventSplitter


@given(st.lists(st.integers(0, 200)), st.sampled_from([b"\n\n", b"\r\n\r\n"]))
def test_events_are_the_same_however_the_stream_is_cut(cuts, end):
    events = [b"data: " + json.dumps({"n": n}).encode() + end for n in range(8)]
    whole, splitter = b"".join(events), EventSplitter()
    edges = [0, *sorted(cuts), len(whole) + 200]
    assert [e for a, b in itertools.pairwise(edges) for e in splitter.feed(whole[a:b])] == events
