"""The common conversions of `java.util.Formatter`."""

import math
import re
from decimal import ROUND_HALF_UP, Decimal, localcontext

from sync_project.query.java.strings import pad, unit_count

SPECIFIER = re.compile(r"%(?:([1-9]\d?)\$)?([-+ 0,]*)([1-9]\d{0,3})?(?:\.(\d{1,3}))?([sSdxXf%n])")


def formatted(specifier: str, text: str) -> str:
    """`text` spells the argument. For `d`, `x` and `f` it is a number, or `null`."""
    found = SPECIFIER.fullmatch(specifier)
    assert found is not None
    _, flags, width, precision, conversion = found.groups()
    if conversion in "sS" or text == "null":
        text = _cut(text, int(precision)) if precision else text
    elif math.isfinite(float(text)):
        text = _number(Decimal(text), flags, conversion, int(precision or 6))
        text = text.zfill(int(width or 0)) if "0" in flags else text
    elif text == "Infinity":
        text = _plus(flags) + text
    text = text.upper() if conversion.isupper() else text
    padding = " " * (int(width or 0) - unit_count(text))
    return text + padding if "-" in flags else padding + text


def _cut(text: str, length: int) -> str:
    return pad(text, min(length, unit_count(text)), " ", on_left=False) or ""


def _number(value: Decimal, flags: str, conversion: str, precision: int) -> str:
    if conversion in "xX":
        return f"{int(value):x}"
    with localcontext(rounding=ROUND_HALF_UP):
        digits = f"{value.copy_abs():{',' * (',' in flags)}.{precision * (conversion == 'f')}f}"
    return ("-" if value.is_signed() else _plus(flags)) + digits


def _plus(flags: str) -> str:
    return "+" if "+" in flags else " " * (" " in flags)
