"""Near names, for the remedy of an error."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(name: str, known: Iterable[str], *, most: int = 3, quote: str = "`") -> str:
    """Returns an empty string if no name is near."""
    spellings = {candidate.lower(): candidate for candidate in sorted(known)}
    wanted = name.lower()[:256]
    near = [wanted] if wanted in spellings else get_close_matches(wanted, spellings, n=most)
    if not near:
        return ""
    return f"Did you mean {' or '.join(quote + spellings[match] + quote for match in near)}?"
