"""An S3-compatible server on loopback."""

import uuid

import pytest


@pytest.fixture
def bucket_settings(monkeypatch):
    """ArchiveSettings for a new bucket. The endpoint and keys are explicit, so nothing else is asked."""
    import httpx
    from moto.server import ThreadedMotoServer

    from playstyle.storage.archive.settings import ArchiveSettings

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint, bucket = f"http://127.0.0.1:{server.get_host_and_port()[1]}", uuid.uuid4().hex
    httpx.put(f"{endpoint}/{bucket}", trust_env=False).raise_for_status()
    yield ArchiveSettings(
        url=f"s3://{bucket}/studio",
        endpoint=endpoint,
        access_key="test",
        secret_key="test",
        part_megabytes=0.3,
    )
    server.stop()
