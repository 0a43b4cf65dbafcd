"""Real servers under the real kernel, which try the files and listeners that each test sets up."""

import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from regleta.app.gateway import Gateway
from regleta.features.guard.sandbox import confinement, launcher
from regleta.features.guard.sandbox.advice import advice
from regleta.features.guard.sandbox.exposure import exposure_warnings
from regleta.features.guard.sandbox.installations import installation, system_paths
from regleta.masking import Secrets
from regleta.sdk import Peer
from regleta.settings import load_settings
from regleta.upstream.stdio import Command
from tests.reference.servers import filesystem, from_pypi
from tests.support.clients import text_of, until
from tests.support.mounting import alive, stdio_mount
from tests.support.processes import PROJECT, REGLETA, eventually
from tests.support.requirements import program, require

SERVER = PROJECT / "tests/support/evaluating.py"
NONE = "plugins = []\n"
DENIED = "PermissionError"


@pytest.fixture
def landlock():
    enough = sys.platform == "linux" and launcher.landlock_abi() > 0
    require(enough, "the kernel has no Landlock")


@pytest.fixture
def abi(request, landlock, monkeypatch):
    """The launcher uses only the rights of this version."""
    require(launcher.landlock_abi() >= request.param, f"Landlock is older than ABI {request.param}")
    monkeypatch.setattr(launcher, "landlock_abi", lambda: request.param)
    return request.param


@pytest.fixture(autouse=True)
def files(tmp_path):
    for name in ("in/a", "out/a", "other/a", "other/listed"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / ".env").write_text("A=b\n")


def boxed(read=(), write=(), network=False, more=""):
    lists = f"read = {json.dumps([str(SERVER), *read])}, write = {json.dumps(list(write))}"
    sandbox = f"sandbox = {{ {lists}, network = {json.dumps(network)} }}"
    return NONE + stdio_mount("box", "-S", SERVER, more=f"{sandbox}\n{more}")


@pytest.fixture
def start(configure, landlock):
    @asynccontextmanager
    async def started(config):
        configure(config)
        async with Gateway(load_settings(), Secrets()) as gateway:
            await gateway.start()
            yield gateway

    return started


async def run(gateway, code, agent="admin"):
    call = {"name": "box_eval", "arguments": {"code": code}}
    result = await gateway.pipeline.call(gateway.agents.named(agent), "tools/call", call, Peer("2025-11-25"))
    assert not result.get("isError"), gateway.mounts["box"].error
    return result["structuredContent"]["v"]


async def assert_outcomes(gateway, expected):
    assert {code: await run(gateway, code) for code in expected} == expected


@pytest.mark.parametrize("abi", [1, 2, 3, 4, 5, 6], indirect=True)
async def test_a_server_and_its_children_reach_only_what_is_listed(start, abi, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "other"))
    (tmp_path / "in/link").symlink_to(tmp_path / "other/a")
    async with start(boxed(["in", "~/listed"], ["out"])) as gateway:
        expected = {
            "open('in/a').read()": "in/a",
            "open('other/listed').read()": "other/listed",
            "open('out/a').read()": "out/a",
            "open('out/b', 'w').write('new')": 3,
            "os.mkdir('out/sub') or os.rename('out/b', 'out/sub/b')": None if abi > 1 else "OSError",
            "open('out/c', 'w').truncate(1)": 1,
            "os.truncate('out/c', 0)": None if abi >= launcher.TRUNCATE_ABI else DENIED,
            "subprocess.getoutput('cat in/a')": "in/a",
            "subprocess.getstatusoutput('cat other/a')[0]": 1,
            "os.link('other/a', 'out/hard')": "OSError",
        }
        refused = [f"open({name!r})" for name in ("other/a", "in/link", "regleta.toml", ".env")]
        refused += ["open('.regleta/state.key')", "os.listdir('.')", "open('in/a', 'a')", "open('in/b', 'w')"]
        refused += ["os.truncate('in/a', 0)", "os.remove('in/a')", "os.mknod('out/null', 0o20600, 259)"]
        refused += [f"os.open('in/a', os.O_TRUNC | {mode})" for mode in range(4)]
        await assert_outcomes(gateway, expected | dict.fromkeys(refused, DENIED))
    assert (tmp_path / "in/a").read_text() == "in/a"


@pytest.mark.parametrize("abi", [1, launcher.SIGNALS_ABI], indirect=True)
async def test_the_gateway_is_out_of_reach_even_with_proc_listed(start, abi):
    async with start(boxed(["/proc"])) as gateway:
        pid = os.getpid()
        refused = [f"open('/proc/{pid}/environ').read()"]
        refused += [f"resource.prlimit({pid}, resource.RLIMIT_CPU)", f"open('/proc/{pid}/cwd/.env')"]
        own_child = {"(it := subprocess.Popen(['sleep', '9'])).kill() or it.wait()": -9}
        signals = {f"os.kill({pid}, 0)": DENIED if abi >= launcher.SIGNALS_ABI else None}
        await assert_outcomes(gateway, dict.fromkeys(refused, DENIED) | own_child | signals)


@pytest.mark.parametrize("abi", [1, launcher.SIGNALS_ABI, launcher.UNIX_SOCKETS_ABI], indirect=True)
@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_closed_unless_asked_for_and_unix_sockets_always(start, network, abi):
    abstract = f"\0regleta-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("out/socket", family=socket.AF_UNIX),
        socket.create_server("other/socket", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        unix, scoped = "socket.socket(socket.AF_UNIX).connect", abi >= launcher.UNIX_SOCKETS_ABI
        async with start(boxed(write=["out", "other/socket"], network=network)) as gateway:
            expected = {
                f"socket.socket().connect({tcp.getsockname()})": None if network else DENIED,
                f"socket.socket(type=2).sendto(b'x', {udp.getsockname()})": 1 if network else DENIED,
                f"{unix}('out/socket')": DENIED,
                f"{unix}({abstract!r})": DENIED,
                f"{unix}('other/socket')": None if scoped else DENIED,
                "len(socket.socketpair())": 2,
                "len(socket.socketpair(type=socket.SOCK_DGRAM))": 2 if scoped else DENIED,
            }
            await assert_outcomes(gateway, expected)


async def test_a_system_folder_is_granted_without_the_gateways_files(start, tmp_path, monkeypatch):
    monkeypatch.setattr(confinement, "system_paths", lambda: [*system_paths(), tmp_path])
    (tmp_path / "link").symlink_to(".env")
    async with start('data_dir = "out/data"\n' + boxed()) as gateway:
        refused = [f"open({name!r})" for name in ("regleta.toml", ".env", "link", "out/data/state.key")]
        await assert_outcomes(gateway, dict.fromkeys(refused, DENIED) | {"open('out/a').read()": "out/a"})


def test_neither_the_system_nor_an_installation_opens_private_folders(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/python3.11").symlink_to(tmp_path / "other")
    (tmp_path / "pyvenv.cfg").write_text(f"home = {tmp_path}/other\n")
    (tmp_path / "bin/tool").write_text(f"#!{tmp_path}/other/a\n")
    for name in ("bin/tool", "other/a"):
        (tmp_path / name).chmod(0o755)
    granted = [*system_paths(), *installation("bin/tool", {}, tmp_path)]
    assert tmp_path / "bin/tool" in granted
    for private in (tmp_path / "other/a", "/etc/shadow", "/etc/ssl/private/key", "/usr/local/etc/key"):
        assert not [path for path in granted if Path(private).is_relative_to(os.path.realpath(path))]


async def test_each_agents_process_has_its_own_temporary_folder_and_leaves_nothing(start):
    agents = 'agents.a.allow = ["box"]\nagents.b.allow = ["box"]\n'
    async with start(agents + boxed(more='isolation = "agent"\nenv.OWN = "1"')) as gateway:
        file = await run(gateway, "tempfile.mkstemp()[1]", "a")
        assert await run(gateway, f"open({file!r}).read()", "a") == ""
        assert await run(gateway, f"open({file!r}).read()", "b") == DENIED
        names = await run(gateway, "list(os.environ)", "a")
        assert "OWN" in names
        assert launcher.PLAN_VARIABLE not in names
        child = await run(gateway, "subprocess.Popen(['sleep', '60'], start_new_session=True).pid", "a")
    await until(lambda: not alive(child) and not Path(file).parent.exists())


def test_a_killed_gateway_leaves_no_temporary_folder(configure, landlock, tmp_path):
    configure(boxed())
    (tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen([*REGLETA, "serve", "--port", "0"], env=env) as gateway:
        try:
            eventually(
                lambda: any(
                    str(SERVER) in it.cmdline() for it in psutil.Process(gateway.pid).children(recursive=True)
                )
            )
            assert list(tmp_path.glob("tmp/regleta-sandbox-*"))
        finally:
            gateway.kill()
    eventually(lambda: not list(tmp_path.glob("tmp/regleta-sandbox-*")), seconds=10)


@pytest.mark.parametrize("args", [["other/server.py"], ["server.py"], ["-m", "server"]])
async def test_the_line_that_a_failure_names_makes_the_server_work(start, tmp_path, args):
    for folder in (tmp_path, tmp_path / "other"):
        shutil.copy(SERVER, folder / "server.py")
    cwd = 'cwd = "other"' if "-m" in args else ""
    config = NONE + stdio_mount("box", "-S", *args, more=cwd)
    async with start(config + "sandbox = {}") as gateway:
        (path,) = re.findall(r'add (".*") to `sandbox.read`', gateway.mounts["box"].error)
    async with start(config + f"sandbox.read = [{path}]") as gateway:
        await assert_outcomes(gateway, {"1 + 1": 2, "open('.env')" if not cwd else "open('../.env')": DENIED})


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["npx", "-y", "server"], r'`sandbox.network = true` if npx.* add ".*/.npmrc"'),
        (["uvx", "server"], "`sandbox.network = true` if uvx has to download it.$"),
        (["python", "-m", "other.server"], "move its code from .*gateway's files"),
        (["python", "-m", "absent"], "if absent is an editable install"),
    ],
)
def test_advice_fits_the_kind_of_server(tmp_path, argv, said):
    (tmp_path / ".npmrc").touch()
    command = Command(argv, {"HOME": str(tmp_path)}, tmp_path)
    assert re.search(said, advice(command, [], [tmp_path / ".env"], network=False, abi=2))


def test_uvx_is_told_to_use_pip_where_it_cannot_move_files(tmp_path):
    assert "with pip" in advice(Command(["uvx", "server"], {}, tmp_path), [], [], network=True, abi=1)


async def test_a_changed_sandbox_restarts_the_server(start, configure):
    async with start(boxed(["in"])) as gateway:
        assert await run(gateway, "open('in/a').read()") == "in/a"
        configure(boxed(["other"]))
        assert (await gateway.reloader.reload()).replaced == ["box"]
        await assert_outcomes(gateway, {"open('in/a')": DENIED, "open('other/a').read()": "other/a"})


@pytest.mark.parametrize(
    ("owner", "name", "value", "said"),
    [
        (launcher, "landlock_abi", 0, "has no Landlock"),
        (platform, "system", "Darwin", "this is Darwin"),
        (platform, "machine", "s390x", "x86 or ARM"),
    ],
)
async def test_what_cannot_be_enforced_is_not_run(start, monkeypatch, owner, name, value, said):
    monkeypatch.setattr(owner, name, lambda: value)
    async with start(NONE + 'mounts.box = { command = "touch", args = ["ran"], sandbox = {} }') as gateway:
        assert gateway.mounts["box"].state == "failed"
        assert said in gateway.mounts["box"].error
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (boxed(["absent"]), "sandbox.read lists .*absent, which does not exist"),
        (boxed(["out/link"], ["out"]), "which the server could point anywhere"),
        (
            NONE + stdio_mount("box", "-S", SERVER, more="sandbox = {}"),
            "runs in a sandbox.*Permission denied",
        ),
        (NONE + 'mounts.box = { command = "no such", sandbox = {} }', "Cannot run no such.*program alone"),
    ],
    ids=["absent", "link", "unlisted", "no-program"],
)
async def test_a_failure_says_why(start, tmp_path, config, said):
    (tmp_path / "out/link").symlink_to(tmp_path / "other")
    async with start(config) as gateway:
        assert re.search(said, gateway.mounts["box"].error)


async def test_the_reference_servers_need_only_their_folder(connect, landlock, tmp_path):
    subprocess.run([program("git"), "init", "-q", "in"], check=True)
    git = from_pypi("mcp-server-git").table + '\ncwd = "in"\nsandbox.read = ["in"]'
    node = filesystem(tmp_path).table + f"\nsandbox.read = ['in', '{PROJECT}/tests/node/node_modules']"
    async with connect(f"{NONE}[mounts.git]\n{git}\n[mounts.fs]\n{node}") as client:
        status = await client.call_tool("git_git_status", {"repo_path": str(tmp_path / "in")})
        assert "Untracked files" in text_of(status)
        assert text_of(await client.call_tool("fs_read_text_file", {"path": f"{tmp_path}/in/a"})) == "in/a"
        refused = await client.call_tool("fs_read_text_file", {"path": f"{tmp_path}/.env"})
        assert refused.is_error
        assert "EACCES" in refused.content[0].text


@pytest.mark.parametrize(
    ("keys", "reached"),
    [
        ('args = ["."]', "the config and the .env file and the data folder"),
        ('args = ["--root=~"]', "the config and"),
        ('args = ["-v", "/:/host"]', "the config and"),
        ('args = ["up"]', "the config and"),
        ('args = [".."]\ncwd = "in"', "the config and"),
        ('cwd = ".regleta"', "the data folder through"),
        ('args = ["sqlite://.regleta/regleta.db"]', "the data folder through"),
        ('args = ["--env-file", ".env"]', "the .env file through"),
        ('sandbox.write = ["$HOME"]', "the config and"),
        ("", None),
        ('args = ["", "-y", "in", "other/regleta.toml", "https://example.com/", "a\\u0000"]', None),
        ('args = ["."]\ncwd = "in"', None),
        ('args = ["."]\nsandbox.read = ["in"]', None),
        ('args = ["."]\nenabled = false', None),
    ],
)
def test_a_server_that_is_pointed_at_the_gateways_files_is_named(
    configure, tmp_path, monkeypatch, keys, reached
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".regleta").mkdir()
    (tmp_path / "up").symlink_to(tmp_path.parent)
    configure(f'[mounts.fs]\ncommand = "server"\n{keys}')
    warnings = list(exposure_warnings(load_settings()))
    assert [f"'fs' can reach {reached}" in it for it in warnings] == ([True] if reached else [])


def test_check_prints_the_warning(configure, regleta):
    configure(NONE + stdio_mount("fs", "-S", SERVER, "."))
    done = regleta("check")
    assert done.returncode == 0
    assert "Warning: The mount 'fs' can reach the config" in done.stderr
