# Reading bytes within bounds, and writing them to buffers that grow.

ctypedef const uint8_t* Bytes

cdef enum:
    # Taking the GIL back can cost a whole switch interval, which is far more than a small input does.
    RELEASE_GIL_FROM = 8192


cdef struct Reader:
    Bytes at
    size_t left


cdef struct Buffer:
    uint8_t* start
    size_t size
    size_t capacity
    bint failed  # out of memory: writes were dropped, and the owner must not use the content


cdef inline uint64_t little_endian(Bytes data, size_t size) noexcept nogil:
    cdef uint64_t value = 0
    while size:
        size -= 1
        value = value << 8 | data[size]
    return value


cdef inline uint64_t big_endian(Bytes data, size_t size) noexcept nogil:
    cdef uint64_t value = 0
    cdef size_t i
    for i in range(size):
        value = value << 8 | data[i]
    return value


cdef inline int64_t signed_little_endian(Bytes data, size_t size) noexcept nogil:
    cdef int unused_bits = 64 - 8 * size
    return <int64_t>(little_endian(data, size) << unused_bits) >> unused_bits


cdef inline bint bit_at(Bytes bitmap, size_t index) noexcept nogil:
    return bitmap[index >> 3] >> (index & 7) & 1


cdef inline Bytes take(Reader* reader, uint64_t size) noexcept nogil:
    """The next bytes, or NULL if there are too few."""
    if size > reader.left:
        return NULL
    reader.at += size
    reader.left -= size
    return reader.at - size


cdef inline bint take_integer(Reader* reader, size_t size, uint64_t* value) noexcept nogil:
    cdef Bytes data = take(reader, size)
    if data == NULL:
        return False
    value[0] = little_endian(data, size)
    return True


cdef inline bint take_length(Reader* reader, uint64_t* value) noexcept nogil:
    """The protocol's length-encoded integer."""
    if not take_integer(reader, 1, value):
        return False
    if value[0] < 251:
        return True
    if value[0] == 251 or value[0] == 255:
        return False
    return take_integer(reader, 8 if value[0] == 254 else value[0] - 250, value)


cdef inline bint skip(Reader* reader, char wanted) noexcept nogil:
    return reader.left and reader.at[0] == wanted and take(reader, 1) != NULL


cdef inline size_t take_digits(Reader* reader, size_t most, uint64_t* value) noexcept nogil:
    """Reads up to `most` decimal digits, and says how many there were."""
    cdef size_t count = 0
    cdef uint64_t total = 0
    most = min(most, reader.left)
    while count < most and c'0' <= reader.at[count] <= c'9':
        total = total * 10 + (reader.at[count] - c'0')
        count += 1
    take(reader, count)
    value[0] = total
    return count


cdef bint grow(Buffer* buffer, size_t more) noexcept nogil:
    cdef size_t capacity = max(buffer.size + more, 2 * buffer.capacity) + 64
    cdef uint8_t* start = <uint8_t*>realloc(buffer.start, capacity)
    if start == NULL:
        buffer.failed = True
        return False
    buffer.start = start
    buffer.capacity = capacity
    return True


cdef inline uint8_t* extend(Buffer* buffer, size_t size) noexcept nogil:
    """Adds bytes for the caller to fill in, or gives NULL."""
    if size >= buffer.capacity - buffer.size and not grow(buffer, size):
        return NULL
    buffer.size += size
    return buffer.start + buffer.size - size


cdef inline void append(Buffer* buffer, const void* data, size_t size) noexcept nogil:
    cdef uint8_t* space = extend(buffer, size)
    if space != NULL:
        memcpy(space, data, size)


cdef inline void append_byte(Buffer* buffer, uint8_t byte) noexcept nogil:
    append(buffer, &byte, 1)


cdef inline void append_repeated(Buffer* buffer, uint8_t byte, size_t count) noexcept nogil:
    cdef uint8_t* space = extend(buffer, count)
    if space != NULL:
        memset(space, byte, count)


cdef void append_number(Buffer* buffer, uint64_t value, int least_digits, unsigned base=10) noexcept nogil:
    cdef char[20] digits
    cdef const char* alphabet = "0123456789abcdef"
    cdef int count = 0
    while value or count < least_digits:
        count += 1
        digits[20 - count] = alphabet[value % base]
        value //= base
    append(buffer, &digits[20 - count], count)


cdef inline bytes rest_of(Reader reader):
    return reader.at[:reader.left]


cdef bytes content(Buffer* buffer):
    if buffer.failed:
        raise MemoryError()
    return buffer.start[:buffer.size] if buffer.size else b""


cdef bytes inflate(bytes packed):
    """MariaDB's compressed form: a header byte, the original size, then zlib. None if it is damaged."""
    if not packed or packed[0] >> 4 != 8:
        return None
    start = 1 + (packed[0] & 7)
    size = int.from_bytes(packed[1:start], "big")
    stream = zlib.decompressobj(-zlib.MAX_WBITS if packed[0] & 8 else zlib.MAX_WBITS)
    try:
        plain = stream.decompress(packed[start:], size + 1)
    except zlib.error:
        return None
    return plain if stream.eof and len(plain) == size else None
