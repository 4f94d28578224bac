"""The text of a large float. Up to version 18, Java does not always give the fewest digits for those."""

import math


def _digits(number: int, bits: int) -> str:
    spare = number.bit_length() - bits - 1  # Half the gap to the next float is 2 to this power.
    if number < 2**63:  # A long's digits are cut only where they are surely noise.
        step = 10 ** (int(max(spare - 1, 0) * math.log10(2)))
        return str((number + step // 2) // step * step)
    margin = 2 ** (spare - (number.bit_count() == 1))
    step = 10 ** (len(str(number)) - 1)
    while not (number % step < margin or number % step + margin > step):
        step //= 10
    rest = number % step
    low, high = rest < margin, rest + margin > step
    return str(number - rest + step * (high and (not low or 2 * rest > step)))


def large_text(number: float, bits: int) -> str:
    """`bits` is the width of the mantissa. The number is too large for it to hold a fraction."""
    digits = _digits(int(abs(number)), bits)
    return f"{'-' if number < 0 else ''}{digits[0]}.{digits[1:].rstrip('0') or '0'}E{len(digits) - 1}"
