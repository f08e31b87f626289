"""Splits text into words and stemmed terms."""

import re
import threading
import unicodedata
import zlib

import Stemmer

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""Scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, Japanese, Chinese."""

STOP_WORDS = frozenset(
    b"""a about above after again against all also am an and any are as at be because been before
    being below between both but by can could did do does doing done down during each either else
    few for from further get got had has have having he her here hers him his how however i if in
    into is it its itself just may me might more most much must my no nor not of off on once only
    onto or other our out over own s same shall she should so some such t than that the their them
    then there these they this those through thus to too under until up upon us very via was we
    were what when where whether which while who whom whose why will with within without would yet
    you your""".split()
)

# Words are bytes because translating and splitting bytes is several times faster than a regex.
_ASCII_WORDS = bytes(b if b > 127 or chr(b).isalnum() else 32 for b in range(256)).lower()
_BEYOND_ASCII = re.compile("[^\0-\x7f][^\0-\x1f!-\x7f]*")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = re.compile(
    "[\u0080-\u00bf\u00d7\u060c\u061f\u0964\u2000-\u2bff\u3000-\u3004\u3008-\u303f\u30fb]"
)
# Hiragana and these Chinese particles and question words do the work of stop words.
_UNSPACED_GRAMMAR = re.compile("[\u3040-\u309f的了是吗呢和在有]|为?什么|如何|怎[么样]|哪[些里个]?")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")


def words(text: str) -> list[bytes]:
    """Lower-case words without accents. Unspaced scripts give overlapping pairs of characters."""
    return spaced(text).split()


def spaced(text: str) -> bytes:
    """The words, with nothing but spaces between them."""
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: _plain(run[0]), text)
    return text.encode(errors="ignore").translate(_ASCII_WORDS)


def _plain(text: str) -> str:
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    text = _PUNCTUATION.sub(" ", unicodedata.normalize("NFC", text))
    return _UNSPACED_RUN.sub(_pairs, _UNSPACED_GRAMMAR.sub(" ", text))


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[i : i + 2] for i in range(max(1, len(run) - 1)))} "


class _Terms(dict[bytes, int]):
    """A word's term: a number shared by all words of its English stem, or 0 for a stop word."""

    _stemmer = Stemmer.Stemmer("english", 0)
    _lock = threading.Lock()  # a stemmer has state

    def __missing__(self, word: bytes) -> int:
        with self._lock:
            if len(self) > 200_000:
                self.clear()
            found = 0 if word in STOP_WORDS else zlib.crc32(self._stemmer.stemWord(word[:64]))
            if len(word) <= 64:
                self[word] = found
        return found


term = _Terms().__getitem__
