"""What Java's BigDecimal does and DuckDB cannot. The numbers come and go as text."""

import unicodedata
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

_MOST_PLACES = 400  # No double has a digit further from the point.
_EXACT = Context(2 * _MOST_PLACES)


def ascii_digits(text: str) -> str:
    return "".join(str(unicodedata.decimal(each, each)) for each in text)


def to_places(text: str, places: int, truncates: bool) -> str:
    number, places = Decimal(text), max(places, -_MOST_PLACES)
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int) or places >= -exponent:
        return text
    result = number.quantize(Decimal(f"1e{-places}"), ROUND_DOWN if truncates else ROUND_HALF_UP, _EXACT)
    return f"{result or result.copy_abs():f}"


def hash_code(text: str) -> int:
    """Only its last 32 bits count."""
    whole, _, fraction = text.partition(".")
    digits, code = int(whole + fraction), 0
    for shift in range(abs(digits).bit_length() // 32 * 32, -1, -32):
        code = (31 * code + (abs(digits) >> shift)) % 2**32
    return 31 * (-code if digits < 0 else code) + len(fraction)
