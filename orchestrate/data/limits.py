"""Every limit on input. Each is far above real use, and passing one is an error that names it."""

from itertools import accumulate

from orchestrate.errors import InputError

MAX_RECORD_BYTES = 64 << 20  # Workday takes attachments of 30 MB, which are 40 MB as base64.
MAX_MARKUP_BYTES = 16 << 20  # Of an XML record, less its long texts. Its tree takes many times as much.
MAX_DEPTH = 256  # As libxml2's own limit. It also refuses runaway entities.
MAX_COLUMNS = 100_000
MAX_DIGITS = 4000
MAX_PATTERN_SECONDS = 2  # For one regular expression on one value.
MAX_EXPANSION = 300  # How many times its own size a gzip or Excel file may unpack to,
FREE_EXPANSION_BYTES = 64 << 20  # once it has unpacked to this much.

TOO_DEEP = f"the nesting is deeper than the limit of {MAX_DEPTH} levels."
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(range(256)).translate(None, b"[{]}")


def nests_too_deep(json: bytes) -> bool:
    """Brackets in strings count too."""
    steps = json.translate(_DEPTH_STEPS, _NOT_BRACKETS)
    return max(accumulate(memoryview(steps).cast("b")), default=0) > MAX_DEPTH


def record_too_large(place: object, hint: str = "", limit: int = MAX_RECORD_BYTES) -> InputError:
    cause = f"a record is larger than the limit of {limit >> 20} MB.{hint}"
    return InputError(cause, place, code="limit")


def check_expansion(unpacked: int, packed: int, name: str) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, packed * MAX_EXPANSION):
        cause = f"it unpacks to more than the limit of {MAX_EXPANSION} times its size."
        raise InputError(f"{cause} If you trust it, unpack it first.", name, code="limit")
