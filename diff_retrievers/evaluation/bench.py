"""Queries with their feedback, vectors and index: all that the methods share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from diff_retrievers.encoder import Encoder
from diff_retrievers.evaluation.datasets import Dataset
from diff_retrievers.evaluation.indexes import Index
from diff_retrievers.explanation import Explanation
from diff_retrievers.fusion import FusionMethod
from diff_retrievers.models import LLM, Reply, Request
from diff_retrievers.options import Options
from diff_retrievers.pipeline import Pipeline, Retrieval
from diff_retrievers.retriever import Hit, hit_store
from diff_retrievers.runtime import Call
from diff_retrievers.vectors import Array, length, unit

K = 10
Run = list[list[Hit]]
"""The hits for each of a bench's queries."""

_RANKING_OPTIONS = ("regularization", "max_angle", "fusion", "guard", "rescore", "max_words")


@dataclass(frozen=True)
class Bench:
    dataset: Dataset
    ids: list[str]
    feedback: list[list[str]]
    encoder: Encoder
    index: Index
    options: Options

    @cached_property
    def queries(self) -> list[str]:
        return [self.dataset.queries[id_] for id_ in self.ids]

    @cached_property
    def query_vectors(self) -> Array:
        return self.encoder.queries(self.queries, "Embedding queries")

    @cached_property
    def feedback_vectors(self) -> Array:
        return self.padded(self.encoder.documents, self.feedback)

    @property
    def n(self) -> int:
        return max(map(len, self.feedback))

    def padded(self, encode: Callable[..., Array], sets: Sequence[Sequence[str]]) -> Array:
        """Shape (queries, n, dimensions), with zeros where a set is short."""
        sizes = np.array([len(texts) for texts in sets])
        vectors = np.zeros((len(sets), sizes.max(), self.encoder.dimensions), np.float32)
        flat = [text for texts in sets for text in texts]
        vectors[np.arange(sizes.max()) < sizes[:, None]] = encode(flat, "Embedding feedback")
        return vectors

    def subset(self, rows: Sequence[int]) -> "Bench":
        return replace(
            self, ids=[self.ids[i] for i in rows], feedback=[self.feedback[i] for i in rows]
        )

    def first(self, n: int) -> "Bench":
        return replace(self, feedback=[texts[:n] for texts in self.feedback])

    def neighbours(self, among: Sequence[int] | None = None) -> list[int | None]:
        """For each query, the nearest other one that shares no relevant document."""
        rows = np.arange(len(self.ids)) if among is None else np.array(among, int)
        vectors = unit(self.query_vectors)
        others, gold = vectors[rows], [self.dataset.gold(id_) for id_ in self.ids]

        def nearest(row: int) -> int | None:
            by_distance = map(int, rows[np.argsort(-(others @ vectors[row]))])
            unrelated = (i for i in by_distance if gold[row].isdisjoint(gold[i]))
            return next((i for i in unrelated if self.queries[i] != self.queries[row]), None)

        return list(map(nearest, range(len(self.ids))))

    def swapped(self, among: Sequence[int] | None = None) -> "Bench":
        """Every query gets its neighbour's feedback: fluent, consistent, and off topic."""
        return replace(
            self, feedback=[[] if i is None else self.feedback[i] for i in self.neighbours(among)]
        )

    def search(self, vectors: Array, k: int = K) -> Run:
        return self._search(self.ids, unit(vectors) * length(self.query_vectors)[:, None], k)

    def fused(self, method: FusionMethod) -> Run:
        fusion = method(
            self.query_vectors,
            self.feedback_vectors,
            regularization=self.options.regularization,
            max_angle=self.options.angle_cap,
        )
        return self.search(fusion.vector)

    def explained(self, **changes: Any) -> list[Explanation[Hit]]:
        """Replay the feedback through the procedure that the retrievers run."""
        _ = self.query_vectors, self.feedback_vectors  # embedded in batches, not query by query
        options = {name: getattr(self.options, name) for name in _RANKING_OPTIONS}
        if self.options.feedback == "prf" and self.n:
            options |= {"feedback": "prf", "n_hypotheticals": self.n}
        else:
            options |= {"n_hypotheticals": 1}  # one call, which returns the whole recorded set
        pipeline, embedder = Pipeline(**options | changes), self.encoder.as_embedder()

        def explain(id_: str, texts: list[str]) -> Explanation[Hit]:
            def replay(_: Request) -> Reply:
                return Reply(texts)

            def search(vector: list[float], k: int) -> list[Hit]:
                return self._search([id_], np.array([vector]), k)[0]

            llm, store = LLM(Call(replay), str), hit_store(Call(search), K)
            return Retrieval(
                pipeline, self.dataset.queries[id_], llm, embedder, store, quiet=True
            ).run()

        return list(map(explain, self.ids, self.feedback))

    def retrieved(self, **changes: Any) -> Run:
        return [record.results for record in self.explained(**changes)]

    def _search(self, ids: Sequence[str], vectors: Array, k: int) -> Run:
        texts = [self.dataset.queries[id_] for id_ in ids]
        # Some collections hold their queries as documents; others merely reuse the ids.
        return [
            [hit for hit in hits if hit.id != id_ or not hit.text.endswith(text)][:k]
            for id_, text, hits in zip(
                ids, texts, self.index.search(texts, vectors, k + 1), strict=True
            )
        ]
