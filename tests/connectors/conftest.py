import pytest

from orchestrate.connectors import Client, Connection, Verdict


class FakeClock:
    """Starts at 12:00:00 GMT on 1 March 2027."""

    def __init__(self):
        self.now = 1803902400.0

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def fetch_from():
    """Makes what the engine passes as `fetch`, without its retries."""

    def make(url, **options):
        client = Client(Connection(url=url, **options))

        def fetch(request):
            attempt = client.attempt(request)
            assert attempt.verdict in (Verdict.DELIVERED, Verdict.REJECTED), attempt.message
            return attempt.reply

        return fetch

    return make
