import pytest


@pytest.fixture
def db(tmp_path, monkeypatch):
    """With a temporary folder of its own, so that the tests' tuners do not wait for each other."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / "tuning.db"
