"""Users' text on its way to a terminal, a page or a log."""

import re

# Joiners are part of the spelling of Persian and of many emoji, and tags spell a region's flag.
# Next to ASCII they would only make two ids look alike.
_SPELLING = re.compile(
    "((?<=[^\x00-\xff\u200c\u200d])[\u200c\u200d](?=[^\x00-\xff\u200c\u200d])"
    "|\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f)"
)


def printable(text: str) -> str:
    """Spell out what is invisible, so that a record cannot drive a terminal or reorder a line."""
    if text.isprintable():
        return text
    pieces = _SPELLING.split(text)
    pieces[::2] = (
        "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in piece)
        for piece in pieces[::2]
    )
    return "".join(pieces)
