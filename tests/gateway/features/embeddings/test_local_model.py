"""The default model itself, from the hub or its cache."""

import json
import shutil

import huggingface_hub
import pytest

from regleta.features.embeddings import local
from regleta.features.embeddings.embedder import load_model, load_warnings
from regleta.settings.tables import EmbeddingsConfig
from tests.support.requirements import require


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    try:
        return load_model(EmbeddingsConfig(), tmp_path_factory.mktemp("base"))
    except local.Unavailable as error:
        require(False, str(error))


def test_meaning_finds_what_words_miss_and_nonsense_stays_under_the_floor(model, new_service):
    index = new_service(lambda *_: model).index()
    index.update(
        {"car": "Parking is free.", "pay": "Severance is paid when employment ends.", "odd": "\ud800"}
    )
    assert index.wait(30)
    found = index.rank("What happens if I get laid off")
    assert (found.keys[0], found.weight) == ("pay", 1)
    assert found.scores[0] > found.floor > index.rank("quantum chromodynamics").scores[0]
    assert index.rank("我被解雇了怎么办").keys == ()


@pytest.mark.parametrize(("language", "least", "most"), [("en", 0.95, 1), ("es", 0, 0.02), ("zh", 0, 0)])
def test_a_language_that_the_model_lacks_has_no_weight(model, data, language, least, most):
    articles = json.loads((data / f"retrieval/xquad/xquad.{language}.json").read_bytes())["data"]
    weights = [
        model.legibility(parts[0]["qas"][0]["question"], [part["context"] for part in parts])
        for parts in (article["paragraphs"] for article in articles)
    ]
    assert least <= sum(weights) / len(weights) <= most


def test_jargon_keeps_some_weight(model):
    assert model.legibility("postgres autovacuum bloat", ["Dead rows make the table grow."]) >= 0.5


def test_a_cached_model_needs_no_hub_and_a_folders_declarations_count(model, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "model_info", None)
    folder = shutil.copytree(local._folder(EmbeddingsConfig().model, tmp_path), tmp_path / "own")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "find "}}')
    own = load_model(EmbeddingsConfig(model="own"), tmp_path)
    asked = own.embed_query("red apples and more words")
    assert asked == pytest.approx(own.embed_documents(["find red apples"])[0])
    assert asked @ model.embed_query("find red apples") < 0.9
    assert own.identity != model.identity


@pytest.mark.parametrize(("name", "why"), [(".", "has no ONNX file"), ("./absent", "neither a folder nor")])
def test_a_model_that_cannot_be_used_says_why(tmp_path, name, why):
    assert why in load_warnings(EmbeddingsConfig(model=name), tmp_path)[0]
