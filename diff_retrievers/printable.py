"""Makes other people's text safe to print."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Show control characters instead of letting the terminal obey them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
