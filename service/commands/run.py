"""`playstyle run`: the service."""

from typing import Annotated

import typer

from ...consumers.roles import Role
from .common import (
    ConfigOption,
    DataOption,
    FormatOption,
    HostOption,
    KafkaOption,
    PortOption,
    TopicOption,
    load_settings,
)


def run(
    data: DataOption = None,
    host: HostOption = None,
    port: PortOption = None,
    kafka: KafkaOption = None,
    topic: TopicOption = None,
    role: Annotated[
        Role | None, typer.Option(help="This process's part of a cluster.  [default: all]")
    ] = None,
    format: FormatOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the service: events in, live strategies and predictions out.

    Without --kafka it is embedded, and takes events over HTTP. SIGTERM or Ctrl-C commits and stops it.
    """
    options = {"http.host": host, "http.port": port, "kafka.brokers": kafka, "kafka.topic": topic}
    settings = load_settings(config, data, format, options | {"role": role})
    if topic and not settings.kafka.brokers:
        raise typer.BadParameter("--topic needs --kafka HOST:PORT.")
    from ..http.server import serve

    serve(settings)
