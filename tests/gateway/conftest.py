import pytest

from tests.support import probe as probe_server


@pytest.fixture
def probe(install):
    """Installs the plugin `probe`, and gives a config that mounts only it."""
    install("probe", probe_server.PLUGIN)
    return 'plugins = ["probe"]\n'
