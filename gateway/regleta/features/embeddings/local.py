"""An ONNX model in this process, from a folder or the Hugging Face hub."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from regleta.errors import reason
from regleta.features.embeddings.model import Unavailable, Vectors, encodable, normalized
from regleta.settings.tables import EmbeddingsConfig

# The libraries read these as they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

import onnxruntime  # type: ignore[import-untyped]
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_TOKENIZER_CONFIG = "tokenizer_config.json"
_LENGTH = "sentence_bert_config.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_DECLARATIONS = (_TOKENIZER, _TOKENIZER_CONFIG, _LENGTH, _POOLING, _PROMPTS)

_POOLS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
}
_USUAL_TOKENS = 256
_MOST_TOKENS = 2048
_MOST_CHARACTERS = 16 * _MOST_TOKENS
_HUB_TIMEOUT = 20

_WORD = re.compile(r"[^\W\d_]{2,}")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SAMPLE = 400
_MULTILINGUAL_VOCABULARY = 100_000


class LocalModel:
    batch_size = 8

    def __init__(self, config: EmbeddingsConfig, base_dir: Path) -> None:
        folder = _folder(config.model, base_dir)
        network = _choose_network(config.model, lambda name: (folder / name).is_file())

        def declared(name: str) -> dict[str, Any]:
            return json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}

        tokenizer_config, prompts = declared(_TOKENIZER_CONFIG), declared(_PROMPTS).get("prompts") or {}
        # A tokenizer's limit is what the network can take, which is often more than it was trained on.
        usual = min(tokenizer_config.get("model_max_length") or _USUAL_TOKENS, _USUAL_TOKENS)
        length = min(declared(_LENGTH).get("max_seq_length") or usual, _MOST_TOKENS)
        tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(length)
        self._tokenizer = tokenizer.compile()
        self.legibility = _Legibility(self._tokenizer)

        self._pooling = _pooling(declared(_POOLING))
        self._query_prefix = config.query_prefix or prompts.get("query") or ""
        self._document_prefix = (
            config.document_prefix or prompts.get("document") or prompts.get("passage") or ""
        )

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Each run stays on its caller's thread, so none waits for another.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(folder / network, options, ["CPUExecutionProvider"])
        self._inputs = [it.name for it in self._session.get_inputs()]
        outputs = [it.name for it in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

        files = [*sorted(folder.glob(f"{network}*")), folder / _TOKENIZER]
        self.identity = repr((*map(_digest, files), length, self._pooling, self._document_prefix))

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        # One at a time: padding wastes work, and a quantized model's vectors would depend on the batch.
        return normalized([self._embed(self._document_prefix + text) for text in texts])

    def embed_query(self, text: str) -> Vectors:
        return normalized([self._embed(self._query_prefix + text)]).ravel()

    def _embed(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(encodable(text[:_MOST_CHARACTERS])).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        wanted = {name: value for name, value in inputs.items() if name in self._inputs}
        output: Vectors = self._session.run([self._output], wanted)[0][0]
        return _POOLS[self._pooling](output) if output.ndim == 2 else output


class _Legibility:
    """Tells from its tokenizer how well a model reads, as a vocabulary holds the words that it learnt from.

    A language that the model lacks falls into fragments. So does a few words' jargon, which it reads fairly
    well, so a query in fragments only halves the weight. The longer texts that were found tell them apart.
    """

    def __init__(self, tokenizer: CompiledTokenizer) -> None:
        self._tokenizer = tokenizer
        self._tokens = lru_cache(20_000)(self._count_tokens)
        # One vocabulary for many languages has most words of each in fragments, and reads them so.
        self._is_multilingual = tokenizer.get_vocab_size() > _MULTILINGUAL_VOCABULARY

    def __call__(self, query: str, found: Sequence[str]) -> float:
        if self._is_multilingual:
            return 1
        known = self._share([query], lambda word: self._tokens(word) <= len(word) * 0.75)
        return known * (1 + self._share([query], self._is_whole)) / 2 * self._share(found, self._is_whole)

    def _share(self, texts: Sequence[str], counts: Callable[[str], bool]) -> float:
        """0 if under 45% of the letters are in words that count, rising to 1 at 65%."""
        words = [word for text in texts for word in _WORD.findall(_CAMEL_HUMP.sub(" ", text[:_SAMPLE]))]
        share = sum(map(len, filter(counts, words))) / max(sum(map(len, words)), 1)
        return float(np.interp(share, (0.45, 0.65), (0, 1)))

    def _is_whole(self, word: str) -> bool:
        return self._tokens(word) == 1

    def _count_tokens(self, word: str) -> int:
        """A word with an unknown token counts as spelt out. Some vocabularies hold a word with its space."""
        ids = self._tokenizer.encode(f" {word}", add_special_tokens=False).ids
        return len(ids) if self._tokenizer.added_tokens.keys().isdisjoint(ids) else len(word)


def _folder(model: str, base_dir: Path) -> Path:
    folder = base_dir / Path(model).expanduser()
    if folder.is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        raise Unavailable(f"The model {model!r} is neither a folder nor a hub name, which is OWNER/NAME.")
    return _from_hub(model)


def _from_hub(model: str) -> Path:
    """A model in the hub's cache is used as it is, with no request."""
    import huggingface_hub as hub

    def cached(name: str) -> bool:
        return isinstance(hub.try_to_load_from_cache(model, name), str)

    try:
        if not (cached(_TOKENIZER) and any(map(cached, _NETWORKS))):
            files = [it.rfilename for it in hub.model_info(model, timeout=_HUB_TIMEOUT).siblings or ()]
            network = _choose_network(model, files.__contains__)
            parts = [name for name in files if name in _DECLARATIONS or name.startswith(network)]
            # The network comes last, so that a download that was cut short is not taken for whole.
            for name in sorted(parts, key=network.__eq__):
                hub.hf_hub_download(model, name)
        return Path(hub.hf_hub_download(model, _TOKENIZER, local_files_only=True)).parent
    except Unavailable:
        raise
    except Exception as error:
        raise Unavailable(
            f"The model {model!r} is not a folder, and could not be downloaded ({reason(error)[:200]})."
        ) from error


def _choose_network(model: str, has: Callable[[str], bool]) -> str:
    network = next(filter(has, _NETWORKS), None)
    if network is None or not has(_TOKENIZER):
        raise Unavailable(
            f"The model {model!r} has no {_TOKENIZER if network else 'ONNX file (onnx/model.onnx)'}. "
            "Name an ONNX export, such as Xenova/all-MiniLM-L6-v2, or serve the model and set `url`."
        )
    return network


def _pooling(declared: dict[str, Any]) -> str:
    """Sentence Transformers writes either a name or a flag for each mode, like `pooling_mode_cls_token`."""
    flags = [
        re.sub("^pooling_mode_|_tokens?$", "", key)
        for key, is_on in declared.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    mode = str(declared.get("pooling_mode") or " and ".join(flags) or "mean")
    if mode not in _POOLS:
        raise Unavailable(f"The model pools by {mode}, which is not one of {', '.join(_POOLS)}.")
    return mode


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
