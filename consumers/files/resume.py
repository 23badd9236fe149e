"""Recognises records that were read before, by a file's content: its name and compression do not matter.

Each batch leaves a mark. The key is a hash of all that came before the batch and of its first record; the
value says how many records were read from there, and their hash. A file that has grown matches its old
marks as far as they go. The mark also lists the records that were rejected, which each later run tries again.

The mapping's paths into envelopes affect both the hashes and the cuts. So they are noted under a key that
does not depend on them, and a file is not read any further with other ones.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from ..decode.decoder import Decoder
from ..decode.errors import IntakeError
from ..decoded import Decoded
from .batches import FileBatch

VERSION = 1  # Of the marks, and of where the readers cut batches.

log = logging.getLogger(__name__)


class _Mark(msgspec.Struct, array_like=True):
    version: int = VERSION
    read: list[tuple[int, bytes]] = []  # Several, since different files may begin alike.
    rejected: set[tuple[int, bytes]] = set()  # Each one's row and hash.
    unfinished: set[tuple[int, bytes]] = set()  # Length and hash of rows accepted without a line end.
    outer_paths: list[str] | None = None  # Release 0.1.0 did not note them.


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


class Resumer:
    """Follows one stream through the marks."""

    def __init__(self, name: str, marks: Mapping[str, bytes]) -> None:
        self._name, self._marks = name, marks
        self._behind = b""
        self._earlier_paths: list[str] | None = None  # Once a mark has shown other ones than today's.

    def advance(self, batch: FileBatch, decoder: Decoder) -> tuple[Decoded, dict[str, bytes], int]:
        """What is new in the batch, the marks that say it was read, and how many records were skipped."""
        size, behind = len(batch), self._behind
        key = _hash(behind + batch.content(0, 1)).hex()
        mark = self._mark(key)
        bare_key = _hash(behind + batch.opening()).hex()
        bare = mark if bare_key == key else self._mark(bare_key)
        self._compare_paths(batch, bare, bare is mark)

        # The last record may have been half written, so the mark also holds the state before it.
        digests, running, at = {0: behind}, hashlib.sha256(behind), 0
        for count in sorted({size - 1, size, *(count for count, _ in mark.read if count <= size)} - {0}):
            running.update(batch.content(at, count))
            digests[count], at = running.digest()[:16], count
        self._behind = digests[size]

        seen = max((count for count, digest in mark.read if digests.get(count) == digest), default=0)
        if seen < size:
            self._refuse_other_paths(batch)
            bare.outer_paths = batch.outer_paths
        if mark.read and not seen:
            log.warning(
                "%s begins like a file that was read before, but differs from it. What they share from "
                "there on is counted again, unless it has event ids.",
                self._name,
            )
        mark.read += [(count, digests[count]) for count in (size - 1, size) if count > seen]
        start = seen + (seen < size and self._has_grown(batch, seen, digests[seen]))

        def entry(row: int) -> tuple[int, bytes]:
            return row, _hash(batch.content(row, row + 1))

        known = {row for row, digest in mark.rejected if row < size and entry(row) == (row, digest)}
        again = sorted(row for row in known if row < seen)
        retried, still = batch.decode(decoder, again)
        decoded, rejected = batch.decode(decoder, range(start, size))
        if mended := len(again) - len(still):
            # The rejects among them are stored already.
            decoded = Decoded.join([replace(retried, rejects=()), decoded])
        elif seen == size:
            return decoded, {}, size
        mark.rejected -= set(map(entry, known - still))
        mark.rejected |= set(map(entry, rejected))
        new = {key: msgspec.msgpack.encode(mark), bare_key: msgspec.msgpack.encode(bare)}

        last = size - 1
        if batch.unfinished and (last >= start or last in again) and last not in rejected | still:
            row, ending = batch.content(last, size)[:-1], self._mark(place := _after(digests[last]))
            ending.unfinished.add((len(row), _hash(row)))
            new[place] = msgspec.msgpack.encode(ending)
        return decoded, new, start - mended

    def _mark(self, key: str) -> _Mark:
        stored = self._marks.get(key)
        mark = msgspec.msgpack.decode(stored, type=_Mark) if stored else _Mark()
        if mark.version != VERSION:
            raise IntakeError(f"{self._name} was read by a newer version of Playstyle: upgrade to go on")
        return mark

    def _compare_paths(self, batch: FileBatch, bare: _Mark, same_key: bool) -> None:
        earlier = bare.outer_paths
        if earlier is None and bare.read and not same_key:  # Its envelope added nothing then, and does now.
            earlier = []
        if batch.enveloped and earlier not in (None, batch.outer_paths):
            self._earlier_paths = earlier

    def _refuse_other_paths(self, batch: FileBatch) -> None:
        if self._earlier_paths is None:
            return
        then, now = (", ".join(paths or ["none"]) for paths in (self._earlier_paths, batch.outer_paths))
        raise IntakeError(
            f"{self._name} was read before with other ^ paths in intake.mapping (then: {then}; now: {now}), "
            "so its events could count twice. Restore those paths, leave this file out, or read it into a "
            "new data folder"
        )

    def _has_grown(self, batch: FileBatch, row: int, before: bytes) -> bool:
        """Whether an earlier run took the start of this row for all of it."""
        content = batch.content(row, row + 1)
        if not any(_hash(content[:n]) == digest for n, digest in self._mark(_after(before)).unfinished):
            return False
        log.warning(
            "%s: this row was half written when an earlier run read it. Its event stays as it was read then, "
            "and is not counted again. To correct it, read the file into a new data folder.",
            batch.source(row),
        )
        return True


def _after(digest: bytes) -> str:
    """The key for an unfinished row, which cannot depend on the row itself."""
    return f"after-{digest.hex()}"
