"""The hooks and settings: the one place where the layers are wired together."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from regleta import MountContext, RegletaError, hookimpl
from regleta_openapi.domain.http import HEADER_NAME, HEADER_VALUE, origin_of
from regleta_openapi.domain.security import Client, Login

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

Method = Annotated[
    Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda method: str(method).upper()),
]


class CredentialTable(BaseModel):
    username: str | None = None
    password: SecretStr | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    token_url: str | None = None
    scopes: list[str] | None = None
    audience: str | None = None

    @model_validator(mode="after")
    def _be_a_login_or_a_client(self) -> Self:
        given = self.model_fields_set
        is_client = self.client_id and self.client_secret and given.isdisjoint({"username", "password"})
        if not is_client and given != {"username", "password"}:
            raise ValueError("give a string, or username and password, or client_id and client_secret")
        if ":" in (self.username or ""):
            raise ValueError("HTTP Basic allows no colon in a username")
        if self.token_url is not None and not origin_of(self.token_url):
            raise ValueError("token_url must be an http:// or https:// address")
        return self


def _read_credential(value: object) -> SecretStr | CredentialTable:
    """A plain union would complain of both forms at once."""
    if isinstance(value, dict):
        return CredentialTable.model_validate(value, extra="forbid")
    if not isinstance(value, str) or not value.strip():
        raise ValueError("give a string that is not empty, or a table")
    return SecretStr(value)


CredentialSetting = Annotated[SecretStr | CredentialTable, BeforeValidator(_read_credential)]


class Settings(BaseModel):
    spec: str = Field(min_length=1, description="A file or URL: OpenAPI 3.0, 3.1 or Swagger 2")
    base_url: str | None = Field(None, description="Where the API is; it replaces the spec's `servers`")
    headers: dict[str, SecretStr] = Field({}, description="Sent with each request to the API's origin")
    credentials: dict[str, CredentialSetting] = Field(
        {}, description="By the name of a security scheme: a key or token, a login, or an OAuth client"
    )
    include: list[str] = Field(
        ["*"], description="The operations to serve, as globs on an operationId, a `/path` or a `tag:name`"
    )
    methods: list[Method] = Field(["GET"], min_length=1, description="The HTTP methods to serve")
    timeout: float = Field(30, gt=0, allow_inf_nan=False, description="Seconds for a whole request")
    max_response_bytes: int = Field(2**20, ge=1, description="The largest answer, once decompressed")
    allow_slashes: bool = Field(False, description="Whether a path argument may hold a slash, sent as %2F")

    @field_validator("headers")
    @classmethod
    def _refuse_what_http_cannot_carry(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        # Refused here, because the HTTP library's own complaint would quote the secret.
        for name, value in headers.items():
            if not HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name has no spaces or colons; write it as { Name = 'value' }")
            if not HEADER_VALUE.fullmatch(value.get_secret_value().strip()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
        return headers


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> "MCPServer":
    # Imported here, so that commands which start no mount do not load the SDK.
    from regleta_openapi.adapters.documents import Documents
    from regleta_openapi.adapters.web import HttpClient
    from regleta_openapi.application import Selection, read_api
    from regleta_openapi.domain.http import SpecError
    from regleta_openapi.server import ApiServer

    settings = context.settings
    headers = {name: value.get_secret_value().strip() for name, value in settings.headers.items()}
    credentials = {name: _revealed(given) for name, given in settings.credentials.items()}
    selection = Selection(settings.methods, settings.include)
    try:
        with Documents(settings.spec, context.base_dir, settings.base_url, headers) as documents:
            api = read_api(documents, selection, settings.base_url, headers.keys(), credentials)
    except SpecError as error:
        raise RegletaError(str(error)) from None
    client = HttpClient(api.origin, headers, credentials, settings.timeout, settings.max_response_bytes)
    return ApiServer(context.name, api, client, allow_slashes=settings.allow_slashes)


def _revealed(given: SecretStr | CredentialTable) -> str | Login | Client:
    if isinstance(given, SecretStr):
        return given.get_secret_value().strip()
    if given.client_id and given.client_secret:
        scopes = None if given.scopes is None else tuple(given.scopes)
        secret = given.client_secret.get_secret_value()
        return Client(given.client_id, secret, given.token_url, scopes, given.audience)
    return Login(given.username or "", given.password.get_secret_value() if given.password else "")
