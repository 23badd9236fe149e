"""The hash by which the archive sorts, samples and erases users."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

KEY_SPACE = 1 << 63


def user_key(user_id: str) -> int:
    """A stable hash in [0, KEY_SPACE). It is part of the stored formats."""
    return int.from_bytes(hashlib.blake2b(user_id.encode(), digest_size=8).digest()) >> 1


def user_keys(user_ids: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """`user_key` of each id, hashing each distinct one once. A null gives -1."""
    distinct = pc.unique(user_ids)
    keys = [-1 if user_id is None else user_key(user_id) for user_id in distinct.to_pylist()]
    return np.array(keys, np.int64)[pc.index_in(user_ids, distinct).to_numpy()]
