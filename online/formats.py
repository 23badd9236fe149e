"""The refusal of stored data that a later release wrote."""


class FormatError(Exception):
    """Stored data is of a format that this release cannot read."""


def check_format(what: str, found: int, known: int) -> None:
    if found > known:
        raise FormatError(f"{what} has format {found}; this release reads up to {known}. Upgrade Playstyle.")
