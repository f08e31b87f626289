"""An embedder whose vectors are kept on disk, so that no text is paid for twice."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from diff_retrievers.identity import probe, proven_identity
from diff_retrievers.models import Embedder
from diff_retrievers.runtime import Call
from diff_retrievers.storage import Table, cache_folder
from diff_retrievers.terminal import progress
from diff_retrievers.vectors import Array, embedded, nearly_equal

_BATCH = 128
_BATCH_CHARACTERS = 400_000  # keeps a request well under OpenAI's 300,000 tokens


class Encoder:
    def __init__(self, embedder: Embedder) -> None:
        probed = probe(embedder)
        self._embedder = embedder
        self.identity = proven_identity(embedder, probed)
        self._table = Table(cache_folder() / "vectors" / f"{self.identity}.sqlite")
        self._symmetric = bool(np.allclose(probed[0], probed[1], atol=1e-3)) and nearly_equal(
            *probed
        )
        self.dimensions = probed.shape[1]

    def documents(self, texts: Sequence[str], task: str | None = None) -> Array:
        return self._vectors(texts, False, task)

    def queries(self, texts: Sequence[str], task: str | None = None) -> Array:
        return self._vectors(texts, not self._symmetric, task)

    def as_embedder(self) -> Embedder:
        query = Call(lambda text: self.queries([text])[0])
        return Embedder(query, Call(self.documents), lambda: self.identity)

    def _vectors(self, texts: Sequence[str], as_queries: bool, task: str | None) -> Array:
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        missing: dict[str, list[int]] = {}
        for start in range(0, len(texts), 4096):
            part = texts[start : start + 4096]
            stored = self._table.mget([_key(text, as_queries) for text in part])
            for row, (text, value) in enumerate(zip(part, stored, strict=True), start):
                if value:
                    vectors[row] = np.frombuffer(value, "<f4")
                else:
                    missing.setdefault(text, []).append(row)
        todo = sorted(missing, key=len)
        with progress(task, len(todo)) if task and todo else nullcontext(int) as advance:
            while todo:
                size = min(_BATCH, _BATCH_CHARACTERS // (len(todo[-1]) + 1) + 1)
                batch = [todo.pop() for _ in range(min(size, len(todo)))]
                for text, vector in zip(batch, self._embed(batch, as_queries), strict=True):
                    vectors[missing.pop(text)] = vector
                advance(len(batch))
        return vectors

    def _embed(self, texts: list[str], as_queries: bool) -> Array:
        fresh = (
            list(map(self._embedder.query.blocking, texts)) if as_queries else self._embedder(texts)
        )
        vectors = embedded(fresh).astype("<f4")
        if vectors.shape != (len(texts), self.dimensions):
            raise ValueError(f"the embedder gave shape {vectors.shape} for {len(texts)} texts")
        self._table.mset(
            (_key(t, as_queries), v.tobytes()) for t, v in zip(texts, vectors, strict=True)
        )
        return vectors


def _key(text: str, as_query: bool) -> str:
    return "dq"[as_query] + hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
