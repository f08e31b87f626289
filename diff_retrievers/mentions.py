"""Finds which of a query's words each hypothetical mentions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat, takewhile

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from diff_retrievers.words import STOP_WORDS, term, words

_ENGLISH = frozenset(
    b"the of and to is are what which who how when where why does with that".split()
)
_NOT_ENGLISH = frozenset(
    b"""der das und ist sind wie welche warum wer wann ein eine von fur bei le les des du une est
    quel quelle quels pourquoi el los las del una que como cual cuales donde por para qual quais
    uma il che della sono het een wat hoe waarom jak apa yang""".split()
)
_NAME = re.compile(r"(?<=[^\s.?!:])[ ]([A-Z][a-z]{2,})|\b([A-Z]{3,}|[A-Za-z]+\d+|[12]\d{3})\b")
_MOST_WORDS = 64  # of a long query; more would add time, not evidence
_PHRASE = 4  # content words
_MOST_NAMES = 4  # a text can be on the subject and still omit one of many names


@dataclass(frozen=True)
class Mentions:
    words: list[str]
    """The query's content words."""
    found: NDArray[np.bool_]
    """A row for each text and a column for each word."""
    is_name: NDArray[np.bool_]
    """Which words are names, years or codes."""
    telling: bool
    """Whether a missing word means much: query and texts are English, and the query not tiny."""
    replaced: list[str]
    """For each text, the word that it replaces as it repeats the query. Empty unless all do so."""


def find_mentions(query: str, texts: Sequence[str]) -> Mentions:
    query_words, text_words = words(query), [words(text) for text in texts]
    wanted = list({term(word): word for word in query_words if term(word)}.values())[:_MOST_WORDS]
    english = _is_english(query, query_words) and any(map(_is_english, texts, text_words))
    names = _names(query) if english else set()
    found = [_has_each(wanted, text) for text in text_words]
    # One sample may paraphrase. When every one does it in just this way, the subject has changed.
    asked = [word for word in query_words if term(word)][:_MOST_WORDS]
    missing = ({word for word, has in zip(wanted, row, strict=True) if not has} for row in found)
    replaced = list(takewhile(bool, map(_replaced, repeat(asked), missing, text_words)))
    return Mentions(
        [word.decode() for word in wanted],
        np.array(found, bool).reshape(len(texts), len(wanted)),
        np.array([word in names for word in wanted], bool),
        english and len(wanted) > 2,
        replaced if len(replaced) == len(texts) else [],
    )


def _replaced(asked: list[bytes], missing: set[bytes], text: list[bytes]) -> str:
    """A missing word of the query, if the text has the phrase around it with another word there."""
    if not missing or len(asked) < 3:
        return ""
    query, written = list(map(term, asked)), list(filter(None, map(term, text)))
    width = min(len(query), _PHRASE)
    phrases = list(zip(*(written[start:] for start in range(width)), strict=False))
    for gap in range(width):
        rests = {(*p[:gap], *p[gap + 1 :]) for p in phrases if p[gap] not in query}
        for start in range(len(query) - width + 1):
            at = start + gap
            if asked[at] in missing and (*query[start:at], *query[at + 1 : start + width]) in rests:
                return asked[at].decode()
    return ""


def _has_each(wanted: list[bytes], text: list[bytes]) -> list[bool]:
    """A word counts by its stem, despite a typo, or as the initials of consecutive words."""
    stems = set(map(term, text))
    initials = b"".join([word[:1] for word in text if word not in STOP_WORDS])

    def has(word: bytes) -> bool:
        if term(word) in stems:
            return True
        if not word.isalpha():
            return False
        if len(word) >= 3 and word in initials:
            return True
        typos = (len(word) > 3) + (len(word) > 7)
        return bool(
            typos and process.extractOne(word, text, scorer=OSA.distance, score_cutoff=typos)
        )

    return list(map(has, wanted))


def _is_english(text: str, its_words: list[bytes]) -> bool:
    if not _ENGLISH.isdisjoint(its_words):
        return True
    return _NOT_ENGLISH.isdisjoint(its_words) and all(c.isascii() or not c.isalpha() for c in text)


def _names(query: str) -> set[bytes]:
    names = {word for match in _NAME.findall(query) for word in words(" ".join(match))}
    capitals_mean_nothing = query.isupper() or query.istitle()
    return set() if capitals_mean_nothing or len(names) > _MOST_NAMES else names
