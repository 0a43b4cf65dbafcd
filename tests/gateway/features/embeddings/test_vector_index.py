"""The index, its cache and its background work, on a model whose vectors are random but fixed."""

import random
import threading
import time
import zlib

import numpy as np
import pytest

from regleta.features.embeddings.cache import VectorCache
from regleta.features.embeddings.model import Unavailable, normalized
from regleta.ranking import Ranking, fuse
from regleta.settings.tables import EmbeddingsConfig

TEXTS = {number: f"text {number}" for number in range(40)}


class RandomModel:
    batch_size = 4

    def __init__(self, identity="one"):
        self.identity, self.embedded, self.working = identity, [], threading.Event()
        self.working.set()

    def __call__(self, config, base_dir):
        return self

    def embed_query(self, text):
        seed = zlib.crc32(f"{self.identity}{text}".encode())
        return normalized(np.random.default_rng(seed).normal(size=(1, 16)))[0]

    def embed_documents(self, texts):
        assert self.working.wait(10)
        self.embedded += [text for text in texts if text.startswith("text")]
        return np.array([*map(self.embed_query, texts)])

    def legibility(self, query, found):
        return 1


def filled(service, texts=TEXTS):
    index = service.index()
    index.update(texts)
    assert index.wait(10)
    return index


def test_fusion_weighs_places_and_ignores_a_ranking_of_no_weight():
    assert fuse(("ab", 1), ("bc", 2), ("z", 0), k=1) == pytest.approx({"b": 4 / 3, "c": 2 / 3, "a": 1 / 2})
    assert list(fuse(("ab", 1), ("bc", 2))) == ["b", "c", "a"]


def test_a_ranking_is_the_exact_one_after_any_update_and_among_any_keys(new_service):
    model, chance = RandomModel(), random.Random(1)
    index, texts = new_service(model).index(), {}
    for step in range(24):
        if step % 12:
            added = {chance.randrange(99): f"text {chance.randrange(200)}" for _ in range(2)}
            removed = chance.sample(range(99), 2)
            index.amend(added, removed)
            texts = {key: text for key, text in texts.items() if key not in removed} | added
        else:
            texts = {key: f"text {chance.randrange(200)}" for key in chance.sample(range(99), 50)}
            index.update(texts)
        among, limit = chance.choice([None, set(chance.sample(range(99), 20))]), chance.randint(1, 60)
        assert index.wait(10)
        score = {key: model.embed_query(text) @ model.embed_query("q") for key, text in texts.items()}
        allowed = texts.keys() & (among or texts)
        found = index.rank("q", limit, among)
        best = pytest.approx(sorted(map(score.get, allowed), reverse=True)[:limit], abs=1e-5)
        assert found.scores == best
        assert [score[key] for key in found.keys] == best
        assert allowed >= set(found.keys)
    assert len(model.embedded) == len(set(model.embedded))


@pytest.mark.anyio
async def test_a_query_does_not_wait_for_indexing_nor_find_a_text_that_has_gone(new_service):
    model = RandomModel()
    index = filled(new_service(model))
    model.working.clear()
    index.update({key: text for key, text in TEXTS.items() if key != 1} | {0: "text changed"})
    found = await index.arank("text 5")
    assert (found.keys[0], set(found.keys), index.ready) == (5, set(TEXTS) - {0, 1}, False)
    assert "latest changes" in found.notice
    index.update({key: f"{text} again" for key, text in TEXTS.items()})
    assert index.rank("text 5").keys == ()
    assert "not ready yet" in index.rank("text 5").notice
    model.working.set()
    assert index.wait(10)
    assert index.rank("text 5 again").notice is None


def test_a_failed_load_is_said_and_retried(new_service, caplog):
    mended = threading.Event()

    def load(config, base_dir):
        if not mended.is_set():
            raise Unavailable("No network.")
        return RandomModel()

    index = new_service(load).index()
    index.update(TEXTS)
    assert not index.wait(10)
    assert "No network." in index.rank("text 3").notice
    mended.set()
    deadline = time.monotonic() + 10
    while not index.ready and time.monotonic() < deadline:
        time.sleep(0.01)
    assert index.rank("text 3").keys[0] == 3
    assert caplog.text.count("No network.") == 1


def test_a_new_model_never_meets_the_old_ones_vectors(new_service):
    models = {name: RandomModel(name) for name in ("one", "two")}
    service = new_service(lambda config, _: models[config.model], model="one")
    index = filled(service)
    assert index.rank("text 7").keys[0] == 7
    models["two"].working.clear()
    service.configure(EmbeddingsConfig(model="two"))
    assert index.rank("text 7").keys == ()
    models["two"].working.set()
    assert index.wait(10)
    found = index.rank("text 7")
    assert (found.keys[0], found.scores[0]) == (7, pytest.approx(1, abs=1e-5))
    assert len(models["two"].embedded) == len(TEXTS)
    service.configure(None)
    assert index.rank("text 7") == Ranking()


def test_services_on_one_folder_embed_each_text_once_between_them(new_service):
    model = RandomModel()
    indexes = [new_service(model).index() for _ in range(3)]
    for index in indexes:
        index.update(TEXTS)
    assert all(index.wait(10) for index in indexes)
    assert sorted(model.embedded) == sorted(TEXTS.values())


def test_the_cache_is_bounded_and_replaces_a_damaged_file(tmp_path):
    cache, vector = VectorCache(tmp_path, 200_000), np.ones(384, np.float32)
    (tmp_path / "vectors.db").write_bytes(b"damaged" * 1000)
    assert cache.get("m", ["0"]) == {}
    for start in range(0, 600, 20):
        cache.put("m", {str(number): vector for number in range(start, start + 20)})
    assert list(cache.get("m", ["0", "599"])) == ["599"]
    assert cache.get("another", ["599"]) == {}
    assert (tmp_path / "vectors.db").stat().st_size < 300_000
