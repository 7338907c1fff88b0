import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.errors import CompactError
from compact.wiki import embeddings
from compact.wiki.findings import Filter
from compact.wiki.places import cache_dir
from compact.wiki.store import Wiki
from tests.rigs.wikis import contents, file

NOTES = {
    "http.md": "# Client\n\nCall `parseHTTPResponse` from `src/net/client.py` when retries are exhausted.",
    "store.md": "The `cache_store` module needs C++ 20 and the flag --no-verify.",
    "simplified.md": "数据库连接池在重启后会丢失缓存。",
    "traditional.md": "部署腳本會檢查網絡設置。",
    "japanese.md": "ビルドが失敗したらキャッシュを削除する。",
    "deep/er/Café menu.MD": "Soup of the day.",
    "epochs.md": "每个稳定前缀周期只追加。",
    "consumed.md": "Only a consumed compaction saves anything.",
}


@pytest.fixture
def notes(tmp_path):
    for name, text in NOTES.items():
        (path := tmp_path / "notes" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return Wiki(tmp_path / "notes")


def paths(wiki, query, **options):
    return [hit.page.path for hit in wiki.search(query, **options)]


@pytest.mark.parametrize(
    ("query", "best", "marked"),
    [
        ("parseHTTPResponse", "http.md", "parseHTTPResponse"),
        ("parse_http_response", "http.md", "parseHTTPResponse"),
        ("PARSEHTTPRESPONSE", "http.md", "parseHTTPResponse"),
        ("response", "http.md", "Response"),
        ("net/client.py", "http.md", "client"),
        ("why do retry attempts exhaust?", "http.md", "retries"),
        ("cacheStore", "store.md", "cache_store"),
        ("C++", "store.md", "C"),
        ("--no-verify", "store.md", "no-verify"),
        ("缓存", "simplified.md", "缓存"),
        ("數據庫", "simplified.md", "数据库"),
        ("快取", "simplified.md", "缓存"),
        ("脚本", "traditional.md", "腳本"),
        ("キャッシュ", "japanese.md", "キャッシュ"),
        ("ﾋﾞﾙﾄﾞ", "japanese.md", "ビルド"),
        ("cafe", "deep/er/Café menu.MD", "Café"),
        ("ＳＯＵＰ", "deep/er/Café menu.MD", "Soup"),
        ("stable-prefix epochs", "epochs.md", "稳定前缀周期"),
        ("已消费压缩", "consumed.md", "consumed"),
    ],
)
def test_finds_and_marks(notes, query, best, marked):
    hit = notes.search(query)[0]
    assert hit.page.path == best
    assert marked in [hit.snippet[start:end] for start, end in hit.spans]


def test_finds_nothing_for_words_that_are_not_there(notes):
    assert paths(notes, "zeppelin") == paths(notes, '"*()') == paths(notes, "") == []


def test_one_shared_character_does_not_hide_a_real_match_or_stand_for_a_long_word(notes):
    assert paths(notes, "网络")[0] == "traditional.md"
    assert paths(notes, "人工智能数学") == []


def test_any_query_is_safe(notes):
    @given(st.text() | st.text('"*^:()-+{}\\ NEARORaT缓\ud800\0'), st.booleans())
    def check(query, typing):
        for hit in notes.search(query, typing=typing):
            assert all(0 <= start < end <= len(hit.snippet) for start, end in hit.spans)

    check()
    with pytest.raises(CompactError, match="at most"):
        notes.search("x" * 5_000)


def test_the_last_word_may_be_unfinished_while_typing(notes):
    assert paths(notes, "exh", typing=True) == ["http.md"]
    assert paths(notes, "exh") == []


def test_the_index_follows_the_folder_and_never_writes_into_it(notes):
    before = contents(notes.folder)
    assert paths(notes, "soup")
    assert contents(notes.folder) == before
    page = notes.folder / "store.md"
    times = page.stat()
    page.write_text(NOTES["store.md"].replace("module", "walrus"))
    os.utime(page, ns=(times.st_atime_ns, times.st_mtime_ns))
    (notes.folder / "http.md").rename(notes.folder / "moved.md")
    (notes.folder / "epochs.md").unlink()
    assert paths(notes, "walrus") == ["store.md"]
    assert paths(notes, "retries") == ["moved.md"]
    assert paths(notes, "module 前缀") == []


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk" * 999, lambda data: data[:9_000], lambda data: data[:4096] + b"\1" * 40_000]
)
def test_a_damaged_index_is_built_again(notes, damage):
    notes.refresh()
    notes.index.close()
    (index,) = cache_dir(notes.folder).glob("*.db")
    index.write_bytes(damage(index.read_bytes()))
    assert paths(Wiki(notes.folder), "soup") == ["deep/er/Café menu.MD"]


def test_search_works_where_no_index_can_be_kept(notes, tmp_path):
    (tmp_path / "compact").write_text("a file where our state would be")
    assert paths(notes, "retries") == ["http.md"]


@pytest.mark.parametrize(
    "saved",
    [
        "---\nlabel: dead-end\ntags: [zoo]\n---\n# Walrus\n",
        "\ufeff---\r\nlabel: dead-end\r\ntags: [zoo]\r\n---\r\n# Walrus\r\n",
        "\n\n---  \nLabel: Dead End\n\nTags: zoo\n...\n\nWalrus\n======",
    ],
)
def test_a_page_reads_the_same_however_it_was_saved(notes, saved):
    (notes.folder / "new.md").write_bytes(saved.encode())
    (hit,) = notes.search("zoo", "dead-end")
    assert (hit.page.title, hit.page.terms, hit.page.problem) == ("Walrus", ("zoo",), "")


@pytest.mark.parametrize(
    "saved",
    [
        b"---\nlabel: [fix\n---\nwalrus",
        b"---\nlabel: fix\nwalrus",
        b"---\nlabel: fix\nlabel: rule\n---\nwalrus",
        b"---\na: " + b"[" * 5_000 + b"\n---\nwalrus",
        b"---\nversion: 99\nsources: []\n---\nwalrus",
        b"walrus " + "缓存已经失效".encode("gbk"),
        b"walrus \xff\xfe " + b"word " * 200_000,
    ],
    ids=["unclosed list", "no end", "key twice", "nested", "newer", "not UTF-8", "huge"],
)
def test_a_page_with_a_problem_is_searched_and_reported(notes, saved):
    (notes.folder / "odd.md").write_bytes(saved)
    assert paths(notes, "walrus") == [page.path for page in notes.broken_pages()] == ["odd.md"]


def test_links_that_leave_the_folder_are_not_followed(notes, tmp_path):
    (tmp_path / "private.md").write_text("walrus")
    (notes.folder / "link.md").symlink_to(tmp_path / "private.md")
    (notes.folder / "loop").symlink_to(tmp_path)
    os.mkfifo(notes.folder / "pipe.md")
    assert paths(notes, "walrus") == []


def test_superseded_findings_come_last_and_labels_filter(wiki):
    old = file(wiki, "Always use npm.", "rule", day=1)
    new = file(wiki, "From now on use pnpm instead of npm.", "rule", day=2)
    fact = file(wiki, "The release job, which runs at night on the build machine, publishes to npm.")
    assert paths(wiki, "npm") == [new.path, fact.path, old.path]
    assert paths(wiki, "npm", only="fact") == [fact.path]
    assert paths(wiki, "evidence claimed rules index") == []


def test_the_glossary_can_be_edited(wiki):
    page = file(wiki, "The cluster runs Kubernetes.")
    assert paths(wiki, "k8s") == []
    with (wiki.folder / "glossary.md").open("a") as glossary:
        glossary.write("* K8s / kubernetes\r\n")
    assert paths(wiki, "k8s") == [page.path, "glossary.md"]
    assert paths(wiki, "test release") == []


def test_meaning_adds_results_that_share_no_word_but_none_past_a_filter(wiki, monkeypatch):
    shared, meant = file(wiki, "The walrus job is slow."), file(wiki, "Seals nap at noon.", "decision")
    rows = [(0.9, row) for row, text in wiki.index.texts() if "Seals" in text]
    monkeypatch.setattr(embeddings, "_nearest", lambda *_: rows)
    for only, expected in ((Filter(), [shared, meant]), (Filter(label="fact"), [shared])):
        assert [hit.page for _, hit in embeddings.search_by_meaning([wiki], "walrus", only, 5, print)] == expected
