"""What an evaluation searches: the dataset's passages exactly, or the user's own store."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from diff_retrievers.encoder import Encoder
from diff_retrievers.retriever import Hit
from diff_retrievers.vectors import Array, divide, length, unit

MAX_VALUES = 2**30  # 4 GB of vectors
_BLOCK_SCORES = 2**24


class Index(Protocol):
    def search(self, texts: Sequence[str], vectors: Array, k: int) -> list[list[Hit]]:
        """The best hits for each vector. `texts` are the queries, for a keyword leg."""


class ExactIndex:
    """Cosine similarity against every passage, a block at a time."""

    def __init__(self, passages: Sequence[tuple[str, str]], encoder: Encoder) -> None:
        if len(passages) * encoder.dimensions > MAX_VALUES:
            raise ValueError(
                f"{len(passages):,} vectors of {encoder.dimensions} dimensions need over 4 GB; "
                "pass your own store to the Python function"
            )
        self._passages = passages
        self.vectors = encoder.documents([text for _, text in passages], "Embedding documents")
        self.vectors *= divide(np.ones(1, np.float32), length(self.vectors))[:, None]

    def search(self, texts: Sequence[str], vectors: Array, k: int) -> list[list[Hit]]:
        return [
            [
                Hit(self._passages[row][1], self._passages[row][0], score)
                for row, score in zip(*best, strict=True)
            ]
            for best in zip(*(part.tolist() for part in self.nearest(vectors, k)), strict=True)
        ]

    def nearest(self, vectors: Array, k: int) -> tuple[NDArray[np.intp], Array]:
        """Rows and scores, best first."""
        queries = unit(vectors).astype(np.float32)
        rows, scores = np.empty((len(queries), 0), np.intp), np.empty((len(queries), 0), np.float32)
        step = max(k, _BLOCK_SCORES // len(queries))
        for start in range(0, len(self.vectors), step):
            block = queries @ self.vectors[start : start + step].T
            best = np.argpartition(block, -min(k, block.shape[1]), axis=1)[:, -k:]
            rows = np.hstack([rows, best + start])
            scores = np.hstack([scores, np.take_along_axis(block, best, axis=1)])
            order = np.lexsort((rows, -scores))[:, :k]
            rows, scores = np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)
        return rows, scores


class StoreIndex:
    def __init__(self, search: Callable[[str, list[float], int], list[Hit]]) -> None:
        self._search = search

    def search(self, texts: Sequence[str], vectors: Array, k: int) -> list[list[Hit]]:
        return [
            self._search(t, vector.tolist(), k) for t, vector in zip(texts, vectors, strict=True)
        ]
