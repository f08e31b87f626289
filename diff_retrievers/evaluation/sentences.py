"""Splits text into sentences that fit a small NLI model."""

import re

from semantic_text_splitter import TextSplitter

# Not after an initial or a title such as "Dr.", and also in text that is all lower case.
_BOUNDARY = re.compile(r"(?<=[a-z\d)\"]{2}[.!?])\s+(?=[A-Z\"])|(?<= \.)\s+|(?<=[。！？])|\n+")
_LONGEST = TextSplitter(400)


def sentences(text: str) -> list[str]:
    pieces = [piece for sentence in _BOUNDARY.split(text) for piece in _LONGEST.chunks(sentence)]
    # A bare number is a list's marker, unless it is the whole answer.
    worded = [piece for piece in pieces if any(map(str.isalpha, piece)) or len(piece) > 3]
    return worded or [piece for piece in pieces if any(map(str.isdigit, piece))]
