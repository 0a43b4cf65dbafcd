"""The reference servers for files, time and git, each on stdio, for a caller of each era."""

import subprocess
from contextlib import AsyncExitStack

import pytest

from tests.reference.comparison import Comparison, answer_to
from tests.reference.servers import filesystem, from_pypi, mounted
from tests.support.clients import over_http
from tests.support.requirements import program

NOTE = "Primera línea 🔌\r\nsecond line\n"


@pytest.fixture
async def compare(tmp_path):
    """`await compare(name, server)` mounts it, and gives a `Comparison` for a caller of each era."""
    async with AsyncExitStack() as running:

        async def start(name, server):
            served = running.enter_context(mounted(tmp_path, name, server))
            comparisons = []
            for mode in ("auto", "legacy"):
                direct = await running.enter_async_context(server.connect(mode=mode))
                gateway = await running.enter_async_context(over_http(served, mode=mode))
                assert (gateway.protocol_version == "2026-07-28") == (mode == "auto")
                comparisons.append(Comparison(name, direct, gateway))
            return comparisons

        yield start


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "files"
    (folder / "inner").mkdir(parents=True)
    (folder / "inner" / "año.txt").write_bytes(NOTE.encode())
    return folder


async def test_server_filesystem(compare, files):
    note, written = str(files / "inner" / "año.txt"), files / "written.txt"
    (files / "large.png").write_bytes(bytes(range(256)) * 8192)
    edits = [{"oldText": "second", "newText": "last"}]

    for both in await compare("fs", filesystem(files)):
        assert len(await both.listed("tools")) == 14
        for tool, arguments in [
            ("list_allowed_directories", {}),
            ("list_directory_with_sizes", {"path": str(files)}),
            ("directory_tree", {"path": str(files)}),
            ("search_files", {"path": str(files), "pattern": "**/*.txt"}),
            ("read_multiple_files", {"paths": [note, str(files / "absent")]}),
            ("read_media_file", {"path": str(files / "large.png")}),
            ("edit_file", {"path": note, "edits": edits, "dryRun": True}),
        ]:
            assert (await both.call(tool, **arguments))["isError"] is False
        assert (await both.call("read_text_file", path=note))["structuredContent"] == {"content": NOTE}
        assert (await both.call("read_text_file", path=str(files / "absent")))["isError"]

        await both.gateway.call_tool("fs_write_file", {"path": str(written), "content": NOTE})
        assert written.read_bytes() == NOTE.encode()
        written.unlink()


async def test_mcp_server_time(compare):
    server = from_pypi("mcp-server-time", "--local-timezone", "Europe/Madrid")
    zones = {"source_timezone": "Asia/Tokyo", "target_timezone": "Asia/Kathmandu"}

    for both in await compare("time", server):
        assert len(await both.listed("tools")) == 2
        assert "T09:15:00+05:45" in str(await both.call("convert_time", time="12:30", **zones))
        assert "Invalid time format" in str(await both.call("convert_time", time="noon", **zones))
        assert "Nowhere/Town" in str(await both.call("get_current_time", timezone="Nowhere/Town"))
        now = await answer_to(both.gateway.call_tool("time_get_current_time", {"timezone": "Asia/Tokyo"}))
        assert "+09:00" in now["content"][0]["text"]


async def test_mcp_server_git(compare, files):
    def git(*arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output([program("git"), *author, *arguments], cwd=files, text=True)

    git("init", "--quiet", "--initial-branch", "main")
    git("add", ".")
    git("commit", "--quiet", "--message", "Write a note")
    (files / "inner" / "año.txt").write_bytes(b"rewritten\n")
    repository = {"repo_path": str(files)}

    for both in await compare("git", from_pypi("mcp-server-git", "--repository", files)):
        assert len(await both.listed("tools")) == 12
        for tool, arguments, words in [
            ("git_status", {}, "modified"),
            ("git_diff_unstaged", {}, "+rewritten"),
            ("git_log", {}, "Write a note"),
            ("git_show", {"revision": "HEAD"}, "Primera línea 🔌"),
            ("git_branch", {"branch_type": "local"}, "main"),
            ("git_show", {"revision": "no-such-revision"}, "no-such-revision"),
        ]:
            assert words in str(await both.call(tool, **repository, **arguments))

        await both.gateway.call_tool("git_git_create_branch", {**repository, "branch_name": "made"})
        assert "made" in git("branch")
        git("branch", "--delete", "made")
