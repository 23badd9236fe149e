"""kafka-python's clients, with TLS, SASL, and settings that lose no data."""

import logging
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConnectionError, KafkaError

from ..settings import KafkaSettings, TlsSettings
from . import private

Client = TypeVar("Client")

METADATA_MS = 30_000  # New partitions are noticed within this time.
MAX_RECORD_BYTES = 8 << 20  # Our topics are made to take this much.

# At lower levels the client logs passwords and users' records, and a line for every retry.
# Failures reach our own log through the exceptions that they cause.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class SetupError(Exception):
    """The settings or the cluster's topics need an operator; trying again does not help."""


def admin(settings: KafkaSettings) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, settings, {})


def consumer(settings: KafkaSettings, **overrides: Any) -> KafkaConsumer:
    """Reads committed records only, commits nothing by itself, and raises at a gap."""
    options = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "metadata_max_age_ms": METADATA_MS,
        "session_timeout_ms": int(settings.session_timeout_seconds * 1000),
        "heartbeat_interval_ms": int(min(1000, settings.session_timeout_seconds * 200)),
    }
    client = _connect(KafkaConsumer, settings, options | overrides)
    private.finish_joins(client)
    return client


def producer(settings: KafkaSettings, transactional_id: str | None = None) -> KafkaProducer:
    timeout_ms = int(settings.timeout_seconds * 1000)
    options = {
        "transactional_id": transactional_id,
        "enable_idempotence": True,
        "transaction_timeout_ms": timeout_ms,
        "delivery_timeout_ms": timeout_ms,
        "max_block_ms": timeout_ms,
        "max_request_size": MAX_RECORD_BYTES,
        "retry_backoff_ms": 25,  # Paid whenever a transaction follows another closely.
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }
    return _connect(KafkaProducer, settings, options)


def _connect(kind: Callable[..., Client], settings: KafkaSettings, options: dict[str, Any]) -> Client:
    if not settings.brokers:
        raise SetupError("No Kafka broker is set. Give --kafka HOST:PORT.")
    failures: deque[BaseException] = deque(maxlen=3)
    networks: list[private.Network] = []

    def network(**configs: Any) -> private.Network:
        networks.append(private.Network(failures.append, **configs))
        return networks[-1]

    timeout_ms = int(settings.timeout_seconds * 1000)
    common = {
        "bootstrap_servers": [address.strip() for address in settings.brokers.split(",")],
        "client_id": settings.prefix,
        "request_timeout_ms": timeout_ms,
        "bootstrap_timeout_ms": min(timeout_ms, 10_000),
        "reconnect_backoff_max_ms": 1000,
        "kafka_client": network,
    }
    try:
        return kind(**common | _security(settings) | options)
    except KafkaError as error:
        for each in networks:
            each.close()  # The client leaves its thread running when it fails to start.
        # The last attempt is cut short by the deadline, so an earlier one tells more.
        cause = failures[0] if failures else error
        raise KafkaConnectionError(f"cannot connect to {settings.brokers}: {cause}") from error


def _security(settings: KafkaSettings) -> dict[str, Any]:
    tls, sasl = any(msgspec.structs.astuple(settings.tls)), settings.sasl
    protocol = "SSL" if tls else "PLAINTEXT"
    return {
        "security_protocol": f"SASL_{protocol}" if sasl.mechanism else protocol,
        "ssl_context": _tls_context(settings.tls) if tls else None,
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username,
        "sasl_plain_password": sasl.password,
    }


def _tls_context(tls: TlsSettings) -> ssl.SSLContext:
    """Made here because the client's own ignores ciphers and fails on a revocation list."""
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.certificate_file:
            context.load_cert_chain(tls.certificate_file, tls.key_file, tls.key_password or "")
        if tls.crl_file:
            context.load_verify_locations(tls.crl_file)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if tls.ciphers:
            context.set_ciphers(tls.ciphers)
    except OSError as error:
        raise SetupError(f"The files or ciphers of [kafka.tls] cannot be used: {error}") from error
    return context
