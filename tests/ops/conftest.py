import pytest

from scripts.postgres import NotInstalledError, find_postgres
from tests.ops.proxy import Proxy
from tests.shared import unavailable


@pytest.fixture
def installed_postgres():
    """For tests that start a server of their own, since they stop it or starve it."""
    try:
        find_postgres()
    except NotInstalledError as error:
        unavailable(str(error))


@pytest.fixture
def proxy(postgres_url):
    with Proxy(postgres_url) as running:
        yield running
