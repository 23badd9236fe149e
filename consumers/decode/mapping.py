"""A format's preset and the user's own keys, joined and parsed into the paths that the decoder reads."""

import pathlib
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from .errors import IntakeError
from .paths import Path
from .settings import IntakeSettings, Mapping, Paths, Rule

# An event's name: literal text and fields, joined.
Template = tuple[str | Path, ...]

_PRESETS = pathlib.Path(__file__).with_name("presets")
# A preset has none of these unless it says so: a vendor may mean something else by our names.
_OPTIONAL = (
    *("envelope", "device_id", "session_id", "event_id", "sequence"),
    *("item", "offered", "category", "prices", "features"),
)


def resolve(settings: IntakeSettings) -> Mapping:
    preset = {}
    if settings.format != "native":
        file = _PRESETS / f"{settings.format}.toml"
        if not file.is_file():
            raise IntakeError(f"There is no format {settings.format!r}")
        preset = dict.fromkeys(_OPTIONAL, "") | {"declines": False} | tomllib.loads(file.read_text("utf-8"))
    return msgspec.convert(preset | settings.mapping, Mapping, strict=False)


def several(texts: Paths) -> tuple[str, ...]:
    """An empty text stands for no path at all."""
    return tuple(filter(None, (texts,) if isinstance(texts, str) else texts))


class Fields:
    """Each field's paths, in the order in which they are tried."""

    def __init__(self, mapping: Mapping) -> None:
        self._wrapper = Path.parse(mapping.wrapper).steps if mapping.wrapper else ()
        self.envelope = [Path.parse(text) for text in several(mapping.envelope)]
        user, device = self.paths(mapping.user_id), self.paths(mapping.device_id)
        self.user_id = user + device if mapping.identity == "user" else device + user
        self.session_id = self.paths(mapping.session_id)
        self.event_id = self.paths(mapping.event_id)
        self.sequence = self.paths(mapping.sequence)
        self.timestamp = self.paths(mapping.timestamp)
        self.event = [template for text in several(mapping.event) for template in self._templates(text)]
        self.item = self.paths(mapping.item)
        self.offered = self.paths(mapping.offered)
        self.category = self.paths(mapping.category)
        self.prices = self.paths(mapping.prices)
        features = mapping.features
        self.features = self.paths(features) if isinstance(features, str) else []
        self.named_features = (
            {} if isinstance(features, str) else {name: self.paths(text) for name, text in features.items()}
        )
        rules: tuple[Rule, ...] = (
            *(mapping.include + mapping.exclude + mapping.bookkeeping),
            *(mapping.session_start + mapping.session_end + mapping.offer + mapping.purchase),
        )
        self.tested = {text: self.paths(text) for rule in rules if isinstance(rule, dict) for text in rule}
        self.event_parts = [part for template in self.event for part in template if isinstance(part, Path)]
        self.required = {"user_id": self.user_id, "timestamp": self.timestamp, "event": self.event_parts}
        for name, paths in self.required.items():
            if not paths:
                raise IntakeError(f"The mapping needs a path for {name}")

    def paths(self, texts: Paths) -> list[Path]:
        return [path for text in several(texts) for path in self._wrapped(Path.parse(text))]

    def _wrapped(self, path: Path) -> list[Path]:
        if not self._wrapper or path.outer:
            return [path]
        return [replace(path, steps=self._wrapper + path.steps), path]

    def _templates(self, text: str) -> Iterator[Template]:
        pieces = re.split(r"\{([^{}]*)\}", text)
        if len(pieces) == 1 or " ~ " in pieces[0]:
            pieces = ["", text, ""]
        parts = [self._wrapped(Path.parse(p)) if i % 2 else [p] for i, p in enumerate(pieces) if p or i % 2]
        yield tuple(part[0] for part in parts)
        if self._wrapper:
            yield tuple(part[-1] for part in parts)

    @property
    def common(self) -> list[Path]:
        """What is read of every event."""
        tested = [path for paths in self.tested.values() for path in paths]
        ids = self.user_id + self.session_id + self.event_id
        return ids + self.sequence + self.timestamp + self.event_parts + tested

    @property
    def shop(self) -> list[Path]:
        """What is read of offers and purchases alone."""
        named = [path for paths in self.named_features.values() for path in paths]
        return self.item + self.offered + self.category + self.prices + self.features + named


def listed(paths: list[Path]) -> str:
    """Paths as a message names them."""
    return " or ".join(dict.fromkeys(path.text for path in paths))
