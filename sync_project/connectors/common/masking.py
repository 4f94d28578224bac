"""Keeps secrets out of the messages of drivers and servers."""

import re
from collections.abc import Collection


def masked(text: str, secrets: Collection[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A very short secret would also match inside ordinary words, and the masked words would reveal it.
        edge = r"\b" if len(secret) < 4 else ""
        text = re.sub(edge + re.escape(secret) + edge, "***", text)
    return text
