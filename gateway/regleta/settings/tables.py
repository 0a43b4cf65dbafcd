"""The config's tables: `[mounts.NAME]`, `[agents.NAME]`, `[groups.NAME]`, `[embeddings]` and `[oidc]`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    model_validator,
)

from regleta.settings.credentials import secrets_in, with_flags

_OWN_KEYS = {
    "plugin": {"settings"},
    "command": {"args", "env", "inherit_env", "cwd", "sandbox", "account", "protocol", "start"},
    "url": {"transport", "headers", "oauth", "account", "forward_identity", "protocol", "start"},
}

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_RATE = re.compile(rf"([1-9][0-9]{{0,11}}) *(?:/|per) *({'|'.join(_SECONDS)})s?")


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise ValueError("a URL starts with http:// or https://, and has a host and a valid port")
    return url


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise ValueError(f"the header {name!r} must have a plain name, and ASCII text on one line")
    return {name: value.strip() for name, value in headers.items()}


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Url = Annotated[str, AfterValidator(check_url)]
Sensitive = Literal["secrets", "cards", "ibans", "ssns", "emails", "phones"]
ResultSize = Annotated[ByteSize, Field(ge=1000)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class OAuthConfig(Table):
    issuer: Url
    client_id: str
    client_secret: SecretStr = Field(min_length=1)
    scopes: list[str] = []
    resource: str | None = None
    allow_insecure_http: bool = False


class SandboxConfig(Table):
    read: list[Path] = []
    write: list[Path] = []
    network: bool = False


def _check_tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,128}", name):
        raise ValueError("a tool's name has 1 to 128 ASCII letters, digits, underscores and hyphens")
    return name


def _check_json(values: dict[str, Any]) -> dict[str, Any]:
    for name, value in values.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError(f"JSON cannot carry the value of {name!r}; write it in quotes") from None
    return values


class ToolOverride(Table):
    name: Annotated[str, AfterValidator(_check_tool_name)] | None = None
    description: str | None = None
    hidden: bool = False
    read_only: bool | None = None
    fixed: Annotated[dict[str, Any], AfterValidator(_check_json)] = Field({}, repr=False)


def _check_new_names(tools: dict[str, ToolOverride]) -> dict[str, ToolOverride]:
    owners: dict[str, str] = {}
    for own, tool in tools.items():
        if not tool.hidden and (first := owners.setdefault(tool.name or own, own)) != own:
            raise ValueError(f"{first!r} and {own!r} would both be named {tool.name or own!r}; rename one")
    return tools


class MountConfig(Table):
    plugin: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict, repr=False)

    command: str | None = Field(None, min_length=1)
    args: list[str] = Field([], repr=False)
    env: dict[str, str] = Field({}, repr=False)
    inherit_env: list[str] = []
    cwd: Path | None = None
    sandbox: SandboxConfig | None = None

    url: Url | None = Field(None, repr=False)
    transport: Literal["http", "sse"] | None = None
    headers: Annotated[dict[str, str], AfterValidator(_check_headers)] = Field({}, repr=False)
    oauth: OAuthConfig | None = None
    forward_identity: bool = False
    account: Literal["oauth", "token"] | None = None

    protocol: Literal["auto", "legacy"] = "auto"
    enabled: bool = True
    required: bool | None = None
    prefix: bool = True
    pin: bool = False
    timeout: Seconds = 60
    max_concurrency: int = Field(256, ge=1)
    isolation: Literal["shared", "agent"] = "shared"
    start: Literal["always", "on-demand"] = "always"
    idle_timeout: Seconds = 600

    description: str | None = None
    tools: Annotated[dict[str, ToolOverride], AfterValidator(_check_new_names)] = {}
    redact: list[Sensitive] = []
    max_result: ResultSize | None = None

    @model_validator(mode="before")
    @classmethod
    def _spare_a_disabled_url(cls, table: Any) -> Any:
        """A disabled mount's variables are not expanded, so its URL may still be one."""
        if isinstance(table, dict) and table.get("enabled") is False and "url" in table:
            return {key: value for key, value in table.items() if key != "oauth"} | {"url": "http://disabled"}
        return table

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = [key for key in _OWN_KEYS if getattr(self, key) is not None]
        if len(kinds) != 1:
            found = f"it sets {' and '.join(kinds)}" if kinds else "it does not say what to mount"
            raise ValueError(f"{found}; set one of plugin, command (a local server) or url (a remote one)")
        foreign = self.model_fields_set & (set[str]().union(*_OWN_KEYS.values()) - _OWN_KEYS[kinds[0]])
        if foreign:
            raise ValueError(f"{min(foreign)} does not go with {kinds[0]}")
        if self.command and self.account == "oauth":
            raise ValueError('account = "oauth" needs a url; a command takes account = "token"')
        if self.command and self.account and not any("{token}" in value for value in self.env.values()):
            raise ValueError('account = "token" needs a place for it, such as env = { API_KEY = "{token}" }')
        if self.account == "token" and self.oauth:
            raise ValueError('oauth does not go with account = "token"; remove it, or set account = "oauth"')
        if self.account == "oauth" and "authorization" in map(str.lower, self.headers):
            raise ValueError(
                'account = "oauth" sends the Authorization header itself; remove it from headers'
            )
        return self

    @property
    def kind(self) -> Literal["plugin", "stdio", "http", "sse"]:
        if self.url is None:
            return "stdio" if self.command else "plugin"
        return self.transport or ("sse" if urlsplit(self.url).path.rstrip("/").endswith("/sse") else "http")

    def runs_the_same_as(self, other: "MountConfig") -> bool:
        """Whether they differ only in what the gateway applies around the server."""
        aside = dict.fromkeys(("description", "tools", "redact", "max_result"))
        return self.model_copy(update=aside) == other.model_copy(update=aside)

    def secrets(self) -> Iterator[str]:
        named: list[tuple[object, str]] = [
            *((table, "") for table in (self.settings, self.env, self.headers, self.url)),
            *with_flags(self.args),
            *((tool.fixed, "") for tool in self.tools.values()),
        ]
        found = (secret for value, name in named for secret in secrets_in(value, name))
        # A disabled mount's variables are not expanded, and a variable's name is no secret.
        yield from (secret for secret in found if self.enabled or "${" not in secret)
        if self.oauth:
            yield self.oauth.client_secret.get_secret_value()


@dataclass(frozen=True, slots=True)
class Rate:
    calls: int
    unit: str
    seconds: int

    def __str__(self) -> str:
        return f"{self.calls}/{self.unit}"


def _parse_rate(text: object) -> Rate:
    if not (found := _RATE.fullmatch(str(text).strip().lower())):
        raise ValueError('a rate is a number of calls per second, minute, hour or day, such as "60/minute"')
    return Rate(int(found[1]), found[2], _SECONDS[found[2]])


def _check_key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", key.get_secret_value()):
        raise ValueError("a key is one or more ASCII characters, with no spaces")
    return key


Key = Annotated[SecretStr, AfterValidator(_check_key)]


class GrantConfig(Table):
    """The keys that an agent and a group share."""

    allow: list[str] = Field([])
    deny: list[str] = Field([])
    approve: list[str] = Field([])
    approves: list[str] = Field([])
    approval_wait: float | None = Field(None, ge=0, le=3600)
    rate: Annotated[Rate, PlainValidator(_parse_rate)] | None = None
    scopes: list[str] = Field([])
    admin: bool = False
    discovery: Literal["list", "search", "code"] = "list"
    arguments: dict[str, dict[str, list[str]]] = {}
    read_only: bool = False
    redact: list[Sensitive] = []
    max_result: ResultSize | None = None


class AgentConfig(GrantConfig):
    key: Key | None = None
    groups: list[str] = []


class GroupConfig(GrantConfig):
    members: list[str] = []


def any_case(name: str) -> str:
    """In lower case, but for look-alikes: `lower` and `casefold` would turn the Kelvin sign into a k."""
    if name.isascii():
        return name.lower()
    return "".join(letter.lower() if letter.lower().upper() == letter else letter for letter in name)


def group_key(name: str) -> str:
    """What is the same in each spelling of a group. Keycloak sends `eng` as the path `/eng`."""
    return any_case(name).removeprefix("/")


def _check_scope(scope: str) -> str:
    if not re.fullmatch(r"[!#-\[\]-~]+", scope):
        raise ValueError('a scope has no spaces or quotes; list each by itself, as in ["openid", "email"]')
    return scope


def _check_issuer(issuer: str) -> str:
    parts = urlsplit(issuer)
    if "@" in parts.netloc or "?" in issuer or "#" in issuer or "/.well-known/" in parts.path:
        raise ValueError("an issuer is its tokens' iss claim: a URL with no user, query or /.well-known part")
    return issuer


class EmbeddingsConfig(Table):
    model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    url: Url | None = Field(None, repr=False)
    key: SecretStr | None = None
    query_prefix: str = ""
    document_prefix: str = ""

    @model_validator(mode="after")
    def _check_service(self) -> Self:
        if self.url and "model" not in self.model_fields_set:
            raise ValueError("with `url`, set `model` to the service's name for it")
        if self.key and not self.url:
            raise ValueError("`key` is for a service, so set `url` too")
        if self.key and not re.fullmatch("[!-~]+", self.key.get_secret_value()):
            raise ValueError("`key` must be ASCII, with no spaces or line breaks")
        return self

    def secrets(self) -> Iterator[str]:
        yield from secrets_in(self.url)
        if self.key:
            yield self.key.get_secret_value()


class OidcConfig(Table):
    issuer: Annotated[Url, AfterValidator(_check_issuer)]
    audience: str | None = Field(None, min_length=1)
    """Without it, no token of the issuer's is taken, and people only sign in."""
    claim: str = Field("sub", min_length=1)
    groups_claim: str = Field("groups", min_length=1)
    scopes: list[Annotated[str, AfterValidator(_check_scope)]] = []
    hosted_domain: str | None = Field(None, min_length=1)
    client_id: str | None = Field(None, min_length=1)
    client_secret: SecretStr | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _check_use(self) -> Self:
        if self.client_secret and not self.client_id:
            raise ValueError("client_secret needs client_id")
        return self
