"""What one go at a run notes for itself. Memos are shared by its threads and workers, and never stored."""

from enum import StrEnum, auto


class Memo(StrEnum):
    """Each is about one subject: the address of a step, unless it says otherwise."""

    ANSWER = auto()  # To a read: one that holds a secret, or its failure in a rehearsal.
    CHECKED = auto()  # The request with this hash passed its checks in a rehearsal.
    GAVE_UP = auto()  # This write's import was polled in vain.
    LOOKED_UP = auto()  # The lookup was asked about this write.
    READ_THE_CLOCK = auto()  # Of the run: a step read the time or a random number.
    REHEARSED = auto()  # A rehearsal built and checked every request of this loop.
    SET_ASIDE = auto()  # The records that a rehearsal wants taken out of this loop.
    WARNED_OF_ONE_VALUE = auto()  # About this read of a batch.
