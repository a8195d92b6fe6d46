import pytest

from store import Store


@pytest.fixture
def local(sqlite_url):
    """One database, for behaviour that is the adapter's alone."""
    with Store(sqlite_url) as db:
        yield db


@pytest.fixture
def chat(local):
    return local.user("alice").conversation("c")
