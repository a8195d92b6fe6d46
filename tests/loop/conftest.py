import pytest

from store import Store


@pytest.fixture
def owner(sqlite_url):
    """A user on SQLite alone, for long runs whose subject is not the database."""
    with Store(sqlite_url) as db:
        yield db.user("alice")
