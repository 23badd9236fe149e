"""CPU time to decode an event, by format and input, beside a bare `json.loads` loop over the same events.

python -m benchmarks.intake [--quick]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.decode.settings import IntakeSettings
from playstyle.consumers.decoded import Decoded
from playstyle.consumers.files.chunks import read_files

SAMPLES = Path(__file__).parents[1] / "tests/consumers/decode/samples"
VENDORS = {
    "amplitude": ("amplitude_export.jsonl", None),
    "ga4": ("ga4_bigquery.jsonl", None),
    "gameanalytics": ("gameanalytics_collect.json", None),
    "mixpanel": ("mixpanel_export.jsonl", None),
    "playfab": ("playfab_playstream_v1.jsonl", None),
    "segment": ("segment_batch.json", "batch"),
    "unity": ("unity_rest.json", "eventList"),
}
Case = tuple[str, list[bytes], Callable[[], Decoded]]


def native_events(count: int, iso: bool) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    events = []
    for i, user in enumerate(rng.integers(20_000, size=count).tolist()):
        ms = 1_773_482_400_000 + 7 * i
        when = datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds") if iso else ms
        ids = {"user_id": f"u{user}", "session_id": f"s{user}-1", "event_id": f"e{i}"}
        events.append(ids | {"timestamp": when, "event": f"action_{rng.integers(30)}"})
    return events


def vendor_events(format: str, count: int) -> list[bytes]:
    """The format's sample, repeated for many users."""
    name, key = VENDORS[format]
    text = (SAMPLES / name).read_text()
    sample = list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)
    lines = [msgspec.json.encode(event) for event in (sample[key] if key else sample)]
    return [lines[i % len(lines)].replace(b"player_", b"p%d" % (i % 10_000)) for i in range(count)]


def as_records(decoder: Decoder, values: list[bytes]) -> Callable[[], Decoded]:
    offsets = np.cumsum([0, *map(len, values)])
    return partial(decoder.decode_records, b"".join(values), offsets, str)


def as_file(path: Path) -> Callable[[], Decoded]:
    return lambda: Decoded.join([chunk.decoded for chunk in read_files([path], Decoder())])


def cases(count: int, folder: Path) -> Iterator[Case]:
    decoder = Decoder()
    events = native_events(count, iso=True)
    lines = [msgspec.json.encode(event) for event in events]
    yield "records, ISO times", lines, as_records(decoder, lines)
    numeric = [msgspec.json.encode(event) for event in native_events(count, iso=False)]
    yield "records, numeric times", numeric, as_records(decoder, numeric)
    bad = [b"{oops", b"[1]", b'{"user_id": [], "timestamp": 1.5}', b'{"user_id": 7, "timestamp": "soon"}']
    spoilt = [value for i, line in enumerate(lines) for value in [line, *bad][: 1 if i % 4000 else None]]
    yield "records, 0.1% bad", lines, as_records(decoder, spoilt)
    shop = {"event": "purchase", "item": "hat", "offered": ["hat", "cape", "boots"], "prices": [3, 5, 8]}
    shopping = [line if i % 20 else msgspec.json.encode(events[i] | shop) for i, line in enumerate(lines)]
    yield "records, 5% purchases", shopping, as_records(decoder, shopping)
    arrays = [b"[" + b",".join(lines[i : i + 20]) + b"]" for i in range(0, count, 20)]
    yield "records, arrays of 20", lines, as_records(decoder, arrays)
    few = lines[: count // 200]
    yield "bodies of one event", few, lambda: Decoded.join([decoder.decode_body(line) for line in few])
    for format in VENDORS:
        values = vendor_events(format, count)
        vendor = Decoder(msgspec.convert({"format": format}, IntakeSettings))
        yield f"records, {format}", values, as_records(vendor, values)
    (folder / "events.jsonl").write_bytes(b"\n".join(lines))
    (folder / "events.json").write_bytes(b"[" + b",".join(lines) + b"]")
    pyarrow.csv.write_csv(pa.Table.from_pylist(events), folder / "events.csv")
    pyarrow.parquet.write_table(pa.Table.from_pylist(events), folder / "events.parquet")
    for ending in ("jsonl", "json", "csv", "parquet"):
        yield f"file, .{ending}", lines, as_file(folder / f"events.{ending}")


def seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def load_each(lines: list[bytes]) -> None:
    for line in lines:
        json.loads(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count, runs = (20_000, 3) if parser.parse_args().quick else (200_000, 5)
    print(f"{'CPU µs an event':<26}{'median':>8}{'range':>18}{'json.loads / ours':>20}")
    with tempfile.TemporaryDirectory() as folder:
        for name, lines, decode in cases(count, Path(folder)):
            accepted = len(decode().events)
            if accepted != len(lines):
                raise SystemExit(f"{name}: {accepted} of {len(lines)} events were accepted")
            pairs = [(seconds(decode), seconds(partial(load_each, lines))) for _ in range(runs)]
            ours = [mine / len(lines) * 1e6 for mine, _ in pairs]
            ratio = statistics.median(theirs / mine for mine, theirs in pairs)
            span = f"{min(ours):.2f} to {max(ours):.2f}"
            print(f"{name:<26}{statistics.median(ours):>8.2f}{span:>18}{ratio:>20.2f}")


if __name__ == "__main__":
    main()
