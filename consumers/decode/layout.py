"""Which parts of a JSON record are parsed, so that a fault in an optional part costs no more than that."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from .mapping import Wanted
from .paths import EVERY, Path, Shape, Step, parse_each

Steps = tuple[Step, ...]


class Layout:
    def __init__(self, wanted: Wanted, envelopes: Sequence[Path] = (), missing: Any = None) -> None:
        lists = [(*path.steps, EVERY) for path in envelopes]
        objects = [path.steps for path in wanted.objects]
        routes = [*(path.steps for path in wanted.core + wanted.optional), *lists]
        # An object that other paths lead into cannot stay unparsed: it takes a parse of its own.
        self.apart = {
            steps: _shape([], [steps], missing)
            for steps in objects
            if any(_overlap(steps, other) for other in [*routes, *(o for o in objects if o != steps)])
        }
        whole = [steps for steps in objects if steps not in self.apart]
        self.shape = _shape(wanted.core + wanted.optional, lists + whole, missing)
        self._parse, self._parse_core = (
            msgspec.json.Decoder(shape.struct | list[msgspec.Raw]).decode
            for shape in (self.shape, _shape(wanted.core, lists, missing))
        )

    def parse(self, texts: Sequence[Any]) -> tuple[list[Any], list[tuple[int, Exception]], list[Any]]:
        """As `parse_each`, and then the records that parsed only without their optional parts."""
        records, failures = parse_each(self._parse, texts)
        if not failures:
            return records, failures, []
        rows = [row for row, _ in failures]
        cores, failures = parse_each(self._parse_core, [texts[row] for row in rows])
        stripped = []
        for row, core in zip(rows, cores, strict=True):
            if core is not None:
                records[row] = self._parse(msgspec.json.encode(core))
                stripped.append(records[row])
        return records, [(rows[place], error) for place, error in failures], stripped


def _shape(paths: Iterable[Path], unparsed: Iterable[Steps], missing: Any) -> Shape:
    shape = Shape(missing)
    for path in paths:
        shape.add(path.steps)
    for steps in unparsed:
        shape.add(steps).unparsed = True
    return shape


def _overlap(one: Steps, other: Steps) -> bool:
    """Whether one leads into the other. All the elements of a list have one shape."""
    return all(
        a == b or not (isinstance(a, str) or isinstance(b, str)) for a, b in zip(one, other, strict=False)
    )
