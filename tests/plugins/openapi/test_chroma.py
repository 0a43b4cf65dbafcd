"""A real server: the Chroma vector database, with the OpenAPI 3.1 document that it serves."""

import pytest

from regleta.testing import check_plugin
from tests.conformance.listening import free_port, listening
from tests.plugins.openapi.specs import refusal
from tests.support.processes import PROJECT
from tests.support.requirements import require

PYTHON = PROJECT / ".tools/venvs/chromadb/bin/python"
# All that `chroma run` does, without importing the Python client and its dependencies.
CHROMA = "import sys, chromadb_rust_bindings; chromadb_rust_bindings.cli(sys.argv)"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    require(PYTHON.exists(), "Chroma is not installed; .ci/install shows how")
    port, folder = free_port(), tmp_path_factory.mktemp("chroma")
    command = [PYTHON, "-c", CHROMA, "run", "--path", "data", "--host", "127.0.0.1", "--port", str(port)]
    with listening(command, port, env={"HOME": str(folder)}, cwd=folder):
        methods = ["GET", "POST", "PUT", "PATCH", "DELETE"]
        yield {"spec": f"http://127.0.0.1:{port}/openapi.json", "methods": methods}


def test_the_plugin_keeps_the_contract(settings):
    check_plugin("openapi", settings)


async def test_records_are_written_searched_and_deleted(serve_plugin, settings, caplog):
    async with serve_plugin("openapi", settings, name="db") as client:
        place = {"tenant": "default_tenant", "database": "default_database"}

        async def call(tool, **arguments):
            result = await client.call_tool(f"db_{tool}", place | arguments)
            assert not result.is_error, result.content
            return result.structured_content

        notes = (await call("create_collection", name="notes"))["id"]
        records = {"ids": ["a", "b"], "embeddings": [[0, 1], [1, 0]], "documents": ["north", "east"]}
        await call("collection_add", collection_id=notes, metadatas=[{"n": 1}, None], **records)
        assert await call("collection_count", collection_id=notes) == {"result": 2}
        found = await call("collection_query", collection_id=notes, query_embeddings=[[0.9, 0]], n_results=1)
        assert found["documents"] == [["east"]]
        await call("update_collection", collection_id=notes, new_name="renamed")
        assert [each["name"] for each in (await call("list_collections", limit=5))["result"]] == ["renamed"]
        await call("delete_collection", collection_id="renamed")
        assert "HTTP 404" in await refusal(client, "db_get_collection", place | {"collection_id": "renamed"})
    assert "skips" not in caplog.text
