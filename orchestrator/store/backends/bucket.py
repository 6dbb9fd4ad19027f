"""Makes the S3 requests that `pyarrow.fs` cannot: conditional puts, and atomic uploads."""

import contextlib
import errno
from collections.abc import Iterator
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import BinaryIO

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from orchestrator.model.errors import SweepError, UsageError

CONNECT_TIMEOUT_S = 10
ATTEMPTS = 4
_CONDITION_FAILED = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


@dataclass(frozen=True)
class Version:
    content: bytes
    etag: str
    age_s: float  # by the server's clock, so that the clocks of hosts need not agree


class Bucket:
    def __init__(self, name: str) -> None:
        self.name = name
        config = Config(
            connect_timeout=CONNECT_TIMEOUT_S,
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
            # Many S3-compatible servers do not know the checksums that boto3 adds by default.
            request_checksum_calculation="when_required",
        )
        with self._explained(""):
            self._client = boto3.Session().client("s3", config=config)
            self.endpoint: str = self._client.meta.endpoint_url
            try:
                answer = self._client.head_bucket(Bucket=name)
            except ClientError as error:
                if _code(error) in ("404", "NoSuchBucket"):
                    raise UsageError(f"There is no bucket `{name}` at {self.endpoint}.") from None
                raise
        headers = answer["ResponseMetadata"]["HTTPHeaders"]
        self.region: str = headers.get("x-amz-bucket-region") or self._client.meta.region_name

    def get(self, key: str) -> Version | None:
        with contextlib.suppress(FileNotFoundError), self._explained(key):
            answer = self._client.get_object(Bucket=self.name, Key=key)
            now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
            age_s = (now - answer["LastModified"]).total_seconds()
            return Version(answer["Body"].read(), answer["ETag"], age_s)
        return None

    def put_if(self, key: str, content: bytes, etag: str | None) -> str | None:
        """Puts only over that version, or with None only where there is no object.

        Returns the new version, or None if another writer came first.
        """
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._explained(key):
            try:
                answer = self._client.put_object(
                    Bucket=self.name, Key=key, Body=content, **condition
                )
                return str(answer["ETag"])
            except ClientError as error:
                if _code(error) not in _CONDITION_FAILED:
                    raise
        # If the answer to a put is lost, its retry fails against what the first one wrote.
        found = self.get(key)
        return found.etag if found and found.content == content else None

    def upload(self, key: str, file: BinaryIO) -> None:
        with self._explained(key):
            self._client.upload_fileobj(file, self.name, key)

    def delete(self, key: str) -> None:
        with self._explained(key):
            self._client.delete_object(Bucket=self.name, Key=key)

    @contextlib.contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        uri = f"s3://{self.name}/{key}"
        try:
            yield
        except (BotoCoreError, Boto3Error, ClientError) as error:
            if isinstance(error, ClientError) and _code(error) == "NoSuchKey":
                raise FileNotFoundError(errno.ENOENT, "No such object", uri) from None
            raise SweepError(f"Cannot use {uri}: {error}") from None


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
