import re
import sqlite3
import tomllib
from contextlib import closing

import pytest
from dotenv import dotenv_values

from regleta.settings import AgentConfig, MountConfig, Settings, load_settings
from tests.support.processes import PROJECT

CONFIG = (PROJECT / "config/regleta.example.toml").read_text(encoding="utf-8")
DOTENV = (PROJECT / "config/.env.example").read_text(encoding="utf-8")


def uncommented(example):
    """Prose has a space after its #, and a setting has none."""
    return re.sub(r"^#(?=\S)", "", example, flags=re.MULTILINE)


async def mounts_with_tools(client):
    return {tool.name.partition("_")[0] for tool in (await client.list_tools()).tools}


async def test_the_examples_serve_the_samples_as_they_stand(connect, tmp_path):
    (tmp_path / ".env").write_text(DOTENV)
    async with connect(CONFIG) as client:
        assert await mounts_with_tools(client) == {"template", "personnel", "docs", "sql"}


async def test_the_examples_work_with_every_line_switched_on(configure, connect, tmp_path):
    (tmp_path / ".env").write_text(re.sub(r"(\w+_(?:KEY|SECRET))=", r"\1=some-\1", uncommented(DOTENV)))
    (tmp_path / "handbook").mkdir()
    (tmp_path / "handbook/leave.md").write_text("# Leave\n")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE products (name)")

    # The example servers are made up, so none may be started.
    assert all(
        "plugin" in mount or not mount["enabled"]
        for mount in tomllib.loads(uncommented(CONFIG))["mounts"].values()
    )

    # Nor may the stores be reached, so their settings are only read.
    configure(uncommented(CONFIG))
    assert None not in (load_settings().database_url, load_settings().redis_url)
    without_stores = re.sub(r"^(database|redis)_url = .*", "", uncommented(CONFIG), flags=re.MULTILINE)

    async with connect(without_stores, agent="analyst") as client:
        assert await mounts_with_tools(client) == {"shop", "handbook", "personnel", "regleta"}
    assert load_settings().keys() == {"admin": "some-REGLETA_ADMIN_KEY", "analyst": "some-ANALYST_KEY"}


@pytest.mark.parametrize("model", [Settings, MountConfig, AgentConfig])
def test_the_example_config_shows_every_setting(model):
    shown = re.findall(r"^\[?(\w+)", uncommented(CONFIG), re.MULTILINE)
    assert set(model.model_fields) <= set(shown)


def test_the_example_variables_name_real_settings(tmp_path):
    (tmp_path / "example").write_text(uncommented(DOTENV))
    named = {name for name in dotenv_values(tmp_path / "example") if name.startswith("REGLETA_")}
    assert {"REGLETA_ADMIN_KEY"} <= named <= {f"REGLETA_{name.upper()}" for name in Settings.model_fields}
