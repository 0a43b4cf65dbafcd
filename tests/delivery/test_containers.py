"""What can be checked with no Docker engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from regleta.features.cluster.scaling import check_scaling
from regleta.settings import load_settings
from tests.conformance.listening import free_port, listening
from tests.support.processes import PROJECT
from tests.support.requirements import program

DOCKERFILE = (PROJECT / "Dockerfile").read_text().replace("\\\n", "")
STAGES = {"compose.yaml": "production", "compose.dev.yaml": "development"}
REPLICAS = "compose.replicas.yaml"
SECRETS = {"REGLETA_ADMIN_KEY": "key", "POSTGRES_PASSWORD": "pg-secret", "REDIS_PASSWORD": "redis-secret"}


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


@pytest.fixture
def compose(tmp_path):
    """Runs `docker compose config` on a copy, which the developer's own config/.env cannot reach."""
    config = tmp_path / "config"
    config.mkdir()
    for name in (*STAGES, REPLICAS):
        shutil.copy(PROJECT / "config" / name, config)

    def resolve(file, dotenv):
        if dotenv is not None:
            (config / ".env").write_text(dotenv)
        command = [program("docker-compose"), "--file", config / file, "config", "--format", "json"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return resolve


def test_hadolint_finds_nothing():
    linted = subprocess.run([program("hadolint"), PROJECT / "Dockerfile"], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_the_build_context_is_what_the_dockerfile_copies():
    copied = {path for line in instructions("COPY") if "--from" not in line for path in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.+)", (PROJECT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((PROJECT / path).exists() for path in copied)


def test_the_health_check_follows_a_gateway_with_the_images_settings(serve):
    variables = dict(pair.split("=") for line in instructions("ENV") for pair in shlex.split(line))
    settings = {name: value for name, value in variables.items() if name.startswith("REGLETA_")}
    flags = ("--host", "127.0.0.1", "--data-dir", "data")
    gateway = serve(None, *flags, env=settings | {"REGLETA_ADMIN_KEY": "a-key-that-is-long-enough"})
    _python, *check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])

    def is_healthy():
        port = {"PORT": gateway.base.rpartition(":")[2]}
        return not subprocess.run(
            [sys.executable, *check], env=os.environ | port, capture_output=True
        ).returncode

    assert is_healthy()
    gateway.process.terminate()
    gateway.process.wait(15)
    assert not is_healthy()


@pytest.mark.parametrize("file", STAGES)
def test_compose_passes_the_keys_on_and_publishes_on_loopback(compose, file):
    resolved = compose(file, "REGLETA_ADMIN_KEY=one\nANALYST_KEY=two\nPORT=4000\n")
    assert resolved.returncode == 0, resolved.stderr
    service = json.loads(resolved.stdout)["services"]["regleta"]
    [port] = service["ports"]

    assert service["build"]["target"] == STAGES[file]
    assert any(line.endswith(f" AS {STAGES[file]}") for line in instructions("FROM"))
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "4000", 3001)
    passed_on = {"REGLETA_ADMIN_KEY": "one", "ANALYST_KEY": "two", "REGLETA_PORT": "3001"}
    assert passed_on.items() <= service["environment"].items()
    assert {"/data", "/etc/regleta"} <= {volume["target"] for volume in service["volumes"]}


def test_development_watches_every_folder_that_it_mounts(compose):
    service = json.loads(compose("compose.dev.yaml", "REGLETA_ADMIN_KEY=one").stdout)["services"]["regleta"]
    [watched] = [json.loads(line)[2:] for line in instructions("CMD") if "watchfiles" in line]
    assert set(watched) == {volume["target"] for volume in service["volumes"] if volume["type"] == "bind"}


@pytest.mark.parametrize(
    "dotenv", [None, (PROJECT / "config/.env.example").read_text()], ids=["none", "example"]
)
@pytest.mark.parametrize("file", STAGES)
def test_compose_with_no_key_says_where_to_set_one(compose, file, dotenv):
    refused = compose(file, dotenv)
    assert refused.returncode != 0
    assert "REGLETA_ADMIN_KEY" in refused.stderr
    assert "config/.env" in refused.stderr


def dotenv_of(variables):
    return "".join(f"{name}={value}\n" for name, value in variables.items())


def test_replicas_share_their_servers_and_only_the_balancer_is_published(compose, monkeypatch):
    resolved = compose(REPLICAS, dotenv_of(SECRETS))
    assert resolved.returncode == 0, resolved.stderr
    services = json.loads(resolved.stdout)["services"]
    published = [(name, port["host_ip"]) for name, it in services.items() for port in it.get("ports", [])]
    assert published == [("balancer", "127.0.0.1")]
    assert all("healthcheck" in service for service in services.values())
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == "pg-secret"

    [mounted] = services["balancer"]["volumes"]
    balancing = (PROJECT / "config" / Path(mounted["source"]).name).read_text()
    replicas = [services[name] for name in re.findall(r"server (\S+):3001", balancing)]
    folders = {it["source"] for replica in replicas for it in replica["volumes"] if it["target"] == "/data"}
    assert len(folders) == 2
    assert replicas[0]["environment"] == replicas[1]["environment"]
    for name, value in replicas[0]["environment"].items():
        monkeypatch.setenv(name, value)
    check_scaling(settings := load_settings())
    assert settings.database_url.get_secret_value() == "postgresql://regleta:pg-secret@postgres/regleta"
    assert settings.redis_url.get_secret_value() == "redis://:redis-secret@redis/0"


def test_redis_gets_its_password_from_a_file_and_no_command_line_has_one(compose, tmp_path):
    resolved = json.loads(compose(REPLICAS, dotenv_of(SECRETS)).stdout)
    for service in resolved["services"].values():
        assert "-secret" not in str([service.get(key) for key in ("entrypoint", "command", "healthcheck")])

    redis = resolved["services"]["redis"]
    [config] = redis["configs"]
    assert redis["command"] == ["redis-server", config["target"]]
    (tmp_path / "redis.conf").write_text(resolved["configs"][config["source"]]["content"])
    port = free_port()
    with listening([program("redis-server"), "redis.conf", "--port", str(port)], port, env={}, cwd=tmp_path):
        ping = [program("redis-cli"), "-p", str(port), "ping"]
        assert "NOAUTH" in subprocess.check_output(ping, env={}, text=True)
        assert "PONG" in subprocess.check_output(ping, env=redis["environment"], text=True)


@pytest.mark.parametrize("missing", SECRETS)
def test_replicas_have_no_default_password(compose, missing):
    refused = compose(REPLICAS, dotenv_of(SECRETS | {missing: ""}))
    assert refused.returncode != 0
    assert missing in refused.stderr
    assert "config/.env" in refused.stderr
