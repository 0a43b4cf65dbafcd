"""Search by meaning: the service behind `[embeddings]`. Only its other files import the extra's libraries."""

from regleta.errors import require_extra
from regleta.settings.tables import EmbeddingsConfig


def check_installed(config: EmbeddingsConfig) -> None:
    for_local_models = () if config.url else ("huggingface_hub", "onnxruntime", "tokenizers")
    require_extra("semantic", "[embeddings]", "numpy", *for_local_models)
