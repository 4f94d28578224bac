"""Values as text, in forms that several servers share."""

import binascii
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc


def joined(*parts: pa.Array | str) -> pa.Array:
    typed = (pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in (*parts, ""))
    return pc.binary_join_element_wise(*typed)


def hex_digits(values: pa.Array) -> pa.Array:
    validity, offsets, data = values.buffers()
    ends = pa.Array.from_buffers(pa.int64(), values.offset + len(values) + 1, [None, offsets])
    buffers = [validity, pc.add(ends, ends).buffers()[1], pa.py_buffer(binascii.hexlify(data or b""))]
    return pa.Array.from_buffers(pa.large_string(), len(values), buffers, offset=values.offset)


def clock_text(duration: timedelta) -> str:
    """As MySQL prints a TIME. PyMySQL misprints negative ones."""
    seconds, fraction = divmod(abs(duration) // timedelta(microseconds=1), 1_000_000)
    text = f"{'-' * (duration.days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:06}" if fraction else text


def clock_texts(durations: pa.ChunkedArray) -> pa.Array:
    """As MySQL prints a TIME(6)."""
    micros = durations.cast(pa.int64()).combine_chunks()
    hour, size = 3_600_000_000, pc.abs(micros)
    hours = pc.divide(size, hour)
    rest = pc.subtract(size, pc.multiply(hours, hour)).cast(pa.time64("us")).cast(pa.large_string())
    sign = pc.if_else(pc.less(micros, 0), "-", "").cast(pa.large_string())
    return joined(sign, pc.utf8_lpad(hours.cast(pa.large_string()), 2, "0"), pc.utf8_slice_codeunits(rest, 2))


def read_clock(text: str) -> timedelta:
    hours, minutes, seconds = map(float, text.lstrip("-").split(":"))
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if text.startswith("-") else 1)
