"""Takes erased users' example sessions out of the stored summary, without waiting for a refit."""

import msgspec
from msgspec.structs import replace

from ...storage.archive.archive import Archive
from ...storage.models import ModelStore
from .records import decode


def drop_erased(archive: Archive, models: ModelStore) -> None:
    """Costs one decode and one indexed query when there is nothing to drop."""
    if (stored := models.insights()) is None:
        return
    insights = decode(stored)
    owners = [key for keys in insights.example_owners.values() for key in keys]
    query = "SELECT key FROM archive_erasures WHERE key IN (SELECT value FROM json_each(?))"
    erased = {key for (key,) in archive.database.connection.execute(query, (str(owners),))}
    if not erased:
        return
    for id_, keys in insights.example_owners.items():
        profiles = insights.families if id_ in insights.families else insights.strategies
        profile = profiles[id_]
        kept = [example for example, key in zip(profile.examples, keys, strict=True) if key not in erased]
        profiles[id_] = replace(profile, examples=tuple(kept))
        keys[:] = [key for key in keys if key not in erased]
    if models.insights() == stored:  # If a refit has just replaced it, the next call sees to that one.
        models.put_insights(msgspec.json.encode(insights))
