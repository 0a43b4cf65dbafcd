"""Following the files that a watch names: what it finds, and what it leaves alone."""

import random
import shutil
from contextlib import closing

import pytest

from regleta_docs.adapters import folder as folder_adapter
from regleta_docs.adapters.documents.formats import MARKDOWN, format_of
from regleta_docs.adapters.folder import MarkdownFolder
from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.application import Indexer, indexing
from regleta_docs.domain.selection import Selection

DRAFT = "---\ndraft: true\n---\n# Layoffs"
FOLDERS = ["", "", "sub/", "other/", "private/"]
NAMES = ["1.md", "1-b.md", "2.md", "a.md", "é.md", "e\u0301.md", ".x.md", "a.pdf", "a.doc", "hop"]
TEXTS = [b"# One", b"# Two", b"# Two\n\nmore", b"plain", DRAFT.encode(), b"\xff"]


def indexer_of(root, file=None, selection=None, **options):
    selection = selection or Selection(exclude=["private"])
    return closing(Indexer(MarkdownFolder(root, selection, **options), SqliteIndex(file)))


def state(indexer):
    while indexer.to_index:
        indexer.index_some()
    now = indexer.contents
    texts = {path: indexer.page(path).text for path in now.titles}
    stored = {path: title for path, (_, title) in indexer._index.stored().items() if title}
    assert stored == now.titles
    return now.entries(), texts, now.stamps, now.skipped, now.links, now.unserved


def change(root, chance):
    """Changes something, and gives what a watch would name."""
    one, two = (root / chance.choice(FOLDERS) / chance.choice(NAMES) for _ in "12")
    if not (one.parent.exists() and two.parent.exists()):
        made = [two.parent if one.parent.exists() else one.parent]
        made[0].mkdir()
        return made
    action = chance.choices(["write", "link", "rename", "remove", "remove folder"], [9, 4, 3, 3, 0.5])[0]
    if action == "remove folder" and one.parent != root:
        shutil.rmtree(one.parent)
        return [one.parent]
    if action == "rename" and one.exists():
        return [one, one.replace(two)]
    if action != "write" or one.is_symlink():
        one.unlink(missing_ok=True)
    if action == "write":
        one.write_bytes(chance.choice(TEXTS))
    elif action == "link":
        one.symlink_to(two)
    return [one]


@pytest.mark.parametrize("seed", range(2))
def test_following_changes_gives_what_a_full_scan_gives(folder, seed, monkeypatch):
    # Two writes may fall in one tick of the file system's clock.
    stamp = folder_adapter._stamp
    monkeypatch.setattr(
        folder_adapter, "_stamp", lambda *args: stamp(*args) + str(writes.get(args[2].st_ino))
    )
    root, chance, writes = folder({}), random.Random(seed), {}
    with indexer_of(root) as following:
        following.scan()
        for step in range(40):
            files = [file for _ in range(chance.randint(1, 3)) for file in change(root, chance)]
            writes |= {file.lstat().st_ino: step for file in files if file.exists()}
            source = following._source
            watched = [str(file) for file in files if str(file.parent) in source.folders]
            following.scan([file for file in watched if source.matters(file) or file in source.folders])
            if chance.random() < 0.6:  # Or else more changes come while pages wait.
                with indexer_of(root) as fresh:
                    fresh.scan()
                    assert state(following) == state(fresh)


def test_an_edit_looks_at_no_other_file_and_keeps_the_listing(folder, monkeypatch):
    root = folder({"1.md": "# One", "sub/b.md": "# Two", "c.pdf": "", "latin.md": b"\xff"})
    with indexer_of(root) as indexer:
        indexer.scan()
        state(indexer)
        before = indexer.contents
        monkeypatch.setattr(MarkdownFolder, "_walk", None)
        folder({"1.md": "# One\n\nmore", "sub/b.md": "# Unnoticed"})
        indexer.scan([str(root / "1.md")])
        assert state(indexer)[1] == {"1.md": "# One\n\nmore", "sub/b.md": "# Two"}
        assert indexer.contents.lists_as(before)
        assert indexer.contents.changed_since(before) == {"1.md"}


@pytest.mark.parametrize("few", [1_000, 0])
def test_a_draft_is_absent_from_the_first_listing_until_it_is_published(folder, tmp_path, monkeypatch, few):
    monkeypatch.setattr(indexing, "FEW_PAGES", few)
    root = folder({"a.md": "text", "plan.md": DRAFT})
    (root / "link.md").symlink_to("plan.md")
    for _start in range(2):
        with indexer_of(root, tmp_path / "index") as indexer:
            indexer.scan()
            assert (list(indexer.contents.titles), list(indexer.contents.skipped)) == (["a.md"], [])
    with indexer_of(root, tmp_path / "index") as indexer:
        for text, pages in ("# Layoffs", {"a.md", "link.md", "plan.md"}), (DRAFT, {"a.md"}):
            folder({"plan.md": text})
            indexer.scan([str(root / "plan.md")])
            assert set(indexer.contents.titles) == pages == set(state(indexer)[1])
    with indexer_of(root, drafts=True) as indexer:
        indexer.scan()
        assert "plan.md" in state(indexer)[1]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("link.md", "pay.pdf"),
        ("link.pdf", "pay.pdf"),
        ("link.txt", "draft.md"),
        ("link.md", ".trash/a.md"),
        ("link.md", "node_modules/a.md"),
        ("link.md", "not-included.md"),
    ],
)
def test_a_link_serves_nothing_that_is_not_served(folder, link, target):
    root = folder({target: DRAFT if target == "draft.md" else "text"})
    (root / link).symlink_to(target)
    selection = Selection(["link.*", "pay.pdf", "draft.md", "a.md"])
    with indexer_of(root, selection=selection, formats=[MARKDOWN, format_of(".txt")]) as indexer:
        indexer.scan()
        assert not indexer.contents.titles


def test_the_links_of_a_kubernetes_volume_are_served(folder):
    root = folder({"..2026_01_01/a.md": "# Apple"})
    (root / "..data").symlink_to("..2026_01_01")
    (root / "a.md").symlink_to("..data/a.md")
    with indexer_of(root) as indexer:
        indexer.scan()
        assert indexer.contents.titles == {"a.md": "Apple"}
