import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes a file and gives its path."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
