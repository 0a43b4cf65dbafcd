import pytest

from tests.support.postgres import throwaway_postgres


@pytest.fixture(scope="package")
def postgres():
    with throwaway_postgres() as server:
        yield server
