import threading
from datetime import UTC, datetime


class FakeClock:
    """Time passes only when someone sleeps."""

    longest_sleep = 0.2

    def __init__(self, start=datetime(2027, 3, 1, 12, tzinfo=UTC)):
        self.start = self.now = start.timestamp()
        self._lock = threading.Lock()

    @property
    def elapsed(self):
        return self.now - self.start

    def time(self):
        return self.now

    def sleep(self, seconds):
        with self._lock:
            self.now += max(seconds, 1e-6)
