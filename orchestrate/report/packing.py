"""Data for the page's script. It is packed in parcels, so that a browser unpacks only what is opened."""

from __future__ import annotations

import base64
import gzip

import msgspec

_PARCEL_BYTES = 500_000


def packed(json: bytes) -> str:
    """Base64 has no character that could end the element it stands in."""
    return base64.b64encode(gzip.compress(json, compresslevel=5, mtime=0)).decode()


class Parcels:
    def __init__(self) -> None:
        self._sealed: list[str] = []
        self._open: list[bytes] = []
        self._bytes = 0

    def add(self, value: object) -> tuple[int, int]:
        """Gives the parcel's number, and the value's place in it."""
        if self._bytes > _PARCEL_BYTES:
            self._seal()
        self._open.append(msgspec.json.encode(value))
        self._bytes += len(self._open[-1])
        return len(self._sealed), len(self._open) - 1

    def sealed(self) -> list[str]:
        if self._open:
            self._seal()
        return self._sealed

    def _seal(self) -> None:
        self._sealed.append(packed(b"[%s]" % b",".join(self._open)))
        self._open, self._bytes = [], 0
