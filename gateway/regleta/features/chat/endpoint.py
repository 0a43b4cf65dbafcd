"""The model's server: where it is, its streams, and its failures in words that say what to do."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import openai
from pydantic import HttpUrl, ValidationError

from regleta.errors import RegletaError, reason
from regleta.features.chat.step import Item
from regleta.logs import printable
from regleta.masking import Secrets

_DEFAULT_URL = "https://api.openai.com/v1"
_DEFAULT_MODEL = "gpt-6.2-sol"
_LONGEST_MESSAGE = 500
_MOST_MEGABYTES = 256


class Endpoint:
    def __init__(self, variables: Mapping[str, str], model: str | None) -> None:
        key = variables.get("OPENAI_API_KEY", "").strip()
        url = variables.get("OPENAI_BASE_URL", "").strip()
        if not (key or url):
            raise RegletaError(
                "Set OPENAI_API_KEY in the environment or in .env, or OPENAI_BASE_URL for another server."
            )
        if not (key.isascii() and key.isprintable()):
            raise RegletaError("OPENAI_API_KEY has a character that no key has. Paste it again.")
        url = url or _DEFAULT_URL
        try:
            base_url = str(HttpUrl(url))
        except ValidationError:
            raise RegletaError("OPENAI_BASE_URL must be a URL such as http://localhost:8000/v1.") from None
        self.model = model or variables.get("OPENAI_MODEL") or _DEFAULT_MODEL
        # The SDK insists on a key, though a local server seldom wants one.
        self.client = openai.AsyncOpenAI(api_key=key or "unset", base_url=base_url)
        self._secrets = Secrets([key])
        self._where = self._shown(url)

    async def stream(
        self, request: Awaitable[openai.AsyncStream[Any]], take: Callable[[Item], None], *, if_missing: str
    ) -> None:
        """Hand each event to `take` as plain data: compatible servers stray from the SDK's types."""
        try:
            async with await request as events:
                async for event in events:
                    if events.response.num_bytes_downloaded > _MOST_MEGABYTES * 2**20:
                        raise RegletaError(f"The model's stream is longer than {_MOST_MEGABYTES} MB.")
                    if isinstance(event, openai.BaseModel):
                        take(event.to_dict(mode="json", warnings=False))
        except openai.APIStatusError as error:
            raise RegletaError(self._explain_status(error, if_missing)) from None
        except openai.APIConnectionError as error:
            cause = self._shown(reason(error.__cause__ or error))
            raise RegletaError(f"The connection to {self._where} failed: {cause}") from None
        except openai.APIError as error:
            raise self.failure(error.message) from None
        except ValueError as error:
            raise RegletaError(
                f"Cannot exchange JSON with {self._where}: {self._shown(str(error))}"
            ) from None

    def failure(self, message: object) -> RegletaError:
        return RegletaError(f"{self._where} failed while answering: {self._shown(str(message))}")

    def _explain_status(self, error: openai.APIStatusError, if_missing: str) -> str:
        status = error.status_code
        if status == 401:
            # The server's own message quotes a part of the key.
            return f"{self._where} answered 401. Check OPENAI_API_KEY."
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        hint = {
            404: f" Check OPENAI_BASE_URL and --model ({self.model}). {if_missing}",
            429: " Wait and ask again, or check the account's quota.",
        }.get(status, "")
        detail = self._shown(str(said or error.response.reason_phrase)).removesuffix(".")
        return f"{self._where} answered {status}: {detail}.{hint}"

    def _shown(self, text: str) -> str:
        return printable(self._secrets.storable(text, _LONGEST_MESSAGE))
