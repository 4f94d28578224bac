# Character sets to UTF-8.

# A lookup table has an entry for each byte sequence: the size of its UTF-8 (0 if it is no character), then
# the UTF-8. These are the first entries of the sequences of each length; `charsets.py` fills them in.
cdef enum:
    ENTRY_SIZE = 8
    PAIRS = 256  # 80..FF, then any byte
    TRIPLES = PAIRS + 128 * 256  # 8F, then such a pair (EUC-JP)
    QUADS = TRIPLES + 128 * 256  # 81..84, 30..39, 81..FE, 30..39 (GB18030)
    QUAD_COUNT = 4 * 10 * 126 * 10
    FIRST_ASTRAL_QUAD = (0x90 - 0x81) * 10 * 126 * 10  # from here on GB18030 counts up from U+10000


cdef inline bint is_utf8(Bytes data, size_t size) noexcept nogil:
    cdef size_t at = 0, length, i
    cdef uint64_t word
    cdef uint32_t point
    while at < size:
        if size - at >= 8:
            memcpy(&word, data + at, 8)
            if not word & 0x8080808080808080ULL:
                at += 8
                continue
        point = data[at]
        if point < 0x80:
            at += 1
            continue
        length = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
        if point < 0xC2 or point > 0xF4 or length > size - at:
            return False
        point &= 0x7F >> length
        for i in range(1, length):
            if data[at + i] & 0xC0 != 0x80:
                return False
            point = point << 6 | data[at + i] & 0x3F
        if not is_character(point) or utf8_size(point) != length:
            return False
        at += length
    return True


cdef inline bint is_character(uint64_t point) noexcept nogil:
    return point < 0xD800 or 0xE000 <= point <= 0x10FFFF


cdef inline size_t utf8_size(uint32_t point) noexcept nogil:
    return 1 if point < 0x80 else 2 if point < 0x800 else 3 if point < 0x10000 else 4


cdef inline void append_character(Buffer* out, uint32_t point) noexcept nogil:
    cdef size_t size = utf8_size(point), i
    cdef uint8_t* space = extend(out, size)
    if space == NULL:
        return
    for i in range(size - 1, 0, -1):
        space[i] = 0x80 | point & 0x3F
        point >>= 6
    space[0] = point if size == 1 else (0xF00 >> size) & 0xFF | point


cdef bint append_wide_text(Buffer* out, Encoding encoding, Bytes data, size_t size) noexcept nogil:
    """False if the text is not Unicode. A lone surrogate is written as a character would be, and worse as FF."""
    cdef size_t unit = 4 if encoding == UTF32 else 2, at
    cdef uint64_t point, high = 0
    cdef bint valid = True
    for at in range(size // unit):
        point = little_endian(data + at * 2, 2) if encoding == UTF16LE else big_endian(data + at * unit, unit)
        if high:
            if not 0xDC00 <= point < 0xE000:
                break
            point = 0x10000 + ((high - 0xD800) << 10) + (point - 0xDC00)
            high = 0
        elif 0xD800 <= point < 0xDC00 and (encoding == UTF16 or encoding == UTF16LE):
            high = point
            continue
        valid &= is_character(point)
        if point > 0x10FFFF:
            append_byte(out, 0xFF)
        else:
            append_character(out, point)
    if high or size % unit:
        append_byte(out, 0xFF)
        return False
    return valid


cdef inline bint append_entry(Buffer* out, Format* format, size_t index) noexcept nogil:
    cdef Bytes entry
    cdef uint8_t* space
    if index >= format.lookup_size // ENTRY_SIZE:
        return False
    entry = format.lookup + index * ENTRY_SIZE
    if not 0 < entry[0] < ENTRY_SIZE:
        return False
    space = extend(out, ENTRY_SIZE - 1)  # a copy of fixed size needs no call
    if space != NULL:
        memcpy(space, entry + 1, ENTRY_SIZE - 1)
        out.size -= ENTRY_SIZE - 1 - entry[0]
    return True


cdef inline bint append_pair(Buffer* out, Format* format, size_t first, Bytes pair) noexcept nogil:
    return pair[0] >= 0x80 and append_entry(out, format, first + big_endian(pair, 2) - 0x8000)


cdef bint append_quad(Buffer* out, Format* format, Bytes quad) noexcept nogil:
    cdef size_t number
    if format.lookup_size <= QUADS * ENTRY_SIZE:
        return False
    if not (0x80 < quad[0] < 0xFF and 0x80 < quad[2] < 0xFF and 0x30 <= quad[1] < 0x3A and 0x30 <= quad[3] < 0x3A):
        return False
    number = (((quad[0] - 0x81) * 10 + quad[1] - 0x30) * 126 + quad[2] - 0x81) * 10 + quad[3] - 0x30
    if number < QUAD_COUNT:
        return append_entry(out, format, QUADS + number)
    if FIRST_ASTRAL_QUAD <= number < FIRST_ASTRAL_QUAD + 0x100000:
        append_character(out, number - FIRST_ASTRAL_QUAD + 0x10000)
    else:
        append_byte(out, c'?')
    return True


cdef void append_looked_up_text(Buffer* out, Format* format, Bytes data, size_t size) noexcept nogil:
    cdef Reader reader = Reader(data, size)
    while reader.left:
        if append_entry(out, format, reader.at[0]):
            take(&reader, 1)
        elif reader.left >= 2 and append_pair(out, format, PAIRS, reader.at):
            take(&reader, 2)
        elif reader.left >= 3 and reader.at[0] == 0x8F and append_pair(out, format, TRIPLES, reader.at + 1):
            take(&reader, 3)
        elif reader.left >= 4 and append_quad(out, format, reader.at):
            take(&reader, 4)
        else:
            append_byte(out, c'?')  # as the server does with a stray byte
            take(&reader, 1)


cdef inline Status put_string(Format* format, Buffer* out, Bytes data, size_t size) noexcept nogil:
    """Invalid text is written too, for its note."""
    cdef size_t start = out.size
    cdef bint valid = True
    if format.encoding == UTF8:
        valid = is_utf8(data, size)
        append(out, data, size)
    elif format.encoding == LOOKUP:
        append_looked_up_text(out, format, data, size)
    else:
        valid = append_wide_text(out, format.encoding, data, size)
    while format.padded and out.size > start and out.start[out.size - 1] == c' ':
        out.size -= 1
    return OK if valid else INVALID_TEXT


def to_utf8(bytes data not None, Encoding encoding, bytes lookup not None):
    cdef Buffer out = Buffer(NULL, 0, 0, False)
    cdef Format format
    memset(&format, 0, sizeof(format))
    format.encoding = encoding
    format.lookup = lookup
    format.lookup_size = len(lookup)
    try:
        return content(&out) if put_string(&format, &out, data, len(data)) == OK else None
    finally:
        free(out.start)
