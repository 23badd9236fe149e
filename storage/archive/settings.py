"""Where the archive lives and how long it keeps its rows."""

from typing import Annotated

import msgspec

Days = Annotated[float, msgspec.Meta(ge=0)]


class ArchiveSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str = ""  # A folder, s3://bucket/prefix or gs://bucket/prefix. Empty: `archive` in the data folder.
    endpoint: str = ""  # Of an S3-compatible store, such as https://minio.example:9000.
    region: str = ""
    access_key: str = ""  # Empty: the AWS SDK's usual sources.
    secret_key: str = ""
    retention_days: Days = 0  # Of sessions and purchases, since their arrival. 0 keeps them for ever.
    reject_retention_days: Days = 30
    # Uncompressed. Readers hold one part at a time, and a full outbox is a quarter of one.
    part_megabytes: Annotated[float, msgspec.Meta(gt=0, le=1024)] = 64
