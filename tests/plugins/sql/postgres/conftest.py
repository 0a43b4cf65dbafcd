import pytest

from tests.support.postgres import throwaway_postgres


@pytest.fixture(scope="session")
def postgres():
    with throwaway_postgres() as server:
        yield server
