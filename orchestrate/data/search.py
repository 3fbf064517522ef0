"""Searching long runs of bytes. StringZilla takes a third to a tenth of the time that `bytes` does."""

from collections.abc import Callable

import stringzilla

count_in: Callable[[bytes, bytes], int] = stringzilla.count
holds: Callable[[bytes, bytes], bool] = stringzilla.contains


def holds_any_of(content: bytes, single_bytes: bytes) -> bool:
    return bool(stringzilla.find_first_of(content, single_bytes) >= 0)
