"""A task that lives in one gateway's own server, asked for at another."""

import pytest
from mcp import types

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.settings import load_settings
from tests.support import jobs
from tests.support.clients import error_of, until
from tests.support.task_client import TaskClient

CONFIG = 'plugins = []\nmounts.j.plugin = "jobs"\nagents.ana.allow = ["*"]\n'


@pytest.fixture
def new_gateway(configure, install):
    install("jobs", jobs.PLUGIN)

    def new(more=""):
        configure(CONFIG + more)
        return Gateway(load_settings(), Secrets(), serving=True)

    return new


async def started(gateway):
    await gateway.start()
    await until(lambda: not any(check.problem for it in gateway.extensions for check in it.health()))
    return TaskClient(gateway, "ana")


async def test_with_redis_it_is_reached_for_as_long_as_its_process_runs(new_gateway, redis_server):
    redis = f'redis_url = "{redis_server.url()}"'
    async with new_gateway(redis) as second:
        there = await started(second)
        async with new_gateway(redis) as first:
            here = await started(first)
            asking, slow = (
                await here.start("j_confirm_delete"),
                await here.start("j_slow_compute", seconds=60),
            )
            assert list((await there.settled(asking))["inputRequests"]) == ["sure"]
            await there.ask("update", asking, inputResponses={"sure": {"action": "decline"}})
            assert "decline" in (await there.settled(asking))["result"]["content"][0]["text"]
            await there.ask("cancel", slow)
            assert (await here.ask("get", slow))["status"] == "cancelled"
        assert (await error_of(there.ask("get", slow))).message.endswith("process, which has ended.")


async def test_without_redis_the_error_names_it(new_gateway):
    async with new_gateway() as first, new_gateway() as second:
        task_id = await (await started(first)).start("j_slow_compute")
        error = await error_of((await started(second)).ask("get", task_id))
    assert error.code == types.INVALID_PARAMS
    assert "without redis_url" in error.message


async def test_workers_without_redis_give_the_result_as_a_poll_could_miss_the_task(new_gateway):
    async with new_gateway("workers = 2") as worker:
        ana = await started(worker)
        assert (await ana.call("j_slow_compute"))["content"] == jobs.text("Computed at once.")["content"]
        assert (await ana.call("j_failing_job"))["content"] == jobs.text("It failed.")["content"]
        assert "redis_url" in (await ana.call("j_confirm_delete"))["content"][0]["text"]
