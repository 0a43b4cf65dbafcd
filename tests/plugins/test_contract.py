import pytest

from regleta.testing import check_plugin


@pytest.mark.parametrize("plugin", ["template", "personnel", "docs", "sql"])
def test_each_bundled_plugin_keeps_the_contract(plugin):
    check_plugin(plugin)
