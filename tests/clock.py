from datetime import UTC, datetime

from orchestrate.connectors import Clock
from orchestrate.testing import isolation

START = datetime(2027, 3, 1, 12, tzinfo=UTC).timestamp()


class FakeClock(isolation.FakeClock):
    """It sleeps in the real clock's short steps, so that threads that wait side by side do not add up."""

    longest_sleep = Clock.longest_sleep

    def __init__(self):
        super().__init__(START)

    @property
    def elapsed(self):
        return self.time() - START
