"""Locks with an S3 object, which its holder keeps rewriting with conditional puts.

A holder that was taken for dead finds at its next write that the version has changed, and stops.
"""

import contextlib
import json
import os
import secrets
import socket
import sys
import threading
import time
from pathlib import Path

from orchestrator.model.errors import SweepError
from orchestrator.store.backends.base import Locked
from orchestrator.store.backends.bucket import Bucket, Version

RENEW_EVERY_S = 2.0
EXPIRES_AFTER_S = 20.0
_RELEASED = b""


def pid_space() -> str:
    """Names this host and pid namespace, since containers can share a host's name."""
    if sys.platform != "linux":
        return socket.gethostname()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').stat().st_ino}"


def is_held(version: Version | None) -> bool:
    if version is None or version.content == _RELEASED or version.age_s > EXPIRES_AFTER_S:
        return False
    holder = json.loads(version.content)
    return holder["host"] != pid_space() or _is_alive(holder["pid"])


class S3Lock:
    def __init__(self, bucket: Bucket, key: str) -> None:
        """Takes the lock, or raises Locked."""
        self._bucket = bucket
        self._key = key
        self._token = secrets.token_hex(8)
        self._guard = threading.Lock()
        self._released = threading.Event()
        self._etag = self._put_over(self._abandoned_version())
        if self._etag is None:
            raise Locked
        threading.Thread(target=self._keep, daemon=True).start()

    def confirm(self) -> None:
        """Raises if another process has taken over."""
        with self._guard:
            self._etag = self._etag and (self._put_over(self._etag) or self._regain())
        if self._etag is None:
            raise SweepError(
                f"Another process has taken over s3://{self._bucket.name}/{self._key}, as this "
                f"one was silent for {EXPIRES_AFTER_S:g} s. This one has stopped writing."
            )

    def release(self) -> None:
        self._released.set()
        with self._guard, contextlib.suppress(SweepError):  # Then it expires.
            if self._etag:
                self._bucket.put_if(self._key, _RELEASED, self._etag)
            self._etag = None

    def _abandoned_version(self) -> str | None:
        """Watches a held lock until its holder shows that it lives, or it expires."""
        first = latest = self._bucket.get(self._key)
        while is_held(latest):
            if first and latest and first.etag != latest.etag:
                raise Locked
            time.sleep(RENEW_EVERY_S / 4)
            latest = self._bucket.get(self._key)
        return latest.etag if latest else None

    def _regain(self) -> str | None:
        """Takes the lock back if an interrupted put of ours was stored after all."""
        latest = self._bucket.get(self._key)
        is_ours = latest and self._token.encode() in latest.content
        return self._put_over(latest.etag) if latest and is_ours else None

    def _put_over(self, etag: str | None) -> str | None:
        nonce = f"{self._token}-{secrets.token_hex(8)}"  # so that each version has its own ETag
        holder = {"host": pid_space(), "pid": os.getpid(), "nonce": nonce}
        return self._bucket.put_if(self._key, json.dumps(holder).encode(), etag)

    def _keep(self) -> None:
        while self._etag and not self._released.wait(RENEW_EVERY_S):
            with contextlib.suppress(SweepError):  # The writer's next write reports it.
                self.confirm()


def _is_alive(pid: int) -> bool:
    try:
        with contextlib.suppress(PermissionError):
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
