import pytest
from clock import FakeClock

import orchestrate.connectors.workday  # noqa: F401 (it plugs itself in)
from orchestrate.connectors import Client, Connection, Verdict


@pytest.fixture
def clock():
    """Starts at 12:00:00 GMT on 1 March 2027."""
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
