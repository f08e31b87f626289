"""Counts the terms of many texts at once, quickly enough to do it for every query's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from diff_retrievers.vectors import Array
from diff_retrievers.words import spaced, term

LEAD_TERMS = 10
Integers = NDArray[np.int64]

_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_ODD = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
# Terms by their word's hash, which spares making a Python object of each word. An entry is 32
# more bits of the hash, then the term: one value, so that threads can share the table unlocked.
_KNOWN = np.zeros(2**18, np.uint64)


@dataclass(frozen=True)
class Postings:
    """Parallel arrays, with an element for each term of each text."""

    text: Integers
    term: Integers
    uses: Integers
    uses_in_lead: Integers
    vocabulary: int

    @staticmethod
    def of(texts: Sequence[str]) -> "Postings":
        terms, text = terms_in_order(texts)
        used = terms << 16 | text
        pairs, uses = np.unique(used, return_counts=True)
        place = np.arange(len(text)) - text.searchsorted(np.arange(len(texts)))[text]
        in_lead = np.bincount(pairs.searchsorted(used[place < LEAD_TERMS]), minlength=len(pairs))
        numbered = np.zeros_like(pairs)
        numbered[1:] = np.cumsum(np.diff(pairs >> 16) != 0)
        return Postings(pairs & 0xFFFF, numbered, uses, in_lead, numbered.max(initial=0) + 1)

    def where(self, mask: NDArray[np.bool_]) -> "Postings":
        parts = self.text[mask], self.term[mask], self.uses[mask], self.uses_in_lead[mask]
        return Postings(*parts, self.vocabulary)

    def by_term(self, values: Integers | None = None) -> Array:
        """The sum of `values` for each term, or else the number of texts that have it."""
        return np.bincount(self.term, values, self.vocabulary).astype(float)


def terms_in_order(texts: Sequence[str]) -> tuple[Integers, Integers]:
    """`term` of every content word, and the position of the text that it is from."""
    parts = list(map(spaced, texts))
    joined = b" ".join([b"", *parts, b" " * 16])
    is_space = np.frombuffer(joined, np.uint8) == ord(" ")
    starts, ends = (np.flatnonzero(is_space[1:] != is_space[:-1]) + 1).reshape(-1, 2).T
    sizes = ends - starts

    eights = np.ndarray(len(joined) - 7, "<u8", joined, strides=1)  # the 8 bytes from each place
    hashes = (eights[starts] & _FIRST_BYTES.take(sizes, mode="clip")) * _ODD[0]
    hashes ^= hashes >> 32 ^ eights[starts + 8] & _FIRST_BYTES.take(sizes - 8, mode="clip")
    hashes *= _ODD[1]
    slots, checks = (hashes >> 46).astype(np.intp), hashes >> 14 << 32
    terms = _KNOWN[slots] ^ checks

    # The hash covers 16 bytes, so a word that fills them may have a namesake.
    new = np.flatnonzero((terms >= 2**32) | (sizes >= 16))
    spans = zip(starts[new].tolist(), ends[new].tolist(), strict=True)
    terms[new] = [term(joined[start:end]) for start, end in spans]
    _KNOWN[slots[new]] = checks[new] | terms[new]

    counts = np.diff(starts.searchsorted(np.cumsum([0, *(len(part) + 1 for part in parts)])))
    content = np.flatnonzero(terms)
    return terms[content].astype(np.int64), np.repeat(np.arange(len(parts)), counts)[content]
