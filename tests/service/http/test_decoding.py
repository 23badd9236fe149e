"""Bodies that are decoded together give what each gives alone."""

import asyncio
import gzip
import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.decode.settings import IntakeSettings
from playstyle.service.http.decoding import Decoding
from support.telemetry import event, lines

DECODER = Decoder(IntakeSettings(mapping={"exclude": ["ping"]}))
RECORDS = st.lists(
    st.sampled_from(
        [
            event("feed", "a"),
            event("feed", 7, 5, session_id=1, sequence=2),
            event("ping", "a"),
            event("feed", None),
            event("feed", "b", timestamp="yesterday"),
            event("purchase", "b", item=["hat", "bib"], event_id="order"),
            event("purchase", "b"),
        ]
    ),
    max_size=4,
)
BODIES = st.one_of(
    RECORDS.map(lines),
    RECORDS.map(lambda records: json.dumps(records).encode()),
    RECORDS.map(lambda records: json.dumps({"events": records}).encode()),
    RECORDS.map(lambda records: gzip.compress(lines(records))),
    st.sampled_from([b"", b"{oops", b"\xff", b"[1]", b'{"user_id": "a",', lines([event("feed", "c")] * 50)]),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(BODIES, max_size=8))
@example([b"{oops", lines([event("ping", "a"), event("feed", "a")]), b"", lines([event("feed", "b")])])
def test_no_body_gets_anothers_events_or_rejects(bodies):
    async def together():
        return await asyncio.gather(*map(Decoding(DECODER), bodies))

    assert asyncio.run(together()) == [DECODER.decode_body(body) for body in bodies]


def test_a_request_that_is_given_up_costs_its_neighbours_nothing():
    async def second():
        decode = Decoding(DECODER)
        gone, kept = decode(lines([event("feed", "a")])), decode(lines([event("feed", "b")]))
        gone.cancel()
        return await asyncio.wait_for(kept, 60)

    assert asyncio.run(second()).events["user_id"].to_pylist() == ["b"]
