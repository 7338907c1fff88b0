"""Search by meaning, with a small local model. Its libraries are an extra, and it runs only when asked for."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from compact.errors import CompactError
from compact.files import private_dir
from compact.history.refs import digest
from compact.wiki.findings import Filter, Hit
from compact.wiki.index import page_of
from compact.wiki.places import cache_dir
from compact.wiki.snippets import hit_for
from compact.wiki.store import Wiki, search_all

MODEL = "Xenova/all-MiniLM-L6-v2"
_FILE_NAME = "index-vectors-1.db"
_MAX_TOKENS = 256
_CANDIDATES = 30
_RANK_OFFSET = 60
"""Of reciprocal rank fusion."""
_NEAR = 0.4
_VECTORS_PER_COMMIT = 100


def search_by_meaning(
    wikis: Sequence[Wiki], query: str, only: Filter, limit: int, tell: Callable[[str], None]
) -> list[tuple[Path, Hit]]:
    """The results by words and those by meaning, ranked together. With a filter, meaning only reorders the first."""
    by_words = search_all(wikis, query, only, max(limit, _CANDIDATES))
    near = [(score, row, wiki) for wiki in wikis if wiki.folder.is_dir() for score, row in _nearest(wiki, query, tell)]
    by_meaning = []
    for score, row, wiki in sorted(near, key=lambda one: -one[0])[:_CANDIDATES]:
        for page in wiki.index.pages_at([page_of(row)]).values():
            hit = hit_for(page, wiki.index.around(row, page, ()), row, set(), score, is_weak=score < _NEAR)
            by_meaning += [(wiki.folder, hit)] * (page.is_finding or page.kind == "conversation")
    scores: dict[tuple[Path, str, int], float] = {}
    hits: dict[tuple[Path, str, int], Hit] = {}
    for results in (by_words, by_meaning):
        for rank, (folder, hit) in enumerate(results):
            key = (folder, hit.page.path, hit.line)
            if key in hits or results is by_words or only == Filter():
                hits.setdefault(key, hit)
                scores[key] = scores.get(key, 0) + 1 / (_RANK_OFFSET + rank)
    best = sorted(scores, key=lambda key: (hits[key].page.status == "superseded", -scores[key]))[:limit]
    return [(key[0], hits[key]) for key in best]


def _nearest(wiki: Wiki, query: str, tell: Callable[[str], None]) -> list[tuple[float, int]]:
    """The closeness and the row of the nearest passages. Each is embedded once, and its vector kept by its hash."""
    embed = _model()
    import numpy

    passages = [(row, digest(text, digits=16), text) for row, text in wiki.index.texts() if text]
    try:
        with closing(sqlite3.connect(private_dir(cache_dir(wiki.folder)) / _FILE_NAME, timeout=60)) as db:
            (cache_dir(wiki.folder) / _FILE_NAME).chmod(0o600)
            db.execute("CREATE TABLE IF NOT EXISTS vectors (hash TEXT PRIMARY KEY, vector BLOB)")
            vectors = dict(db.execute("SELECT hash, vector FROM vectors"))
            gone = vectors.keys() - {key for _, key, _ in passages}
            db.executemany("DELETE FROM vectors WHERE hash = ?", ((key,) for key in gone))
            if len(new := {key: text for _, key, text in passages if key not in vectors}) > _VECTORS_PER_COMMIT:
                tell(f"Embedding {len(new):,} passages of {wiki.folder.name}. This is done once.")
            for number, (key, text) in enumerate(new.items(), 1):
                db.execute("REPLACE INTO vectors VALUES (?, ?)", (key, vectors.setdefault(key, embed(text))))
                if number % _VECTORS_PER_COMMIT == 0:
                    db.commit()
            db.commit()
    except (sqlite3.Error, OSError) as error:
        raise CompactError(f"Cannot use {cache_dir(wiki.folder) / _FILE_NAME}: {error}. It may be deleted.") from error
    wanted = numpy.frombuffer(embed(query), "float32")
    matrix = numpy.frombuffer(b"".join(vectors[key] for _, key, _ in passages), "float32").reshape(-1, len(wanted))
    closeness = matrix @ wanted
    return [(float(closeness[place]), passages[place][0]) for place in numpy.argsort(-closeness)[:_CANDIDATES]]


@cache
def _model() -> Callable[[str], bytes]:
    try:
        import numpy
        import onnxruntime
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from tokenizers import Tokenizer
    except ImportError as error:
        raise CompactError("Search by meaning needs an extra: pip install 'compact-cli[embeddings]'") from error

    def file(name: str) -> str:
        """Once it is here, the network is not asked again."""
        try:
            cached = try_to_load_from_cache(MODEL, name)
            return cached if isinstance(cached, str) else str(hf_hub_download(MODEL, name))
        except Exception as error:
            raise CompactError(f"Could not download {MODEL}: {error}") from error

    tokenizer, session = (
        Tokenizer.from_file(file("tokenizer.json")),
        onnxruntime.InferenceSession(file("onnx/model_quantized.onnx")),
    )
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)

    def embed(text: str) -> bytes:
        ids = numpy.array([tokenizer.encode(text.encode(errors="replace").decode()).ids], "int64")
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        return bytes((vector / numpy.linalg.norm(vector)).astype("float32").tobytes())

    return embed
