"""A trial's output, cut to a size that fits in its row."""

_HEAD_BYTES = 2 * 1024
_TAIL_BYTES = 8 * 1024


class BoundedLog:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - _HEAD_BYTES - _TAIL_BYTES) > 0:
            del self._kept[_HEAD_BYTES : _HEAD_BYTES + excess]
            self._dropped += excess

    def text(self) -> str:
        cut = f"\n[... {self._dropped:,} bytes cut ...]\n".encode() if self._dropped else b""
        return (self._kept[:_HEAD_BYTES] + cut + self._kept[_HEAD_BYTES:]).decode(errors="replace")
