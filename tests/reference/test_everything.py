"""server-everything on each of its transports, for a caller of each era. It speaks only the older one."""

import asyncio
import base64
from contextlib import ExitStack

import anyio
import pytest
from mcp import types
from mcp.client import advertise
from mcp.shared.subscriptions import ResourceUpdated

from tests.conformance.listening import free_port
from tests.reference.comparison import LISTS, Comparison, fields_of
from tests.reference.servers import everything, mounted
from tests.support.clients import ERAS, over_http, text_of
from tests.support.processes import eventually

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

DOCUMENT = "demo://resource/static/document/features.md"
FORM = {"name": "Ñandú", "check": True, "integer": 7, "number": 2.5}


class User:
    """A client's callbacks. It declares what the gateway does, because the server's tools depend on that."""

    def __init__(self):
        self.asked = []
        self.updated = asyncio.Queue()
        self.action = "accept"
        self.options = {
            "elicitation_callback": self._fill_in,
            "sampling_callback": self._sample,
            "message_handler": self._hear,
            "extensions": [advertise("io.modelcontextprotocol/ui")],
        }

    async def _fill_in(self, context, params):
        self.asked.append(fields_of(params))
        filled = self.action == "accept" and params.mode == "form"
        return types.ElicitResult(action=self.action, content=FORM if filled else None)

    async def _sample(self, context, params):
        self.asked.append(fields_of(params))
        content = types.TextContent(text="A strip of sockets.")
        return types.CreateMessageResult(role="assistant", content=content, model="m", stop_reason="endTurn")

    async def _hear(self, message):
        if isinstance(message, types.ResourceUpdatedNotification):
            self.updated.put_nowait(message.params.uri)


@pytest.fixture(scope="module", params=["stdio", "streamableHttp", "sse"])
async def running(request, tmp_path_factory):
    user = User()
    with (
        everything(request.param, free_port()) as server,
        mounted(tmp_path_factory.mktemp("gateway"), "ref", server) as served,
    ):
        async with server.connect(mode="legacy", **user.options) as direct:
            yield served, direct, user


@pytest.fixture
def user(running):
    """The same one answers on both connections."""
    user = running[2]
    user.asked, user.action = [], "accept"
    return user


@pytest.fixture(params=ERAS)
async def both(request, running, user):
    served, direct, _ = running
    mode = "legacy" if request.param == "legacy" else "auto"
    async with over_http(served, mode=mode, **user.options) as gateway:
        assert (gateway.protocol_version == "2026-07-28") == (mode == "auto")
        yield Comparison("ref", direct, gateway)


async def test_lists_and_instructions_are_the_same(both):
    sizes = {kind: len(await both.listed(kind)) for kind in LISTS}

    assert sizes == {"tools": 16, "prompts": 4, "resources": 7, "resourceTemplates": 2}
    assert both.direct.instructions.strip() in both.gateway.instructions


async def test_results_are_the_same(both):
    for tool, arguments in [
        ("echo", {"message": f'¿Qué? 插座 🔌 "\\\n\u2028 {DOCUMENT}'}),
        ("echo", {"message": "long " * 10_000}),
        ("get-sum", {"a": 2**53 - 1, "b": -0.25}),
        ("get-tiny-image", {}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-resource-reference", {"resourceType": "Text", "resourceId": 2}),
        ("get-resource-reference", {"resourceType": "Blob", "resourceId": 3}),
    ]:
        assert (await both.call(tool, **arguments))["isError"] is False


async def test_failures_are_the_same(both):
    assert (await both.call("get-sum", a="one"))["isError"]
    assert (await both.call("get-resource-reference", resourceId=-1))["isError"]
    assert "error" in await both.prompt("args-prompt")
    assert "error" in await both.read("demo://resource/dynamic/text/none")


async def test_prompts_and_completions_are_the_same(both):
    assert (await both.prompt("simple-prompt"))["messages"]
    assert (await both.prompt("args-prompt", city="Cádiz"))["messages"]
    assert (await both.prompt("resource-prompt", resourceType="Blob", resourceId="4"))["messages"]

    prompt, template = "completable-prompt", "demo://resource/dynamic/text/{resourceId}"
    name, number = {"name": "name", "value": "E"}, {"name": "resourceId", "value": "12"}
    names = await both.same(
        both.direct.complete(types.PromptReference(name=prompt), name, {"department": "Sales"}),
        both.gateway.complete(types.PromptReference(name=both.name(prompt)), name, {"department": "Sales"}),
    )
    numbers = await both.same(
        both.direct.complete(types.ResourceTemplateReference(uri=template), number),
        both.gateway.complete(types.ResourceTemplateReference(uri=both.uri(template)), number),
    )
    assert (names["completion"]["values"], numbers["completion"]["values"]) == (["Eve"], ["12"])


async def test_every_resource_reads_the_same(both):
    listed = [resource["uri"] for resource in await both.listed("resources")]
    for uri in [*listed, "demo://resource/dynamic/text/5", "demo://resource/dynamic/blob/6"]:
        assert (await both.read(uri))["contents"]


async def test_the_links_in_a_result_can_be_read(both):
    _, *links = (await both.call("get-resource-links", count=2))["content"]

    blob, text = [(await both.gateway.read_resource(link["uri"])).contents[0] for link in links]

    assert [blob.uri, text.uri] == [link["uri"] for link in links]
    assert base64.b64decode(blob.blob).startswith(b"Resource 1:")
    assert text.text.startswith("Resource 2:")


async def test_every_step_of_progress_arrives(both):
    tool, arguments, steps = "trigger-long-running-operation", {"duration": 0.15, "steps": 3}, []

    async def record(progress, total, message):
        steps.append((progress, total, message))

    await both.same(
        both.direct.call_tool(tool, arguments),
        both.gateway.call_tool(both.name(tool), arguments, progress_callback=record),
    )

    assert steps == [(1, 3, None), (2, 3, None), (3, 3, None)]


async def test_a_subscriber_hears_of_an_update(both, user):
    gateway, uri = both.gateway, both.uri(DOCUMENT)

    async def announce_once():
        for switched in ("Started", "Stopped"):
            assert switched in text_of(await gateway.call_tool("ref_toggle-subscriber-updates"))

    with anyio.fail_after(30):
        if gateway.protocol_version == "2026-07-28":
            async with gateway.listen(resource_subscriptions=[uri]) as events:
                await announce_once()
                assert await anext(events) == ResourceUpdated(uri)
        else:
            await gateway.subscribe_resource(uri)
            await announce_once()
            assert await user.updated.get() == uri


@pytest.mark.parametrize(("action", "word"), [("accept", "Ñandú"), ("decline", "declined")])
async def test_a_form_and_its_answer_are_the_same(both, user, action, word):
    user.action = action

    result = await both.call("trigger-elicitation-request")

    directly, through_gateway = user.asked
    assert through_gateway == directly
    assert word in str(result["content"])


async def test_a_request_to_open_a_page_and_its_answer_are_the_same(both, user):
    result = await both.call("trigger-url-elicitation", url="https://example.com/in", elicitationId="one")

    directly, through_gateway = user.asked
    if both.gateway.protocol_version == "2026-07-28":
        del directly["elicitationId"]  # That revision has no such field.
    assert through_gateway == directly
    assert "User completed" in str(result["content"])


async def test_a_sampling_request_and_its_answer_are_the_same(both, user):
    result = await both.call("trigger-sampling-request", prompt="What is a regleta?", maxTokens=20)

    directly, through_gateway = user.asked
    assert through_gateway == directly
    assert "A strip of sockets." in str(result["content"])


@pytest.mark.parametrize("transport", ["streamableHttp", "sse"])
async def test_the_mount_and_its_subscriptions_come_back_after_a_restart(transport, tmp_path):
    port, uri = free_port(), DOCUMENT.replace("://", "://ref/")
    with ExitStack() as first_run:
        server = first_run.enter_context(everything(transport, port))
        with mounted(tmp_path, "ref", server) as served, anyio.fail_after(60):
            async with over_http(served) as client, client.listen(resource_subscriptions=[uri]) as events:
                first_run.close()
                while_down = await client.call_tool("ref_echo", {"message": "Anyone?"})
                assert while_down.is_error
                assert "The mount 'ref'" in text_of(while_down)

                with everything(transport, port):
                    eventually(lambda: served.mounts()["ref"]["state"] == "ready")
                    assert text_of(await client.call_tool("ref_echo", {"message": "Back."})) == "Echo: Back."
                    await client.call_tool("ref_toggle-subscriber-updates")
                    assert await anext(events) == ResourceUpdated(uri)


async def test_the_first_call_after_an_unnoticed_restart_succeeds(tmp_path):
    port = free_port()
    with ExitStack() as first_run:
        server = first_run.enter_context(everything("streamableHttp", port))
        with mounted(tmp_path, "ref", server) as served:
            first_run.close()
            with everything("streamableHttp", port):
                answer = served.call("ref_echo", {"message": "Back."})

    assert answer["result"]["content"] == [{"type": "text", "text": "Echo: Back."}]
