import pytest

from regleta.features.embeddings import service
from regleta.features.embeddings.service import EmbeddingService
from regleta.settings.tables import EmbeddingsConfig


@pytest.fixture
def new_service(tmp_path, monkeypatch):
    """`new_service(load, **config)`. A test's services share a cache, as workers do."""
    monkeypatch.setattr(service, "FIRST_RETRY", 0.01)
    made = []

    def new(*load, **config):
        made.append(EmbeddingService(tmp_path / "cache", tmp_path, *load))
        made[-1].configure(EmbeddingsConfig(**config))
        return made[-1]

    yield new
    for each in made:
        each.close()
