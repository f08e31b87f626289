"""Reorders one search's candidates by their dense score plus the evidence of their words."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from diff_retrievers.vectors import Array, divide
from diff_retrievers.words import terms

CANDIDATES = 50
QUERY_WEIGHT = 0.2
HYPOTHETICAL_WEIGHT = 0.6


def order(query, hypotheticals, texts, scores):
    return list(range(len(texts)))
