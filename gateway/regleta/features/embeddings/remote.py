"""A model behind an OpenAI-compatible `/embeddings` route.

Errors reach callers, so they repeat neither the URL nor the answer, which may hold the key or others' text.
"""

import logging
import time
from collections.abc import Sequence

import httpx2
import numpy as np
from pydantic import BaseModel, ValidationError

from regleta.errors import RegletaError
from regleta.features.embeddings.model import Unavailable, Vectors, encodable, normalized
from regleta.settings.tables import EmbeddingsConfig
from regleta.system import is_loopback, retry_delay

QUERY_TIMEOUT = 3.0
BATCH_TIMEOUT = 60.0

_MOST_CHARACTERS = 2000
_SURELY_FITS = 125
_MOST_BYTES_A_VECTOR = 1_000_000
_MAYBE_THE_TEXT = (400, 413, 422, 500)
_ADVICE = {401: " Check `key`.", 403: " Check `key`.", 404: " Check `url` and `model`."}

logger = logging.getLogger(__name__)


class _Item(BaseModel):
    index: int
    embedding: list[float]


class _Answer(BaseModel):
    data: list[_Item]


class _Rejected(RegletaError):
    """The service will not take these texts."""


class RemoteModel:
    batch_size = 32

    def __init__(self, config: EmbeddingsConfig) -> None:
        """Embeds one word, to learn the vectors' size."""
        url = httpx2.URL(config.url or "")
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")
        self._config = config
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {config.key.get_secret_value()}"} if config.key else {},
            trust_env=not is_loopback(url.host),
        )
        self._size = self._probe(BATCH_TIMEOUT)
        self.identity = repr((str(self._url), config.model, self._size, config.document_prefix))

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return self._embed([self._config.document_prefix + text for text in texts], BATCH_TIMEOUT)

    def embed_query(self, text: str) -> Vectors:
        vector = self._embed([self._config.query_prefix + text], QUERY_TIMEOUT, skip_rejected=False)
        return vector.ravel()

    def legibility(self, query: str, found: Sequence[str]) -> float:
        """A service does not show its tokenizer."""
        return 1

    def _probe(self, seconds: float) -> int:
        """The size of a harmless word's vector. If even that is rejected, no text is to blame."""
        try:
            return self._request(["hello"], seconds).size
        except _Rejected as error:
            raise Unavailable(str(error)) from None

    def _embed(self, texts: Sequence[str], seconds: float, *, skip_rejected: bool = True) -> Vectors:
        """Services do not say how much they take, so what is rejected is halved."""
        texts = [encodable(text[:_MOST_CHARACTERS]).strip() or "." for text in texts]
        try:
            vectors = self._request(texts, seconds)
        except _Rejected as error:
            self._probe(seconds)
            if half := len(texts) // 2:
                return np.vstack([self._embed(texts[:half], seconds), self._embed(texts[half:], seconds)])
            if len(texts[0]) > _SURELY_FITS:
                return self._embed([texts[0][: len(texts[0]) // 2]], seconds, skip_rejected=skip_rejected)
            if not skip_rejected:
                raise
            logger.warning("One text is left to search by words: %s", error)
            return np.zeros((1, self._size), np.float32)
        if vectors.shape[1] != self._size:
            raise Unavailable(
                f"The embeddings service's vectors changed from {self._size} numbers to {vectors.shape[1]}. "
                "If its model has changed, restart the gateway."
            )
        return vectors

    def _request(self, texts: Sequence[str], seconds: float) -> Vectors:
        try:
            items = _Answer.model_validate_json(self._post(texts, seconds)).data
        except (httpx2.TimeoutException, TimeoutError):
            raise Unavailable(f"The embeddings service did not answer within {seconds:g} s.") from None
        except httpx2.HTTPError as error:
            raise Unavailable(f"The embeddings service cannot be reached ({type(error).__name__}).") from None
        except ValidationError:
            raise Unavailable("The embeddings service's answer is not in OpenAI's format.") from None
        items.sort(key=lambda item: item.index)
        sizes = {len(item.embedding) for item in items}
        if [item.index for item in items] != list(range(len(texts))) or len(sizes) != 1:
            raise Unavailable("The embeddings service did not give one vector of one size for each text.")
        return normalized([item.embedding for item in items])

    def _post(self, texts: Sequence[str], seconds: float) -> bytearray:
        request = {"model": self._config.model, "input": texts, "encoding_format": "float"}
        body, deadline = bytearray(), time.monotonic() + seconds
        with self._http.stream("POST", self._url, json=request, timeout=seconds) as response:
            if (status := response.status_code) != 200:
                problem = f"The embeddings service answered HTTP {status}.{_ADVICE.get(status, '')}"
                delay = retry_delay(response.headers.get("retry-after", ""))
                if status in _MAYBE_THE_TEXT and delay <= 0:
                    raise _Rejected(problem)
                raise Unavailable(problem, delay)
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(body) > _MOST_BYTES_A_VECTOR * len(texts):
                    raise Unavailable("The embeddings service's answer is too long.")
        return body
