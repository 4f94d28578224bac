"""Floats as Java 17 has them. For very large and very small ones, its text does not always have the fewest digits."""

import math
import struct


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


def tiny_text(number: float) -> str:
    """For the smallest floats, which have under two exact digits. Java gives two, unless a power of ten will do."""
    power = float(f"{math.copysign(1, number)}e{round(math.log10(abs(number)))}")
    return f"{number:.0E}".replace("E", ".0E") if power == number else f"{number:.1E}"


def bits_of(number: float, is_double: bool) -> int:
    return int.from_bytes(struct.pack(">d" if is_double else ">f", number), signed=True)
