"""What a refit needs to know, in a form that can be handed to another process."""

from pathlib import Path

import msgspec

from ..models.choice.settings import ChoiceSettings
from ..models.strategies.settings import StrategySettings
from ..storage.archive.settings import ArchiveSettings
from .settings import RefitSettings


class RefitError(Exception):
    """A refit cannot be done. The message is for users."""


class NothingToFitError(RefitError):
    def __init__(self) -> None:
        super().__init__("There is nothing to fit: the archive holds no finished session and no purchase.")


class Job(msgspec.Struct, frozen=True):
    folder: Path
    archive: ArchiveSettings = ArchiveSettings()
    refit: RefitSettings = RefitSettings()
    strategies: StrategySettings = StrategySettings()
    choices: ChoiceSettings = ChoiceSettings()

    def encode(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=str)

    @staticmethod
    def decode(data: bytes) -> "Job":
        return msgspec.json.decode(data, type=Job, dec_hook=lambda kind, text: kind(text))
