"""Argument rules and `read_only` on the reference servers for files and git."""

import json
import subprocess

from tests.reference.servers import filesystem, from_pypi
from tests.support.processes import eventually
from tests.support.requirements import program


def test_an_agent_keeps_to_its_folder(serve, tmp_path):
    eng, hr = tmp_path / "srv" / "eng", tmp_path / "srv" / "hr"
    for folder in (eng, hr):
        subprocess.check_call([program("git"), "init", "--quiet", folder])
        (folder / "note").write_text(f"{folder.name}'s note")
    inside = json.dumps([f"{eng}/**"])
    served = serve(f"""
        plugins = []
        admin_key = "admin-key"
        [mounts.fs]
        {filesystem(eng.parent).table}
        [mounts.git]
        {from_pypi("mcp-server-git").table}
        [agents.bot]
        key = "bot-key"
        allow = ["fs", "git"]
        arguments."fs_*" = {{ path = {inside}, paths = {inside}, source = {inside}, destination = {inside} }}
        arguments."git_*" = {{ repo_path = {inside} }}
        [agents.reader]
        key = "reader-key"
        allow = ["fs", "git"]
        read_only = true
    """)
    eventually(lambda: {it["state"] for it in served.mounts("admin-key").values()} == {"ready"})

    def said(tool, key="bot-key", **arguments):
        return served.call(tool, arguments, key)["result"]["content"][0]["text"]

    assert said("fs_read_text_file", path=f"{eng}/note") == "eng's note"
    assert said("fs_read_text_file", "reader-key", path=f"{eng}/../hr/note") == "hr's note"
    assert "note" in said("fs_list_directory", path=str(eng))
    assert "Untracked" in said("git_git_status", repo_path=str(eng))
    for refused in (
        said("fs_read_text_file", path=f"{eng}/../hr/note"),
        said("fs_read_text_file", path="hr/note"),
        said("fs_read_text_file", path=f"{eng}/note", Path=f"{hr}/note"),
        said("fs_list_allowed_directories", path=str(hr)),
        said("fs_read_multiple_files", paths=[f"{eng}/note", f"{hr}/note"]),
        said("fs_move_file", source=f"{eng}/note", destination=f"{hr}/moved"),
        said("git_git_status", repo_path=f"{eng}/../hr"),
    ):
        assert f'match one of: "{eng}/**"' in refused
    assert not (hr / "moved").exists()

    listed = {it["name"] for it in served.post("tools/list", key="reader-key").json()["result"]["tools"]}
    assert {"fs_read_text_file", "git_git_log"} <= listed
    assert not {"fs_write_file", "fs_move_file", "git_git_commit", "git_git_reset"} & listed
