"""`playstyle forget`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from .common import (
    CommandError,
    ConfigOption,
    DataOption,
    KafkaOption,
    TopicOption,
    console,
    load_settings,
    open_existing,
    printable,
)

if TYPE_CHECKING:
    from ..settings import Settings


def forget(
    user: Annotated[str, typer.Argument(help="The user's id.")],
    data: DataOption = None,
    kafka: KafkaOption = None,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Erase a user: their state, sessions, purchases and rejects.

    It works beside a running service, and cannot be undone. With --kafka it erases them from the cluster.
    """
    settings = load_settings(config, data, options={"kafka.brokers": kafka, "kafka.topic": topic})
    if not user or user.encode(errors="replace").decode() != user:
        raise typer.BadParameter("A user's id is text in UTF-8, and not empty.")
    outcome = _from_cluster(settings, user) if settings.kafka.brokers else _from_folder(settings, user)
    console().print(printable(outcome), soft_wrap=True)


def _from_folder(settings: Settings, user: str) -> str:
    from ...consumers.embedded import erasure
    from ...storage.archive.archive import Archive
    from ...storage.models import ModelStore
    from ..erasure import purge

    database = open_existing(settings)
    archive, models = Archive(database, settings.archive), ModelStore(database)
    found = erasure.forget(archive, models, settings.sessions, user)
    purge(archive, models, settings)
    if found == erasure.Found.STORED:
        return f"Erased {user} from {settings.folder}."
    if found == erasure.Found.NOT_YET:
        return f"Erased {user} from {settings.folder}. Any unfinished ingest will leave them out."
    return f"{settings.folder} held no user {user}. Any rejects that name them are erased."


def _from_cluster(settings: Settings, user: str) -> str:
    from kafka.errors import KafkaError

    from ...consumers.kafka import submitter, topics

    try:
        shards = topics.ensure_topics(settings.kafka).shards
    except KafkaError as error:
        raise CommandError(f"Kafka cannot be reached at {settings.kafka.brokers}: {error}") from None
    if submitter.forget(settings.kafka, shards, user):
        return f"Erased {user} from the cluster {settings.kafka.prefix}."
    return f"The erasure of {user} is recorded. A worker will carry it out when one has their shard."
