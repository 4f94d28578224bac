# cython: language_level=3, cdivision=True, auto_pickle=False, boundscheck=False
"""Arrow buffers as the rows of a binary COPY, and back."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

cdef extern from *:
    uint64_t swapped "__builtin_bswap64" (uint64_t) nogil

cpdef enum Form:
    NUMBER  # `parameter` is added to it
    BYTES  # `parameter`, unless it is 0, is a byte to go first
    NUMERIC  # `parameter` is the scale
    INTERVAL
    BITS  # `parameter` is their number

cdef enum:
    MOST_GROUPS = 21  # of four digits, in 256 bits
    MOST_CELL_BYTES = 4 + 8 + 2 * MOST_GROUPS


cdef struct Column:
    Form form
    size_t width
    int64_t parameter
    size_t first
    const uint8_t* validity
    const uint8_t* values  # for BYTES, their offsets
    const uint8_t* data


cdef inline uint8_t* put(uint8_t* out, uint64_t value, size_t width) noexcept nogil:
    """Big-endian. It may write up to 8 bytes."""
    value = swapped(value << 64 - 8 * width)
    memcpy(out, &value, 8)
    return out + width


cdef inline uint64_t word_at(const uint8_t* value, size_t width) noexcept nogil:
    cdef uint64_t word = 0
    if width == 8:
        memcpy(&word, value, 8)
    elif width == 4:
        memcpy(&word, value, 4)
    else:
        word = value[0] | (value[1] << 8 if width == 2 else 0)
    return word


cdef inline uint32_t divide(uint32_t* limbs, size_t count, uint32_t divisor) noexcept nogil:
    """In place. Returns the remainder."""
    cdef uint64_t rest = 0
    while count:
        count -= 1
        rest = rest << 32 | limbs[count]
        limbs[count] = <uint32_t>(rest // divisor)
        rest %= divisor
    return <uint32_t>rest


cdef uint8_t* put_numeric(uint8_t* out, const uint8_t* value, size_t width, int scale) noexcept nogil:
    """Digits go in groups of four, which meet at the point."""
    cdef uint32_t[8] limbs
    cdef uint32_t[MOST_GROUPS] groups
    cdef uint32_t[4] powers = [1, 10, 100, 1000]
    cdef size_t count = width // 4, i
    cdef int size = 0
    cdef uint64_t carry = 1
    cdef bint negative = value[width - 1] >> 7
    memcpy(limbs, value, width)
    if negative:
        for i in range(count):
            carry += <uint32_t>~limbs[i]
            limbs[i] = <uint32_t>carry
            carry >>= 32
    while True:
        while count and not limbs[count - 1]:
            count -= 1
        if not count:
            break
        if size == 0 and scale % 4:
            groups[0] = divide(limbs, count, powers[scale % 4]) * powers[4 - scale % 4]
        else:
            groups[size] = divide(limbs, count, 10000)
        size += 1
    out = put(put(put(out, 8 + 2 * size, 4), size, 2), size - (scale + 3) // 4 - 1, 2)
    out = put(put(out, 0x4000 if negative else 0, 2), scale, 2)
    while size:
        size -= 1
        out = put(out, groups[size], 2)
    return out


cdef inline uint8_t* put_cell(uint8_t* out, Column* column, size_t row) noexcept nogil:
    cdef size_t index = column.first + row
    cdef const uint8_t* value = column.values + index * column.width
    cdef uint64_t start, size
    if column.validity != NULL and not column.validity[index >> 3] >> (index & 7) & 1:
        return put(out, <uint64_t>-1, 4)
    if column.form == NUMBER:
        return put(put(out, column.width, 4), word_at(value, column.width) + column.parameter, column.width)
    if column.form == NUMERIC:
        return put_numeric(out, value, column.width, column.parameter)
    if column.form == INTERVAL:
        return put(put(put(out, 16, 4), word_at(value, 8), 8), 0, 8)
    if column.form == BITS:
        size = (column.parameter + 7) // 8
        out = put(put(out, 4 + size, 4), column.parameter, 4)
        return put(out, word_at(value, 8) << 8 * size - column.parameter, size)
    start = word_at(value, 8)
    size = word_at(value + 8, 8) - start
    out = put(put(out, size + 1, 4), column.parameter, 1) if column.parameter else put(out, size, 4)
    memcpy(out, column.data + start, size)
    return out + size


cdef const uint8_t* address(buffer):
    return <const uint8_t*><size_t>(0 if buffer is None else buffer.address)


def binary_rows(list columns not None, size_t rows, bint counted=True):
    """Each column is a form, its parameter and a valid Arrow array of `rows` values, of a type that suits it.

    A row that is `counted` starts with its number of cells, as in COPY. The members of an array do not.
    """
    cdef size_t count = len(columns), size = 8 + rows * (2 + count * MOST_CELL_BYTES), row, i
    cdef Column* opened = <Column*>calloc(count + 1, sizeof(Column))
    cdef uint8_t* start
    cdef uint8_t* out
    if opened == NULL:
        raise MemoryError()
    try:
        for i, (form, parameter, values) in enumerate(columns):
            validity, content, *data = values.buffers()
            width = 8 if form == BYTES else values.type.byte_width
            suits = {NUMBER: (1, 2, 4, 8), NUMERIC: (16, 32)}.get(form, (8,))
            if len(values) != rows or width not in suits or (form == BITS and not 0 < parameter <= 64):
                raise ValueError(f"{values.type} cannot be sent as {Form(form).name}.")
            opened[i] = Column(
                form, width, parameter, values.offset, address(validity), address(content), NULL
            )
            if form == BYTES and rows:
                opened[i].data = address(data[0])
                size += word_at(opened[i].values + 8 * (opened[i].first + rows), 8)
                size -= word_at(opened[i].values + 8 * opened[i].first, 8)
        space = PyBytes_FromStringAndSize(NULL, size)  # pages that are not written cost nothing
        start = out = <uint8_t*>PyBytes_AS_STRING(space)
        with nogil:
            for row in range(rows):
                if counted:
                    out = put(out, count, 2)
                for i in range(count):
                    out = put_cell(out, &opened[i], row)
        return memoryview(space)[:out - start]
    finally:
        free(opened)


cdef struct Filling:
    size_t width  # 0 for bytes
    int64_t addend
    uint8_t* validity
    uint8_t* values  # for bytes, their offsets
    uint8_t* data
    uint64_t size


cdef inline uint64_t big_endian_at(const uint8_t* value, size_t width) noexcept nogil:
    return swapped(word_at(value, width)) >> 64 - 8 * width


cdef Py_ssize_t walk(
    const uint8_t* at, size_t left, Filling* columns, size_t count, bint fills
) noexcept nogil:
    """The number of rows, or -1 if they are malformed. It adds up the columns' sizes, and `fills` them if told to."""
    cdef size_t row = 0, i
    cdef uint64_t size, word
    cdef bint is_null
    cdef Filling* column
    while left and not (left == 2 and big_endian_at(at, 2) == 0xFFFF):  # the trailer
        if left < 2 or big_endian_at(at, 2) != count:
            return -1
        at, left = at + 2, left - 2
        for i in range(count):
            column = &columns[i]
            if left < 4:
                return -1
            size = big_endian_at(at, 4)
            is_null = size == 0xFFFFFFFFU
            size = 0 if is_null else size
            if size > left - 4 or not (is_null or column.width == 0 or size == column.width):
                return -1
            at, left = at + 4, left - 4 - size
            if fills and not is_null:
                column.validity[row >> 3] |= 1 << (row & 7)
                if column.width:
                    word = big_endian_at(at, size) + column.addend
                    memcpy(column.values + row * size, &word, 8)
                else:
                    memcpy(column.data + column.size, at, size)
            column.size += size
            if fills and not column.width:
                memcpy(column.values + 8 * (row + 1), &column.size, 8)
            at += size
        row += 1
    return row


def row_buffers(const uint8_t[::1] rows not None, list columns not None):
    """Returns the number of rows, and each column's Arrow buffers.

    A column is the width of its numbers and what is to be added to them, or two zeros if it holds bytes.
    """
    cdef size_t count = len(columns), size = len(rows), i
    cdef Filling* opened = <Filling*>calloc(count + 1, sizeof(Filling))
    cdef Py_ssize_t length
    cdef list buffers = []
    if opened == NULL:
        raise MemoryError()
    try:
        for i, (width, addend) in enumerate(columns):
            if width not in (0, 1, 2, 4, 8):
                raise ValueError(f"No number has {width} bytes.")
            opened[i].width, opened[i].addend = width, addend
        with nogil:
            length = walk(&rows[0], size, opened, count, False)
        if length < 0:
            raise ValueError("The rows of a COPY are malformed.")
        for i in range(count):
            own = [bytearray(length // 8 + 1), bytearray(length * (opened[i].width or 8) + 8)]
            opened[i].validity, opened[i].values = <bytearray>own[0], <bytearray>own[1]
            if not opened[i].width:
                own.append(PyBytes_FromStringAndSize(NULL, opened[i].size))
                opened[i].data = <uint8_t*>PyBytes_AS_STRING(own[2])
            opened[i].size = 0
            buffers.append(own)
        with nogil:
            walk(&rows[0], size, opened, count, True)
        return length, buffers
    finally:
        free(opened)
