"""What counts as a secret. Every secret here is fictional."""

import base64
import json
import random
from pathlib import Path

import pytest

from regleta.features.clients.importing.merging import import_file
from regleta.settings import MountConfig, load_settings
from regleta.settings.credentials import declared_secrets, names_a_secret, secrets_in
from regleta_openapi.plugin import Settings as OpenApiSettings
from regleta_sql.plugin import Settings as SqlSettings
from tests.support.mounting import unruly

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
HEX = "9b74c9897bac770ffc029102a200c5de"
PEM = "-----BEGIN EC PRIVATE KEY-----\nFictional/piece+of/it\n-----END EC PRIVATE KEY-----"
ORDINARY = {
    "NODE_ENV": "production",
    "AWS_REGION": "ap-southeast-2",
    "MODEL": "claude-sonnet-4-5-20250929",
    "MAX_TOKENS": "4096",
    "MAX_OUTPUT_TOKENS": "100000000",
    "TOKENIZER": "cl100k_base_tokenizer",
    "TOKEN_URL": "https://login.example.com/oauth2/token",
    "AUTH": "none",
    "AUTH_MODE": "service-account",
    "AUTH_SERVICE_STAGE": "production",
    "GIT_AUTHOR": "Fictional Person",
    "JIRA_PROJECT_KEY": "PLATFORM-TEAM",
    "GOOGLE_APPLICATION_CREDENTIALS": "/etc/gcp/service-account.json",
    "SSH_KEY": "~/.ssh/id_ed25519",
    "PASSWORD_FILE": "secrets/db-password",
    "PWD": "/srv/projects/gateway",
    "DATA": f"/var/lib/containers/{HEX}/Quarterly2024Reports",
    "BUILD": f"out/{HEX}",
    "MODULE": "Sources/AppKit2/Views/Detail",
    "LIBRARY": "QGPL/PAYROLL/MONTHLY/EXPORT1",
    "MARKER": "-----BEGIN RSA PRIVATE KEY-----",
    "HINT": "Never paste text that starts with -----BEGIN PRIVATE KEY----- into a ticket",
    "FOLDER_TITLE": "Quarterly2024Reports",
    "TABLE": "sales20240101archive",
    "AZURE_TENANT_ID": UUID,
    "NOTION_DATABASE_ID": HEX,
    "CHANNEL": "112233445566778899",
    "API": "https://abcdefghij1234567890.example.com:8443/rest/v1?format=json",
    "DATABASE_DSN": "postgresql://db.example.com/shop",
    "DATABASE_URL": "postgresql://postgres:postgres@db/shop",
    "SOURCE": f"git+https://git@example.com/team/server@{HEX}",
    "IMAGE": f"example.com/server@sha256:{HEX}{HEX}",
    "NOTE": "Uses bearer authentication. Primary key: customer_identifier",
    "PACKAGE": "sk-learn-experiments",
}


@pytest.mark.parametrize(
    "name",
    [
        *("password", "PGPASSWORD", "passphrase", "pwd", "db.pass", "privateKey", "private_key", "key"),
        *("cookie", "Set-Cookie", "GITHUB_PAT", "apiKey", "APIKEY", "X-API-Key", "API_KEY_2", "api_keys"),
        *("accessToken", "TOKEN_GITHUB", "SECRET_KEY_BASE", "Authorization", "X-Auth", "SLACK_WEBHOOK_URL"),
    ],
)
def test_a_name_that_marks_a_secret(name):
    assert names_a_secret(name)
    assert set(secrets_in({name: "correct-horse-battery"})) == {"correct-horse-battery"}


@pytest.mark.parametrize(
    "name",
    [
        "path",
        "author",
        "secretary",
        "passenger",
        "keyword",
        "maxTokens",
        "pageToken",
        "sort_key",
        "--no-auth",
    ],
)
def test_a_name_that_only_sounds_like_one(name):
    assert not names_a_secret(name)


@pytest.mark.parametrize(("name", "value"), ORDINARY.items())
def test_an_ordinary_value_is_no_secret_in_any_place(name, value):
    flag = "--" + name.lower().replace("_", "-")
    arguments = [flag, value, f"{flag}={value}", "-e", f"{name}={value}", "--auth", "--verbose"]
    mounts = [
        MountConfig(command="x", args=arguments, env={name: value}),
        MountConfig(plugin="x", settings={name.lower(): value}),
        MountConfig(url="https://example.com/teams/engineering/mcp", headers={name: value}),
    ]
    assert [secret for mount in mounts for secret in mount.secrets()] == []


@pytest.mark.parametrize(
    ("table", "secret"),
    [
        ({"headers": {"X-Anything": "Bearer abc-123-def-456"}}, "abc-123-def-456"),
        ({"env": {"ANY": "ghp_0123456789abcdefXYZ"}}, "ghp_0123456789abcdefXYZ"),
        ({"env": {"ANY": "q7ZtR2mXw9LpK4vB8nYc"}}, "q7ZtR2mXw9LpK4vB8nYc"),
        ({"env": {"ANY": HEX}}, HEX),
        ({"env": {"APP_PEM": f"{PEM}\n"}}, PEM),
        ({"env": {"API_KEY": UUID}}, UUID),
        ({"env": {"PASSWORD": "/looks/like/a/path"}}, "/looks/like/a/path"),
        (
            {"env": {"AWS_SECRET": "/K7MDENG/bPxRfiCYzq81LmNvT3wJalrXUtnFEMI"}},
            "/K7MDENG/bPxRfiCYzq81LmNvT3wJalrXUtnFEMI",
        ),
        ({"env": {"DSN": "postgresql://ana:p%40ss-word@db/shop"}}, "p@ss-word"),
        ({"env": {"CONNECTION_STRING": "Server=db;Pwd=open-sesame;"}}, "open-sesame"),
        ({"env": {"HEADERS": '{"X-Api-Key": "open-sesame"}'}}, "open-sesame"),
        ({"args": ["-u", "ana", "-p", "sesame"]}, "sesame"),
        ({"args": ["--user", "ana:open-sesame"]}, "open-sesame"),
        ({"args": ["--header", "Authorization: Bearer open-sesame"]}, "open-sesame"),
        ({"args": ["--env=DB_PASS=open sesame"]}, "open sesame"),
        ({"args": ["--env", "DB_PASS=open sesame"]}, "open sesame"),
        ({"settings": {"accounts": [{"user": "ana", "passphrase": "open sesame"}]}}, "open sesame"),
        ({"settings": {"tokens": {"ana": "open-sesame"}}}, "open-sesame"),
        ({"url": f"https://example.com/s/{HEX}/mcp"}, HEX),
        ({"url": "https://example.com/mcp?api_key=open%2Bsesame"}, "open+sesame"),
    ],
)
def test_a_secret_is_known_by_its_name_place_or_shape(table, secret):
    kinds = {"headers": {"url": "https://example.com"}, "settings": {"plugin": "x"}, "url": {}}
    assert secret in MountConfig(**kinds.get(next(iter(table)), {"command": "x"}), **table).secrets()


@pytest.mark.parametrize("size", [30, 32, 64])
def test_random_base64_is_found_whole_though_it_has_slashes(size):
    seeded = random.Random(size)
    values = [base64.b64encode(seeded.randbytes(size)).decode() for _ in range(300)]
    # By chance a few look like words.
    assert sum(value not in secrets_in({"HMAC": value}) for value in values) <= 3


def test_a_setting_that_may_hold_a_secret_is_not_always_one():
    def secrets(model, **settings):
        return {*declared_secrets(model, settings), *MountConfig(plugin="x", settings=settings).secrets()}

    headers = {"Accept": "application/json", "X-Tenant": "acme-corporation", "X-Api-Key": "open-sesame"}
    assert secrets(OpenApiSettings, headers=headers) == {"open-sesame"}
    assert secrets(SqlSettings, url="sqlite:///data/shop.db") == set()
    assert "open-sesame" in secrets(SqlSettings, url="postgresql://ana:open-sesame@db/shop")


def test_a_variable_is_a_secret_by_its_own_name_and_value(configure, monkeypatch):
    monkeypatch.setenv("GITHUB_PAT", "from-the-environment")
    monkeypatch.setenv("GITHUB_PAT_UNUSED_TOKEN", "not-in-the-config")
    monkeypatch.setenv("STAGE", "production")
    configure("""
        redis_url = "redis://cache.example.com:6379/0"
        mounts.a = { plugin = "x", settings = { a = "${GITHUB_PAT} ${STAGE}", b = "${B_TOKEN:-a-default}" } }
        mounts.off = { command = "x", env = { TOKEN = "${UNSET_CRM_TOKEN}" }, enabled = false }
    """)
    assert set(load_settings().secrets()) == {"from-the-environment", "a-default"}


def test_an_import_makes_no_secret_of_an_ordinary_value():
    Path("vars").write_text("STAGE=production\nCRM_TOKEN=hunter2\nDB=postgres://ana:hunter3@db/shop\n")
    servers = {
        "token-service": {"command": "x", "args": ["--max-tokens", "4096"], "envFile": "vars"},
        "auth": {"url": "https://example.com/mcp", "headers": {"X-Tenant": "acme-corporation"}},
    }
    servers["token-service"]["env"] = {k: v for k, v in ORDINARY.items() if k != "DATABASE_URL"}
    Path("client.json").write_text(json.dumps({"mcpServers": servers}))
    import_file(Path("client.json"))
    assert set(load_settings().secrets()) == {"hunter2", "hunter3"}
    assert len(Path(".env").read_text().splitlines()) == 4


def test_p_is_no_password_as_a_port_or_a_package():
    for arguments in (["run", "-u", "node", "-p", "127.0.0.1:8080:80"], ["-p", "@example/server"]):
        assert list(MountConfig(command="x", args=arguments).secrets()) == []


def test_the_approver_and_the_audit_see_ordinary_values_and_no_secret(serve):
    config = """
        plugins = []
        approval_wait = 0
        audit_arguments = ["*"]
        admin_key = "admin-key"
        agents.bot = { key = "bot-key", allow = ["*"], approve = ["*"] }
    """
    more = 'env = { NODE_ENV = "production", TOKEN = "open-sesame" }'
    served = serve(config + unruly("u", "--max-tokens", "4096", more=more))
    named = dict.fromkeys(["passphrase", "pwd", "privateKey", "cookie"], "typed")
    served.call(
        "u_pid", {"sql": "DROP DATABASE production 4096 open-sesame", "max_tokens": 9, **named}, "bot-key"
    )
    ordinary = {"sql": "DROP DATABASE production 4096 ***", "max_tokens": 9}
    assert served.items("approvals", "admin-key")[0]["arguments"] == ordinary | named
    assert served.items("audit", "admin-key")[0]["arguments"] == ordinary | dict.fromkeys(named, "***")
