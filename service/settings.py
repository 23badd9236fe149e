"""All settings, from a TOML file, then `PLAYSTYLE_*` variables, then command-line options."""

import difflib
import logging
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from ..batch.job import Job
from ..batch.settings import RefitSettings
from ..consumers.decode.settings import IntakeSettings
from ..consumers.kafka.settings import KafkaSettings
from ..consumers.roles import Role
from ..models.choice.settings import ChoiceSettings
from ..models.strategies.settings import StrategySettings
from ..online.engine.settings import SessionSettings
from ..storage.archive.settings import ArchiveSettings
from .http.settings import HttpSettings

PREFIX = "PLAYSTYLE_"
CONFIG_VARIABLE = "PLAYSTYLE_CONFIG"

log = logging.getLogger(__name__)


class SettingsError(Exception):
    """The settings cannot be used. The message names the setting."""


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    data: str = "playstyle-data"
    role: Role = "all"
    http: HttpSettings = HttpSettings()
    intake: IntakeSettings = IntakeSettings()
    sessions: SessionSettings = SessionSettings()
    kafka: KafkaSettings = KafkaSettings()
    archive: ArchiveSettings = ArchiveSettings()
    refit: RefitSettings = RefitSettings()
    strategies: StrategySettings = StrategySettings()
    choices: ChoiceSettings = ChoiceSettings()

    def __post_init__(self) -> None:
        if not self.sessions.retention_days:
            sessions = msgspec.structs.replace(self.sessions, retention_days=self.archive.retention_days)
            msgspec.structs.force_setattr(self, "sessions", sessions)

    @property
    def folder(self) -> Path:
        return Path(self.data).expanduser()

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def role_file(self) -> Path:
        """Names the role that last ran on a cluster's data folder, and so what the folder holds."""
        return self.folder / "role"

    @property
    def refit_job(self) -> Job:
        return Job(self.folder, self.archive, self.refit, self.strategies, self.choices)


def load(config: Path | None, environment: Mapping[str, str], options: Mapping[str, object]) -> Settings:
    """Combine the three sources. `options` has dotted keys; those set to None were not given."""
    path = config or environment.get(CONFIG_VARIABLE)
    values = _read_file(Path(path)) if path else {}
    for key, value in [*_read_variables(environment), *options.items()]:
        if value is not None:
            _put(values, key, value)
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"Bad setting: {str(error).replace('`$.', '`')}") from None


def keys(section: inspect.Type | None = None, prefix: str = "") -> Iterator[tuple[str, inspect.Type]]:
    """Each setting's dotted key and type."""
    section = section or inspect.type_info(Settings)
    assert isinstance(section, inspect.StructType)
    for field in section.fields:
        if isinstance(field.type, inspect.StructType):
            yield from keys(field.type, f"{prefix}{field.encode_name}.")
        else:
            yield prefix + field.encode_name, field.type


def variable(key: str) -> str:
    return PREFIX + key.replace(".", "_").upper()


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None


def _read_variables(environment: Mapping[str, str]) -> Iterator[tuple[str, object]]:
    known = {variable(key): (key, kind) for key, kind in keys()}
    for name, text in environment.items():
        if not name.startswith(PREFIX) or name == CONFIG_VARIABLE or not text:
            continue
        # Kubernetes sets NAME_PORT=tcp://... and the like for every Service, such as playstyle-http.
        if name.endswith("_PORT") and "://" in text:
            continue
        if name in known:
            key, kind = known[name]
            yield key, _parse_variable(name, text, kind)
        elif meant := _resembled(name, list(known)):
            log.warning("%s is not a setting. Did you mean %s?", name, meant)


def _resembled(name: str, known: list[str]) -> str | None:
    """The variable of which this is a misspelling, or a part. One that is like none is not meant for us."""
    word, words = name.removeprefix(PREFIX), [one.removeprefix(PREFIX) for one in known]
    partial = [one for one in words if one.endswith(f"_{word}") or one.startswith(f"{word}_")]
    found = partial or difflib.get_close_matches(word, words, n=1, cutoff=0.8)
    return PREFIX + found[0] if found else None


def _parse_variable(name: str, text: str, kind: inspect.Type) -> object:
    """Lists and tables are JSON. Single values stay text, which `convert` makes numbers or flags."""
    kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    compound = (inspect.CollectionType, inspect.TupleType, inspect.DictType, inspect.StructType)
    if not any(isinstance(one, compound) for one in kinds):
        return text
    if not text.lstrip().startswith(("[", "{")) and any(isinstance(one, inspect.StrType) for one in kinds):
        return text
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise SettingsError(f'{name} must be JSON, such as ["a", "b"] for a list.') from None


def _put(values: dict[str, Any], key: str, value: object) -> None:
    *sections, name = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise SettingsError(f"Bad setting: `{section}` must be a section, written [{section}].")
    values[name] = value
