"""Finds hypotheticals that are about the wrong subject, without labels or a judge."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from diff_retrievers import guard
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.mentions import find_mentions
from diff_retrievers.vectors import Array, unit


def assess(
    bench: Bench, evidence: Sequence[Sequence[str]]
) -> tuple[list[Array], list[NDArray[np.bool_]]]:
    """The guard's trust in each text, and whether the text is off topic.

    It is if the guard distrusts it and it lies further from the evidence than the query does.
    """
    references = unit(bench.encoder.documents(guard.REFERENCES))
    trust, off_topic = [], []
    for row, texts in enumerate(bench.feedback):
        query, vectors = (
            unit(bench.query_vectors[row]),
            unit(bench.feedback_vectors[row, : len(texts)]),
        )
        mentions = find_mentions(bench.queries[row], texts)
        unrelated = references[: len(guard.references(mentions))]
        trust.append(guard.assess(mentions, query, vectors, unrelated).each)
        passages = unit(bench.encoder.documents(evidence[row]))
        further = (vectors @ passages.T).max(axis=1) < (passages @ query).max()
        off_topic.append(further & (trust[-1] < 0.5))
    return trust, off_topic
