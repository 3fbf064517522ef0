import cloudpickle
import pytest
from cluster.daemons import Daemons

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="session")
def daemons():
    """Only the workers know the password."""
    with Daemons(environment={"LOAD_PASSWORD": PASSWORD, "LOAD_ELSEWHERE": "http://127.0.0.1:9"}) as started:
        yield started


@pytest.fixture(autouse=True)
def _by_value(request):
    cloudpickle.register_pickle_by_value(request.module)  # Workers cannot import a test file.
