"""What must hold for any bytes at all, shared by the fuzzer and by a quick test of the same checks.

The first byte of an input picks the settings, the second the way in.
"""

import gzip
import io
import json
import logging
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.decode.errors import IntakeError, Reason
from playstyle.consumers.decode.settings import IntakeSettings, Limits
from playstyle.consumers.decoded import Decoded
from playstyle.consumers.files.chunks import read_files
from playstyle.online.attributes import MAX_NAMES, read_dimensions, read_measures
from playstyle.online.schema import EVENTS, Basket, EventKind
from support.telemetry import NOW, SAMPLES, VENDOR_FILES

TIGHT = Limits(
    record_bytes=400, body_bytes=1500, body_events=6, nesting=4, id_bytes=12, offer_items=3, features=1
)
HOUSE = {
    "envelope": ["events", "body.list"],
    "user_id": ["^player", "data.user", "ids[0]"],
    "event": ["{event}:{data.tags[k=slot].v}", "event ~ [a-z_]+"],
    "time_zone": "America/Chicago",
    "local_numbers": True,
    "date_order": "dmy",
    "include": ["f*", {"data.on": "true"}],
    "rename": {"f*:*": "$2_$1"},
    "category": "^shop",
    "features": {"size": "data.items[].size"},
    "dimensions": {"on": "data.on", "shop": "^shop", "*": ["data", "^context"]},
    "measures": {"slot": "data.tags[k=slot].v"},
    "amount": [
        {"path": "amount", "per": "minor", "when": {"item": "?"}},
        {"path": "prices", "times": "sequence"},
    ],
    "refund": [{"currency": "gems"}],
}
SETTINGS = [
    IntakeSettings(),
    IntakeSettings(limits=TIGHT),
    IntakeSettings(mapping=HOUSE),
    IntakeSettings(mapping={"time_unit": "spreadsheet", "time_zone": "Europe/Paris"}),
    IntakeSettings(mapping={"time_format": "%d %b %Y %H:%M %z"}),
    *(IntakeSettings(format) for format in VENDOR_FILES),
]
DECODERS = [Decoder(settings, lambda: NOW) for settings in SETTINGS]
BODY, RECORDS, FILE = range(3)

WORDS = [
    *(f'"{key}":'.encode() for key in ("user_id", "device_id", "timestamp", "event", "events", "sequence")),
    *(f'"{key}":'.encode() for key in ("session_id", "event_id", "item", "offered", "prices", "features")),
    *(f'"{key}":'.encode() for key in ("dimensions", "measures", "amount", "currency", "order_id")),
    *(b"null", b"true", b"NaN", b"1e999", b"-0.0", b"9223372036854775808", b"[]", b"{}", b'""', b"\\ud800"),
    *(b"\\u0000", b"\xef\xbb\xbf", b"\r\n", b" UTC", b"+05:30", b" PM", b"March", b"9.1E+15", b"9999-12-31"),
    *(b"purchase", b"offer", b"session_end", b"[[[[[[", b"\xe2\x80\xa8", b"\xd9\xa3"),
]

NATIVE = b"""{"user_id":"u1","timestamp":"2026-03-14T10:00:00.5+01:00","event":"feed","sequence":1}
{"user_id":7,"timestamp":1773482465.25,"event":"offer","offered":["a","b","a"],"prices":[1,2,3]}
{"user_id":7,"timestamp":"14 Mar 2026 10:00 +0100","event":"purchase","item":["a","b"],"event_id":5}
{"user_id":7,"timestamp":46095.4,"event":"purchase","item":null,"offered":["a"],"features":{"x":[1]}}
{"user_id":7,"timestamp":1773482465,"event":"win","dimensions":{"os":"ios","v":2},"measures":{"won":true}}
{"user_id":7,"timestamp":9,"event":"purchase","item":[1,1,2],"amount":10,"currency":"gems","order_id":4}"""
TABLE = b"""Report
User ID;timestamp;event;item;offered;prices;data;dimensions.os;measures;amount
u1;14/03/2026 10:00:00 PM;feed;;;;"{""user"": ""u"",
""on"": true}"
7; "1,773,482,465";purchase;a;a|b;1,5|2;;ios;{"won": 1};1,5
8;2026-03-14 10:00;offer;;"['a', 'b']";[1, 2];;"""
ENVELOPE = b"""{"player": "p", "shop": "s", "events": [
 {"timestamp": "01/02/26 02:30", "event": "feed", "data": {"on": true, "tags": [{"k": "slot", "v": 2}]}},
 {"timestamp": 1773482465, "event": "purchase", "item": "a", "offered": "a|b",
  "data": "{\\"items\\": [{\\"size\\": 1}, {\\"size\\": 2}]}"}]}"""


def seeds():
    archive, table = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(zipfile.ZipInfo("a.csv"), TABLE, zipfile.ZIP_DEFLATED)
    row = {"user_id": 7, "timestamp": 1.5e9, "event": "offer", "offered": ["a"], "dimensions": {"v": 2}}
    pq.write_table(pa.Table.from_pylist([row]), table, store_schema=False, write_statistics=False)
    array = b"[\n" + NATIVE.replace(b"\n", b",\n") + b"\n]"
    for choice in range(len(SETTINGS) - len(VENDOR_FILES)):
        for text in (NATIVE, array, ENVELOPE, gzip.compress(NATIVE, mtime=0)):
            yield from (bytes([choice, way]) + text for way in (BODY, RECORDS, FILE))
        yield from (bytes([choice, FILE]) + text for text in (TABLE, archive.getvalue(), table.getvalue()))
    for choice, name in enumerate(VENDOR_FILES.values(), len(SETTINGS) - len(VENDOR_FILES)):
        for path in filter(Path.exists, (SAMPLES / name, SAMPLES / "purchases" / name)):
            text = path.read_bytes()
            text = text if name.endswith("l") else msgspec.json.encode(json.loads(text))
            yield from (bytes([choice, way]) + text[:2000] for way in (BODY, FILE))


def check(data, folder):
    if len(data) < 2:
        return
    decoder, way, text = DECODERS[data[0] % len(DECODERS)], data[1] % 3, data[2:]
    if way == BODY:
        check_decoded(decoder.decode_body(text), decoder)
    elif way == RECORDS:
        check_records(text.split(b"\n")[:8], decoder)
    else:
        check_file(text, decoder, folder / "input")


def check_decoded(decoded, decoder):
    events, limits = decoded.events, decoder.limits
    events.validate(full=True)
    assert events.schema == EVENTS
    for event in events.to_pylist():
        assert event["user_id"] and event["user_id"] not in decoder.mapping.placeholders
        assert len(event["user_id"].encode()) <= limits.id_bytes
        assert 0 <= event["time_us"] <= (NOW + limits.future_seconds) * 10**6
        assert 0 <= event["kind"] < EventKind.ERASE
        assert event["action"] or event["kind"] != EventKind.ACTION
        assert (event["basket"] is not None) == (event["kind"] in (EventKind.OFFER, EventKind.PURCHASE))
        texts, numbers = read_dimensions(event["dimensions"] or b""), read_measures(event["measures"] or b"")
        assert max(len(texts), len(numbers)) <= MAX_NAMES and np.isfinite(list(numbers.values())).all()
        assert all(0 < len(text.encode()) <= limits.id_bytes for text in [*texts, *texts.values(), *numbers])
        if event["basket"]:
            basket = msgspec.msgpack.decode(event["basket"], type=Basket)
            assert np.isfinite(basket.amount or 0)
            offered = basket.offered or []
            assert len(set(offered)) == len(offered) <= limits.offer_items
            for numbers in filter(None, [basket.prices, *(basket.features or {}).values()]):
                assert len(numbers) == len(offered) and np.isfinite(numbers).all()
    assert decoded.trimmed.total() <= len(events)
    for reject in decoded.rejects:
        assert Reason(reject.reason) and reject.detail
        msgspec.json.encode(reject)


def check_records(values, decoder):
    """No value changes what becomes of another."""
    together = decoder.decode_records(b"".join(values), np.cumsum([0, *map(len, values)]), lambda _: None)
    check_decoded(together, decoder)
    apart = Decoded.join([decoder.decode_values([value], lambda _: None) for value in values])
    assert together == apart


def check_file(text, decoder, path):
    """A second reading finds nothing new."""
    path.write_bytes(text)
    marks = {}
    logging.disable(logging.WARNING)
    try:
        for again in (False, True):
            try:
                for chunk in read_files([path], decoder, marks):
                    check_decoded(chunk.decoded, decoder)
                    assert not (again and (len(chunk.decoded.events) or chunk.decoded.rejects))
                    marks |= chunk.marks
            except IntakeError as error:
                assert str(error).encode()
            if not marks:
                break
    finally:
        logging.disable(logging.NOTSET)
