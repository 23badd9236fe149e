"""Decodes request bodies without holding up the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from ...consumers.decode.decoder import GZIP, Decoder
from ...consumers.decoded import Decoded

_INLINE_BYTES = 1000  # A few events decode faster than a thread can take turns with the event loop.


class Decoding:
    """Large bodies go to threads. Small ones that come in the same turn of the loop are decoded together."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._threads = ThreadPoolExecutor(2, "decode")
        self._waiting: dict[asyncio.Future[Decoded], bytes] = {}

    def __call__(self, body: bytes) -> asyncio.Future[Decoded]:
        loop = asyncio.get_running_loop()
        if len(body) >= _INLINE_BYTES or body.startswith(GZIP):
            return loop.run_in_executor(self._threads, self._decoder.decode_body, body)
        if not self._waiting:
            loop.call_soon(self._decode_waiting)
        self._waiting[future := loop.create_future()] = body
        return future

    def _decode_waiting(self) -> None:
        waiting = {future: body for future, body in self._waiting.items() if not future.cancelled()}
        self._waiting = {}
        try:
            results = self._decoder.decode_bodies(list(waiting.values()))
        except Exception as error:
            for future in waiting:
                future.set_exception(error)
            return
        for future, decoded in zip(waiting, results, strict=True):
            future.set_result(decoded)
