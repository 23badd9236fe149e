"""What the decoder needs of a wire format."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from .columns import Indices
from .errors import Refused
from .mapping import Fields
from .rows import Rows
from .settings import Limits


class Parsed(NamedTuple):
    rows: Rows  # An event each, in arrival order.
    origins: Indices  # The value that each row came in.
    refused: Sequence[Refused] = ()


class Codec(Protocol):
    def parse(self, values: list[bytes], /) -> Parsed:
        """The events in Kafka values or HTTP bodies. A bad value is refused alone, and never raises."""
        ...


MakeCodec = Callable[[Fields, Limits], Codec]
