"""The times and rules of one step, as the kernels take them."""

from typing import NamedTuple


class Timing(NamedTuple):
    clock_ms: int  # Arrival time, which stands still while input lags.
    now_us: int  # Wall time.
    gap_us: int
    lateness_ms: int
    expired_s: int  # What was stored before this Unix time has outlived the retention.
    closing: bool  # Close every open session, as at the end of a file.
    keeps_newest: bool  # A user's newest session, and its event ids, outlast the lateness window.
    doubts_clocks: bool  # A session that seems to be dated ahead closes no other.
