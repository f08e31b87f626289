"""The retriever for programs that use no framework."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from diff_retrievers.explanation import Explanation
from diff_retrievers.models import EmbedderLike, LLMLike, as_embedder, as_llm
from diff_retrievers.options import check_count
from diff_retrievers.pipeline import Candidate, Pipeline, Retrieval, Store
from diff_retrievers.runtime import Call


@dataclass(frozen=True)
class Hit:
    text: str
    id: str | None = None
    score: float | None = None
    """The store's similarity or distance; after rescoring, that of the place which the hit took."""
    metadata: Mapping[str, Any] = field(default_factory=dict)


class DiffRetriever:
    """DIFF retrieval over three functions, each of which may be sync or async.

    `llm(prompt)` returns text. `embed(texts)` returns their vectors, and serves the query too
    unless `embed_query(text)` is given. `search(vector, k, **filters)` returns `Hit`s or
    strings, best first. Other keywords are the options in docs/options.md.
    """

    def __init__(
        self,
        *,
        llm: LLMLike | None = None,
        embed: EmbedderLike,
        search: Callable[..., Any],
        embed_query: Callable[[str], Any] | None = None,
        k: int = 4,
        **options: Any,
    ) -> None:
        check_count("k", k)
        self.k = k
        self.pipeline = Pipeline(**options)
        self.pipeline.check(llm)
        self._llm = None if llm is None else as_llm(llm)
        self._embedder = as_embedder(embed, embed_query)
        self._search: Call[Sequence[Hit | str]] = Call.of(search)

    def retrieve(self, query: str, k: int | None = None, **filters: Any) -> list[Hit]:
        """The best `k` hits. Further keywords go to `search` as they are."""
        return self.explain(query, k, **filters).results

    async def aretrieve(self, query: str, k: int | None = None, **filters: Any) -> list[Hit]:
        return (await self.aexplain(query, k, **filters)).results

    def explain(self, query: str, k: int | None = None, **filters: Any) -> Explanation[Hit]:
        """The hits, with everything that led to them."""
        return self._retrieval(query, k, filters).run()

    async def aexplain(self, query: str, k: int | None = None, **filters: Any) -> Explanation[Hit]:
        return await self._retrieval(query, k, filters).arun()

    def _retrieval(self, query: str, k: int | None, filters: dict[str, Any]) -> Retrieval[Hit]:
        search = self._search.adapt(lambda call, *args: call(*args, **filters))
        store = hit_store(search, self.k if k is None else k)
        return Retrieval(self.pipeline, query, self._llm, self._embedder, store)


def hit_store(search: Call[Sequence[Hit | str]], k: int) -> Store[Hit]:
    return Store(
        search.adapt(lambda call, *args: call(*args), _candidates),
        k,
        with_score=lambda hit, score: replace(hit, score=score),
    )


def _candidates(results: Sequence[Hit | str]) -> list[Candidate[Hit]]:
    hits = [Hit(result) if isinstance(result, str) else result for result in results]
    for hit in hits:
        if not isinstance(hit, Hit):
            raise TypeError(f"search must return Hit objects or strings, not {type(hit).__name__}")
    return [Candidate(hit, hit.text, hit.score) for hit in hits]
