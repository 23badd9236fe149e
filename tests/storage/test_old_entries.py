"""Entries of format 1 that need more than a new shape."""

from playstyle.storage.upgrades.entries import upgrade_entries


def test_the_blank_record_that_an_erasure_could_leave_is_dropped():
    head = bytes(48) + (4_000_000).to_bytes(8, "little") + bytes(20)  # Only `ids_turned_ms` is set.
    record = len(head).to_bytes(4, "little") + bytes(4 * 6) + head
    assert upgrade_entries([(b"pgone", record)], lambda key: None) == [(b"pgone", None)]
