"""The optional cache of hypotheticals and their vectors."""

import base64
import json
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from diff_retrievers.failures import summary
from diff_retrievers.options import check_count
from diff_retrievers.storage import FORMAT_VERSION, Table
from diff_retrievers.vectors import Array, nearly_equal

logger = logging.getLogger("diff_retrievers")


@dataclass(frozen=True)
class Entry:
    texts: list[str]
    expires: float
    embedder: str
    vectors: Array
    """The query's vector, then those of the batch that was embedded."""

    def vectors_for(self, embedder: str, query: Array) -> Array | None:
        """The texts' vectors, if the same embedder made them. Its name alone is weak proof."""
        same = embedder == self.embedder and nearly_equal(self.vectors[0], query)
        return self.vectors[1:] if same else None


class Cache:
    """Remembers up to `max_entries` queries for `ttl` seconds each.

    `store` is None for memory, a folder for disk, a LangChain `ByteStore`, or a LlamaIndex
    `BaseKVStore`.
    """

    def __init__(
        self, store: Any = None, *, max_entries: int = 10_000, ttl: float = 7 * 24 * 3600
    ) -> None:
        check_count("max_entries", max_entries)
        if not ttl > 0:
            raise ValueError(f"ttl must be a positive number of seconds, not {ttl!r}")
        if store is None:
            store = Table(max_entries=max_entries)
        elif isinstance(store, str | os.PathLike):
            store = Table(Path(store).expanduser() / "hypotheticals.sqlite", max_entries)
        elif not (hasattr(store, "mset") or hasattr(store, "put")):
            raise TypeError(
                "cache must be True, a folder, a Cache, a LangChain ByteStore or a LlamaIndex "
                f"key-value store, not {type(store).__name__}"
            )
        self._store, self._max_entries, self._ttl = store, max_entries, ttl

    @classmethod
    def of(cls, option: Any) -> "Cache | None":
        if option is None or option is False:
            return None
        return option if isinstance(option, cls) else cls(None if option is True else option)

    def get(self, key: str) -> Entry | None:
        try:
            record = self._read(self._slot(key))
            if not record or (record["format"], record["key"]) != (FORMAT_VERSION, key):
                return None
            if record["expires"] < time.time():
                return None
            vectors = np.frombuffer(base64.b64decode(record["vectors"]), "<f4")
            vectors = vectors.reshape(-1, record["dimensions"])
            return Entry(record["texts"], record["expires"], record["embedder"], vectors)
        except Exception as error:  # a search must outlive its cache
            logger.warning("Could not read the cache: %s", summary(error))
            return None

    def put(
        self, key: str, texts: list[str], embedder: str, vectors: Array, expires: float | None
    ) -> None:
        record = {
            "format": FORMAT_VERSION,
            "key": key,
            "expires": expires or time.time() + self._ttl,
            "texts": texts,
            "embedder": embedder,
            "dimensions": vectors.shape[1],
            "vectors": base64.b64encode(vectors.astype("<f4").tobytes()).decode(),
        }
        try:
            self._write(self._slot(key), record)
        except Exception as error:
            logger.warning("Could not write to the cache: %s", summary(error))

    def _slot(self, key: str) -> str:
        if isinstance(self._store, Table):
            return key
        # A fixed set of keys bounds a shared store with no bookkeeping between replicas.
        return f"diff-retrievers-{int(key, 16) % self._max_entries}"

    def _read(self, slot: str) -> Any:
        if hasattr(self._store, "mget"):
            return json.loads(self._store.mget([slot])[0] or "null")
        return self._store.get(slot, collection="diff-retrievers")

    def _write(self, slot: str, record: dict[str, Any]) -> None:
        if hasattr(self._store, "mset"):
            self._store.mset([(slot, json.dumps(record).encode())])
        else:
            self._store.put(slot, record, collection="diff-retrievers")
