"""TLS, SASL and ACLs, against a broker that requires them."""

import logging
import os
import subprocess

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.errors import KafkaConnectionError
from msgspec.structs import replace

from playstyle.consumers.kafka.client import clients
from playstyle.consumers.kafka.client.writer import Records, Writer
from playstyle.consumers.kafka.settings import KafkaSettings, SaslSettings, TlsSettings
from playstyle.consumers.kafka.topics import Topics, ensure_topics
from support.kafka import environment, free_port, records, start_broker

PASSWORD, KEY_PASSWORD = "correct-horse", "battery-staple"


def make_certificates(folder):
    """An authority, certificates for the broker and a client, and two revocation lists."""

    def openssl(command):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)

    request = "req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    openssl(f"{request} -nodes -subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign,cRLSign")
    openssl(f"{request} -nodes -subj /CN=broker -keyout broker.key -out broker.pem {signed}")
    openssl(
        f"{request} -passout pass:{KEY_PASSWORD} -subj /CN=client -keyout client.key -out client.pem {signed}"
    )
    (folder / "keystore.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )
    (folder / "index").touch()
    (folder / "ca.conf").write_text("[ca]\ndefault_ca=it\n[it]\ndatabase=index\ndefault_md=sha256\n")
    authority = "ca -config ca.conf -cert ca.pem -keyfile ca.key"
    openssl(f"{authority} -gencrl -crldays 2 -out empty.crl")
    openssl(f"{authority} -revoke broker.pem")
    openssl(f"{authority} -gencrl -crldays 2 -out revoked.crl")


def documented_acls():
    """Exactly those of docs/kafka.md."""
    grants = [
        ("TOPIC", "game", "LITERAL", ["READ"]),
        ("TOPIC", "playstyle.", "PREFIXED", ["READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS"]),
        ("GROUP", "playstyle.", "PREFIXED", ["READ"]),
        ("TRANSACTIONAL_ID", "playstyle.", "PREFIXED", ["WRITE"]),
    ]
    return [
        ACL("User:studio", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
        for kind, name, pattern, operations in grants
        for resource in [ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[pattern])]
        for operation in operations
    ]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Settings that work, for each way in."""
    folder = tmp_path_factory.mktemp("secured")
    make_certificates(folder)
    ports = {name: free_port() for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    modules = "org.apache.kafka.common.security"
    scram = f"{modules}.scram.ScramLoginModule required;"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "listener.name.ssl.ssl.enabled.protocols": "TLSv1.2",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f'{modules}.plain.PlainLoginModule required user_studio="{PASSWORD}";'
        ),
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
    }
    broker = start_broker(folder / "kafka", ports, properties)
    try:
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            admin.create_topics({"game": {"num_partitions": 2}})
            assert not admin.create_acls(documented_acls())["failed"]
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion("studio", mechanism, PASSWORD)]
                )

        def way(name, listener, **security):
            address = f"127.0.0.1:{ports[listener]}"
            return name, KafkaSettings(
                brokers=address, topic="game", prefix=f"playstyle.{name}", shards=1, **security
            )

        tls = TlsSettings(ca_file=str(folder / "ca.pem"), crl_file=str(folder / "empty.crl"))
        client = {"certificate_file": str(folder / "client.pem"), "key_file": str(folder / "client.key")}
        yield dict(
            [
                way("mutual", "SSL", tls=replace(tls, **client, key_password=KEY_PASSWORD)),
                way("plain", "SASL_PLAINTEXT", sasl=SaslSettings("PLAIN", "studio", PASSWORD)),
                way("scram256", "SASL_SSL", tls=tls, sasl=SaslSettings("SCRAM-SHA-256", "studio", PASSWORD)),
                way("scram512", "SASL_SSL", tls=tls, sasl=SaslSettings("SCRAM-SHA-512", "studio", PASSWORD)),
            ]
        )
    finally:
        broker.kill()


@pytest.mark.parametrize("way", ["mutual", "plain", "scram256"])
def test_records_go_in_and_out_and_no_secret_is_logged(secured, way, caplog):
    caplog.set_level(logging.DEBUG)
    settings, pair = secured[way], (b"key", os.urandom(800_000))
    ensure_topics(settings)
    topic = Topics(settings).rejects
    with Writer(settings, settings.prefix) as writer:
        writer.write([Records.of(topic, [pair] * 5)])
    assert records(settings, topic) == [pair] * 5
    assert PASSWORD not in caplog.text and KEY_PASSWORD not in caplog.text


def test_the_service_runs_over_tls_and_sasl(secured, start_service):
    service = start_service(env=environment(secured["scram512"]))
    service.post([{"user_id": "ada", "timestamp": 1_700_000_000, "event": "jump"}])
    service.wait_for(lambda: service.user("ada")["actions"] == 1)
    assert PASSWORD not in service.log + service.http.get("/metrics").text


@pytest.mark.parametrize(
    ("way", "section", "change", "cause"),
    [
        ("scram256", "sasl", {"password": "wrong"}, "Authentication"),
        (
            "scram256",
            "tls",
            {"ca_file": None, "crl_file": None, "enabled": True},
            "certificate verify failed",
        ),
        ("scram256", "tls", {"crl_file": "revoked.crl"}, "revoked"),
        ("mutual", "tls", {"certificate_file": None}, "(?i)handshake"),
        ("mutual", "tls", {"ciphers": "ECDHE-RSA-AES128-GCM-SHA256"}, "(?i)handshake"),
    ],
)
def test_a_refusal_names_its_cause(secured, way, section, change, cause):
    settings = secured[way]
    if change.get("crl_file"):
        change = {"crl_file": settings.tls.crl_file.replace("empty.crl", change["crl_file"])}
    broken = replace(settings, timeout_seconds=2, **{section: replace(getattr(settings, section), **change)})
    with pytest.raises(KafkaConnectionError, match=cause):
        clients.admin(broken)


def test_a_topic_that_may_not_be_made_is_named(secured):
    with pytest.raises(clients.SetupError, match=r"refuses to create other\.layout"):
        ensure_topics(replace(secured["plain"], prefix="other"))


def test_unusable_settings_are_refused_before_connecting(tmp_path):
    with pytest.raises(clients.SetupError, match="No such file"):
        clients.admin(KafkaSettings(brokers="127.0.0.1:1", tls=TlsSettings(ca_file=str(tmp_path / "none"))))
    with pytest.raises(ValueError, match="all of mechanism"):
        SaslSettings(username="studio")
