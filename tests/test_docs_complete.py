"""Whatever a user can name has docs. The names are read from the product, never from a list kept here."""

import importlib
import inspect
import re
from contextlib import closing
from typing import get_args

import pytest
import typer
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, create_model

from regleta.app.gateway import Gateway
from regleta.app.web import build_api
from regleta.cli import build_cli
from regleta.hookspecs import Hooks
from regleta.masking import Secrets
from regleta.mounts.loading import Plugins
from regleta.settings import Settings, load_settings
from regleta.transports.paths import PATHS, metadata_path
from tests.support.processes import PROJECT

PUBLIC_MODULES = {
    "regleta": "hooks.md",
    "regleta.openai": "openai.md",
    "regleta.postgres": "hooks.md",
    "regleta.ranking": "embeddings.md",
    "regleta.testing": "add-a-plugin.md",
    "regleta.text": "hooks.md",
}
TABLES = {"EmbeddingsConfig": "embeddings.md", "OidcConfig": "oidc.md", "OAuthConfig": "servers.md"}


def read(patterns):
    pages = [page for pattern in patterns.split() for page in (PROJECT / "docs").glob(pattern)]
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def unmentioned(names, text):
    return [name for name in names if not re.search(rf"`\[*{name}(?![\w-])", text)]


def undocumented_hooks(specs, text):
    """A hook's entry is headed by its signature, and has an example that runs."""
    entries = dict(re.findall(r"^## `(.+)`\n((?s:.*?))(?=^## )", text, re.MULTILINE))
    missing = []
    for name, spec in inspect.getmembers(specs, inspect.isfunction):
        signature = f"{name}({', '.join(list(inspect.signature(spec).parameters)[1:])})"
        if not re.search(rf"(?s)```python title=.*def {name}\(.*```console", entries.get(signature, "")):
            missing.append(signature)
    return missing


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from models_in(each)


def undocumented_settings(model, pages):
    return [
        name
        for table in models_in(model)
        for name in unmentioned(table.model_fields, read(TABLES.get(table.__name__, pages)))
    ]


def commands_in(command, path):
    for name, inner in getattr(command, "commands", {}).items():
        yield [*path, name]
        yield from commands_in(inner, [*path, name])


def undocumented_commands(cli, *path):
    """A subcommand may be among the choices that follow its group, as in `keys [list | create AGENT]`."""
    rows = re.findall(r"^\| `regleta ([^`]+)`", read("reference.md"), re.MULTILINE)
    usages = [re.findall(r"[\w-]+", row) for row in rows]
    return [
        " ".join(words)
        for words in commands_in(typer.main.get_group(cli), path)
        if not any(usage[0] == words[0] and set(words) <= set(usage) for usage in usages)
    ]


def documented_routes(page, prefix=""):
    """In a table's first column. A path with no method has that of the path before it."""
    for cell in re.findall(r"^\| (`.*?) \| ", read(page), re.MULTILINE):
        method = "ANY"
        for named, path in re.findall(r"`(?:([A-Z]+) )?(/[^`?]*)[^`]*`", cell):
            method = named or method
            yield f"{method} {prefix}{path}"


def undocumented_routes(api):
    def shape(route):
        return re.sub(r"\{.*?\}|<.*?>", "*", route)

    served = [*(f"POST {path}" for path in PATHS), *(f"GET {metadata_path(path)}" for path in PATHS)]
    for route in iter_route_contexts(api.routes):
        if methods := getattr(route, "methods", None):
            served += [f"{method} {route.path}" for method in methods - {"HEAD"}]
        else:
            served.append(f"ANY {route.path}/...")
    known = [*documented_routes("reference.md"), *documented_routes("admin-api.md", "/admin/api")]
    return [route for route in served if shape(route) not in map(shape, known)]


@pytest.fixture
def api(configure):
    configure("plugins = []")
    gateway = Gateway(load_settings(), Secrets())
    with closing(gateway.store):
        yield build_api(gateway)


@pytest.fixture
def own_plugins():
    plugins = Plugins()
    folders = [folder.parent.name for folder in PROJECT.glob("plugins/*/regleta_*")]
    return [plugins.load(found.name) for found in plugins.installed() if found.name in folders]


def test_every_hook_has_an_entry():
    assert undocumented_hooks(Hooks, read("hooks.md")) == []


def test_a_new_hook_a_new_argument_and_a_lost_example_are_noticed():
    class Grown(Hooks):
        def regleta_health(self, context, patience): ...
        def regleta_tea(self): ...

    text = read("hooks.md").replace("def regleta_routes(", "def other(")
    missing = ["regleta_health(context, patience)", "regleta_routes(context)", "regleta_tea()"]
    assert undocumented_hooks(Grown, text) == missing


@pytest.mark.parametrize(("module", "pages"), PUBLIC_MODULES.items())
def test_every_public_name_is_documented_and_a_new_one_noticed(module, pages):
    names = importlib.import_module(module).__all__
    assert unmentioned([*names, "Teapot"], read(pages)) == ["Teapot"]


def test_every_setting_is_documented_and_a_new_one_noticed():
    table = create_model("Kettle", litres=int)
    grown = create_model("Grown", __base__=Settings, kettles=dict[str, table] | None)
    assert undocumented_settings(grown, "configuration.md servers.md agents.md") == ["kettles", "litres"]
    assert set(TABLES) <= {table.__name__ for table in models_in(Settings)}


def test_every_setting_of_our_plugins_is_documented_and_a_new_one_noticed(own_plugins):
    models = {plugin.name: plugin.settings_model for plugin in own_plugins if plugin.settings_model}
    assert set(models) >= {"docs", "personnel", "sql"}
    grown = {name: create_model("Grown", __base__=model, litres=int) for name, model in models.items()}
    missing = {name: undocumented_settings(model, f"plugins/{name}*.md") for name, model in grown.items()}
    assert missing == {name: ["litres"] for name in models}


def test_every_command_is_documented_and_a_new_one_noticed():
    cli = build_cli()
    cli.command("brew")(lambda: None)
    keys = next(
        group.typer_instance for group in cli.registered_groups if group.typer_instance.info.name == "keys"
    )
    keys.command("polish")(lambda: None)
    assert undocumented_commands(cli) == ["brew", "keys polish"]


def test_every_command_of_our_plugins_is_documented_and_a_new_one_noticed(own_plugins):
    with_commands = [plugin for plugin in own_plugins if plugin.implements("regleta_commands")]
    assert with_commands
    for plugin in with_commands:
        commands = plugin.hooks.regleta_commands(context_for=None)
        commands.command("brew")(lambda: None)
        assert undocumented_commands(commands, plugin.name) == [f"{plugin.name} brew"]


def test_every_route_is_documented_and_a_new_path_or_method_noticed(api):
    api.get("/admin/api/tea/{kind}", include_in_schema=False)(lambda kind: None)
    api.put("/health")(lambda: None)
    assert undocumented_routes(api) == ["GET /admin/api/tea/{kind}", "PUT /health"]
