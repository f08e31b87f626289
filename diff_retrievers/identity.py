"""Tells embedders apart by what they return, since a name can come to mean another model."""

import itertools

import numpy as np
from filelock import FileLock

from diff_retrievers.models import Embedder, digest
from diff_retrievers.storage import Table, cache_folder
from diff_retrievers.vectors import Array, embedded, nearly_equal

PROBE = "Which embedder is this?"


def probe(embedder: Embedder) -> Array:
    """One text's vectors, as a query and as a document."""
    return embedded([embedder.query.blocking(PROBE), embedder([PROBE])[0]]).astype(np.float32)


def proven_identity(embedder: Embedder, probed: Array) -> str:
    """The same string for as long as the embedder keeps both its settings and its output."""
    known = Table(cache_folder() / "embedders.sqlite")
    with FileLock(cache_folder() / "embedders.lock"):
        for variant in itertools.count():
            key = digest(embedder.identity(), variant)
            [seen] = known.mget([key])
            if seen is None:
                known.mset([(key, seen := probed.tobytes())])
            if nearly_equal(np.frombuffer(seen, np.float32), probed.ravel()):
                break
    return digest(key, seen)[:32]
