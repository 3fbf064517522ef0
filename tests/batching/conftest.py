import pytest

from orchestrate.batching import Batching, Cutter
from orchestrate.data import read
from orchestrate.expressions import Scope


@pytest.fixture
def saved(tmp_path):
    """Save text as a file and read its records."""

    def save(name, text, items=None):
        path = tmp_path / name
        path.write_text(text, encoding="utf-8")
        return read(path, items=items)

    return save


@pytest.fixture
def cutter():
    """A cutter as a run uses it: problems come together at the end."""

    def make(model=Batching, *, will_write=True, lazy=False, inputs=None, **options):
        scope = Scope({"inputs": inputs or {}})
        return Cutter(model(**options), scope, "Load", keep_items=True, will_write=will_write, lazy=lazy)

    return make
