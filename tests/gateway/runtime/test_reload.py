import asyncio
import signal
from pathlib import Path

import anyio
import pytest
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

from tests.support.clients import choose_green, over_http, over_stdio, tool_names, until
from tests.support.mounting import PROBE, alive, stdio_mount, unruly, value_of, when_ready
from tests.support.processes import eventually

KEY = "admin-key"
BASE = f'plugins = []\nadmin_key = "{KEY}"\n'
CHANGED = "timeout = 59"


async def reloaded(served):
    return (await asyncio.to_thread(served.change, "reload", KEY)).json()


async def test_a_reload_starts_swaps_and_drains(serve, configure):
    served = when_ready(serve(BASE + unruly("same") + unruly("changed") + unruly("gone")), key=KEY)
    async with over_http(served, KEY) as client, client.listen(tools_list_changed=True) as events:
        await client.call_tool("same_remember", {"value": "kept"})
        held = asyncio.gather(*(client.call_tool(f"{n}_hold", {"started": n}) for n in ("changed", "gone")))
        await until(lambda: Path("changed").exists() and Path("gone").exists())

        configure(
            BASE
            + "port = 1\nlegacy_sessions = true"
            + unruly("same")
            + unruly("changed", more=CHANGED)
            + unruly("new")
        )
        assert await reloaded(served) == {
            "added": ["new"],
            "replaced": ["changed"],
            "removed": ["gone"],
            "need_a_restart": ["legacy_sessions"],
        }
        with anyio.fail_after(30):
            assert await anext(events) == ToolsListChanged()
        assert {name.partition("_")[0] for name in await tool_names(client)} == {"same", "changed", "new"}
        assert value_of(await client.call_tool("same_remember")) == "kept"

        Path("release").touch()
        old_pids = [value_of(result)["pid"] for result in await held]
        assert value_of(await client.call_tool("changed_pid")) not in old_pids
    eventually(lambda: not any(map(alive, old_pids)))


async def test_no_call_is_dropped_while_reloads_replace_its_server(serve, configure):
    served = when_ready(serve(BASE + unruly("u")), key=KEY)
    pids, done = set(), False

    async def keep_calling(client):
        while not done:
            pids.add(value_of(await client.call_tool("u_pid")))

    async with (
        over_http(served, KEY, validate_tool_results=False) as client,
        anyio.create_task_group() as callers,
    ):
        for _ in range(4):
            callers.start_soon(keep_calling, client)
        for round_ in range(1, 4):
            await until(lambda: len(pids) == round_)  # noqa: B023
            configure(BASE + unruly("u", more=f"timeout = {60 + round_}"))
            assert (await reloaded(served))["replaced"] == ["u"]
        await until(lambda: len(pids) == 4)
        done = True


def test_a_wrong_config_leaves_the_running_one_and_says_why(serve, configure):
    served = serve(BASE + unruly("u"))
    pid = value_of(served.call("u_pid", key=KEY))
    for config, why in [
        ("[mounts", "is not valid TOML"),
        (BASE + unruly("u", more="timout = 1"), "Did you mean 'timeout'?"),
        (BASE + unruly("u", more='url = "http://127.0.0.1/"'), "it sets command and url"),
        (BASE + unruly("u", more="headers = {}"), "headers does not go with command"),
        (BASE + '[mounts.u]\ncommand = "no-such-program"' + unruly("new"), "Cannot run no-such-program"),
        ("plugins = []", "Nobody could use this gateway"),
    ]:
        configure(config)
        refused = served.change("reload", KEY)
        assert (refused.status_code, why in refused.json()["error"]["message"]) == (422, True)
        assert why in served.output
        assert (list(served.mounts(KEY)), value_of(served.call("u_pid", key=KEY))) == (["u"], pid)


async def test_keys_and_policies_follow_the_file(serve, configure):
    def with_bot(key, allow):
        return BASE + f'agents.bot = {{ key = "{key}", allow = ["{allow}"] }}\nmounts.t.plugin = "template"'

    served = serve(with_bot("old-key", "t_greet"))
    assert [served.change("reload", key).status_code for key in (None, "old-key")] == [401, 403]
    async with over_http(served, "old-key") as bot, bot.listen(tools_list_changed=True) as events:
        configure(with_bot("old-key", "t_sumar"))
        await reloaded(served)
        with anyio.fail_after(30):
            assert await anext(events) == ToolsListChanged()
        assert await tool_names(bot) == ["t_sumar"]
    configure(with_bot("new-key", "t"))
    await reloaded(served)
    assert [served.post("ping", key=key).status_code for key in ("old-key", "new-key")] == [401, 200]


def test_an_open_gateway_takes_no_admin_change_but_reloads_on_sighup(serve, configure):
    served = serve('plugins = ["docs"]\nmounts.d = { plugin = "docs", settings.path = "later" }')
    assert (
        served.change("reload", None).status_code
        == served.change("mounts/d/restart", None).status_code
        == 401
    )
    Path("later").mkdir()
    configure('plugins = ["template"]\nmounts.d = { plugin = "docs", settings.path = "later" }')
    served.process.send_signal(signal.SIGHUP)
    eventually(
        lambda: (
            {name: m["state"] for name, m in served.mounts().items()} == {"template": "ready", "d": "ready"}
        )
    )


@pytest.mark.parametrize("saved", ["regleta.toml", ".env"])
async def test_with_the_flag_a_saved_file_is_reloaded(configure, saved):
    configure('plugins = ["${WHICH:-sql}"]')
    async with over_stdio("--reload") as client, client.listen(tools_list_changed=True) as events:
        Path("draft").write_text('plugins = ["template"]' if saved == "regleta.toml" else "WHICH=template")
        Path("draft").replace(saved)
        with anyio.fail_after(30):
            await anext(events)
        assert "template_greet" in await tool_names(client)


async def test_a_question_and_a_subscription_outlast_their_mount(serve, configure):
    served = when_ready(serve(BASE + unruly("u") + stdio_mount("p", PROBE)), key=KEY)
    async with (
        over_http(served, KEY, elicitation_callback=choose_green) as client,
        client.listen(resource_subscriptions=["note://p/first"]) as events,
    ):
        asked = await client.session.call_tool("u_ask", allow_input_required=True)
        configure(BASE + unruly("u", more=CHANGED) + stdio_mount("p", PROBE, more=CHANGED))
        assert (await reloaded(served))["replaced"] == ["u", "p"]
        answers = {key: await choose_green(None, None) for key in asked.input_requests}
        answered = await client.session.call_tool(
            "u_ask", input_responses=answers, request_state=asked.request_state
        )
        assert value_of(answered) == "green"
        await client.call_tool("p_touch", {"uri": "note://first"})
        with anyio.fail_after(30):
            assert await anext(events) == ResourceUpdated("note://p/first")


def test_a_reload_may_not_take_a_working_mounts_names(serve, configure):
    one = BASE + 'mounts.one = { plugin = "template", prefix = false }\n'
    served = serve(one + 'mounts.two.plugin = "template"')
    configure(one + 'mounts.two = { plugin = "template", prefix = false }')
    assert "also offered by the mount 'one'" in served.change("reload", KEY).json()["error"]["message"]
    assert "result" in served.call("two_health_check", key=KEY)
