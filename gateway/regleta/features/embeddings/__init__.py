"""Search by meaning: the service behind `[embeddings]`. Only its other files import the extra's libraries."""

from importlib.util import find_spec

from regleta.errors import ConfigError
from regleta.settings.tables import EmbeddingsConfig


def check_installed(config: EmbeddingsConfig) -> None:
    """Raises a `ConfigError` if a library that this config needs is missing. It loads none."""
    for_local_models = () if config.url else ("huggingface_hub", "onnxruntime", "tokenizers")
    if not all(map(find_spec, ("numpy", *for_local_models))):
        raise ConfigError(
            "[embeddings] needs some libraries. Install regleta's `semantic` extra: regleta[semantic]."
        )
