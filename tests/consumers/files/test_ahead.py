import json
import multiprocessing

import pytest

from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.decode.errors import IntakeError
from playstyle.consumers.decode.settings import IntakeSettings
from playstyle.consumers.decoded import Decoded
from playstyle.consumers.files import ahead
from playstyle.consumers.files.chunks import CHUNK_EVENTS, read_files


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "WORTH_A_PROCESS_BYTES", 0)
    rows = (f"u{n % 7},{1_700_000_000 + n},a\n" for n in range(3 * CHUNK_EVENTS))
    (tmp_path / "log.csv").write_text("user_id,timestamp,event\n,,nobody\n" + "".join(rows))
    return tmp_path / "log.csv"


def test_another_process_gives_the_same_chunks_warnings_and_errors(log, tmp_path, caplog):
    (tmp_path / "bad.jsonl").write_text("{oops\n")
    misspelt = {"user_id": "u", "timestamp": 1_700_000_000, "event": "a", "Session_ID": "x", "measures": 5}
    (tmp_path / "odd.jsonl").write_text(json.dumps(misspelt))
    paths = [log, tmp_path / "bad.jsonl", tmp_path / "odd.jsonl"]

    def outcome(chunks):
        caplog.clear()
        found = []
        with pytest.raises(IntakeError, match=r"bad\.jsonl") as error:
            found.extend(chunks)
        decoded = Decoded.join([chunk.decoded for chunk in found])
        return decoded, [chunk.marks for chunk in found], caplog.messages, str(error.value)

    expected = outcome(read_files(paths, Decoder()))
    assert (len(expected[0].events), len(expected[0].rejects), len(expected[2])) == (
        3 * CHUNK_EVENTS + 1,
        1,
        1,
    )
    assert expected[0].trimmed.total() == 1
    assert outcome(ahead.read_ahead(paths, IntakeSettings(), {})) == expected


@pytest.mark.parametrize("worth_a_process", [0, ahead.WORTH_A_PROCESS_BYTES])
def test_a_folder_is_walked_once(tmp_path, monkeypatch, caplog, worth_a_process):
    monkeypatch.setattr(ahead, "WORTH_A_PROCESS_BYTES", worth_a_process)
    (tmp_path / "a.csv").write_text("user_id,timestamp,event\nu,1700000000,a\n")
    (tmp_path / "b.txt").touch()
    [chunk] = ahead.read_ahead([tmp_path], IntakeSettings(), {})
    assert len(chunk.decoded.events) == 1
    assert caplog.text.count("passed over") == 1


def test_a_killed_reader_is_an_error_and_not_the_end_of_the_file(log):
    others = set(multiprocessing.active_children())
    chunks = ahead.read_ahead([log], IntakeSettings(), {})
    next(chunks)
    (reader,) = set(multiprocessing.active_children()) - others
    reader.kill()
    with pytest.raises(IntakeError, match="Give them again"):
        list(chunks)
