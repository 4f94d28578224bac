# MySQL's binary JSON, printed as MySQL prints it.

cdef enum:
    SMALL_OBJECT = 0
    LARGE_OBJECT = 1
    SMALL_ARRAY = 2
    LARGE_ARRAY = 3
    JSON_LITERAL = 4
    JSON_INT16 = 5
    JSON_UINT16 = 6
    JSON_INT32 = 7
    JSON_UINT32 = 8
    JSON_INT64 = 9
    JSON_UINT64 = 10
    JSON_DOUBLE = 11
    JSON_STRING = 12
    JSON_OPAQUE = 15

    OPAQUE_TIMESTAMP = 7
    OPAQUE_DATE = 10
    OPAQUE_TIME = 11
    OPAQUE_DATETIME = 12
    OPAQUE_DECIMAL = 246

    DEEPEST_JSON = 128  # MySQL stops at 100
    BASE64_LINE_BYTES = 57


cdef struct Printer:
    Buffer* out
    # A damaged document's offsets can lead to the same bytes again and again. A sound one reads none twice.
    size_t unread


cdef inline bint spend(Printer* printer, size_t size) noexcept nogil:
    if size > printer.unread:
        return False
    printer.unread -= size
    return True


cdef void print_escape(Buffer* out, uint8_t byte) noexcept nogil:
    cdef const char* special = b'"\\\b\f\n\r\t'
    cdef const char* letters = b'"\\bfnrt'
    cdef const char* found = <const char*>memchr(special, byte, 7)
    append_byte(out, c'\\')
    if found != NULL:
        append_byte(out, letters[found - special])
    else:
        append_byte(out, c'u')
        append_number(out, byte, 4, 16)


cdef void print_string(Buffer* out, Bytes data, size_t size) noexcept nogil:
    cdef size_t start = 0, i
    append_byte(out, c'"')
    for i in range(size):
        if data[i] < 0x20 or data[i] == c'"' or data[i] == c'\\':
            append(out, data + start, i - start)
            print_escape(out, data[i])
            start = i + 1
    append(out, data + start, size - start)
    append_byte(out, c'"')


cdef void print_signed(Buffer* out, int64_t value) noexcept nogil:
    if value < 0:
        append_byte(out, c'-')
    append_number(out, -<uint64_t>value if value < 0 else <uint64_t>value, 1)


cdef bint print_double(Buffer* out, double value) noexcept nogil:
    cdef int exponent = 0, count = 1, point
    cdef uint64_t digits
    if not isfinite(value):
        return False
    if signbit(value):
        append_byte(out, c'-')
    digits = shortest_digits(fabs(value), &exponent)
    while digits and digits % 10 == 0:
        digits //= 10
        exponent += 1
    while digits >= POWERS_OF_TEN[count]:
        count += 1
    point = count + exponent
    if point < -14 or (point > 15 and exponent >= 0):
        print_with_point(out, digits, count - 1)
        append_byte(out, c'e')
        print_signed(out, point - 1)
    elif exponent >= 0:
        append_number(out, digits * POWERS_OF_TEN[exponent], 1)
        append(out, b".0", 2)
    elif point > 0:
        print_with_point(out, digits, -exponent)
    else:
        append(out, b"0.", 2)
        append_repeated(out, c'0', -point)
        append_number(out, digits, 1)
    return True


cdef void print_with_point(Buffer* out, uint64_t digits, int scale) noexcept nogil:
    append_number(out, digits // POWERS_OF_TEN[scale], 1)
    if scale:
        append_byte(out, c'.')
        append_number(out, digits % POWERS_OF_TEN[scale], scale)


cdef bint print_decimal(Buffer* out, Bytes data, size_t size) noexcept nogil:
    cdef Groups groups
    cdef bint started = False
    cdef int i
    if size < 2 or not unpack_decimal(data + 2, size - 2, data[0], data[1], &groups):
        return False
    if groups.negative:
        append_byte(out, c'-')
    for i in range(groups.whole_count):
        append_number(out, groups.values[i], groups.digits[i] if started else 0)
        started = started or groups.values[i]
    if not started:
        append_byte(out, c'0')
    if groups.count > groups.whole_count:
        append_byte(out, c'.')
    for i in range(groups.whole_count, groups.count):
        append_number(out, groups.values[i], groups.digits[i])
    return True


cdef void print_temporal(Buffer* out, uint64_t type, int64_t packed) noexcept nogil:
    cdef uint64_t bits = -<uint64_t>packed if packed < 0 else <uint64_t>packed
    cdef Moment moment
    if type == OPAQUE_TIME:
        moment = unpack_clock(bits >> 24, bits & 0xFFFFFF)
        if packed < 0:
            append_byte(out, c'-')
        append_clock(out, &moment, 6)
    else:
        moment = unpack_datetime(bits >> 24, bits & 0xFFFFFF)
        append_moment(out, &moment, type != OPAQUE_DATE, 6)


cdef void print_base64(Buffer* out, Bytes data, size_t size) noexcept nogil:
    cdef const char* alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    cdef size_t at = 0, count, i
    cdef uint64_t bits
    while at < size:
        if at and at % BASE64_LINE_BYTES == 0:
            append(out, b"\\n", 2)
        count = min(size - at, <size_t>3)
        bits = big_endian(data + at, count) << (8 * (3 - count))
        for i in range(4):
            append_byte(out, alphabet[bits >> (18 - 6 * i) & 63] if i <= count else c'=')
        at += count


cdef bint print_opaque(Buffer* out, uint64_t type, Bytes data, size_t size) noexcept nogil:
    if type == OPAQUE_DECIMAL:
        return print_decimal(out, data, size)
    append_byte(out, c'"')
    if type in (OPAQUE_TIMESTAMP, OPAQUE_DATE, OPAQUE_TIME, OPAQUE_DATETIME):
        if size != 8:
            return False
        print_temporal(out, type, signed_little_endian(data, 8))
    else:
        append(out, b"base64:type", 11)
        append_number(out, type, 1)
        append_byte(out, c':')
        print_base64(out, data, size)
    append_byte(out, c'"')
    return True


cdef Bytes take_counted(Printer* printer, Reader* reader, uint64_t* size) noexcept nogil:
    """Bytes that follow their count, which is written seven bits at a time."""
    cdef uint64_t byte
    cdef int i
    size[0] = 0
    for i in range(5):
        if not take_integer(reader, 1, &byte):
            break
        size[0] |= (byte & 0x7F) << (7 * i)
        if byte < 0x80:
            return take(reader, size[0]) if spend(printer, size[0]) else NULL
    return NULL


cdef bint print_container(Printer* printer, uint8_t type, Reader reader, int depth) noexcept nogil:
    cdef bint is_object = type == SMALL_OBJECT or type == LARGE_OBJECT
    cdef size_t word = 4 if type == LARGE_OBJECT or type == LARGE_ARRAY else 2
    cdef Reader whole = reader, value
    cdef uint64_t count, size, offset, key_size, i
    cdef Bytes keys, entries, entry
    if depth > DEEPEST_JSON or not (take_integer(&reader, word, &count) and take_integer(&reader, word, &size)):
        return False
    keys = take(&reader, count * (word + 2) * is_object)
    entries = take(&reader, count * (word + 1))
    if keys == NULL or entries == NULL or size > whole.left or not spend(printer, whole.left - reader.left):
        return False
    append_byte(printer.out, c'{' if is_object else c'[')
    for i in range(count):
        if i:
            append(printer.out, b", ", 2)
        if is_object:
            offset = little_endian(keys + i * (word + 2), word)
            key_size = little_endian(keys + i * (word + 2) + word, 2)
            if offset + key_size > size or not spend(printer, key_size):
                return False
            print_string(printer.out, whole.at + offset, key_size)
            append(printer.out, b": ", 2)
        entry = entries + i * (word + 1)
        if JSON_LITERAL <= entry[0] <= (JSON_UINT32 if word == 4 else JSON_UINT16):  # held in the entry itself
            value = Reader(entry + 1, word)
        else:
            offset = little_endian(entry + 1, word)
            if offset > size:
                return False
            value = Reader(whole.at + offset, size - offset)
        if not print_value(printer, entry[0], value, depth + 1):
            return False
    append_byte(printer.out, c'}' if is_object else c']')
    return True


cdef bint print_value(Printer* printer, uint8_t type, Reader reader, int depth) noexcept nogil:
    cdef uint64_t number = 0, size
    cdef const char* literals = "null true false"
    cdef double real
    cdef Bytes data
    if type <= LARGE_ARRAY:
        return print_container(printer, type, reader, depth)
    if type == JSON_LITERAL:
        if not take_integer(&reader, 1, &number) or number > 2:
            return False
        append(printer.out, literals + 5 * number, 5 if number == 2 else 4)
    elif type <= JSON_UINT64:
        size = 2 << ((type - JSON_INT16) // 2)
        data = take(&reader, size)
        if data == NULL:
            return False
        if type in (JSON_INT16, JSON_INT32, JSON_INT64):
            print_signed(printer.out, signed_little_endian(data, size))
        else:
            append_number(printer.out, little_endian(data, size), 1)
    elif type == JSON_DOUBLE:
        if reader.left < 8:
            return False
        memcpy(&real, reader.at, 8)
        return print_double(printer.out, real)
    elif type == JSON_STRING:
        data = take_counted(printer, &reader, &size)
        if data == NULL:
            return False
        print_string(printer.out, data, size)
    elif type == JSON_OPAQUE and take_integer(&reader, 1, &number):
        data = take_counted(printer, &reader, &size)
        return data != NULL and print_opaque(printer.out, number, data, size)
    else:
        return False
    return True


cdef Status put_binary_json(Buffer* out, Bytes data, size_t size) noexcept nogil:
    cdef Printer printer = Printer(out, size)
    cdef size_t start = out.size
    if size == 0:  # what a NOT NULL column holds if it was never given a value
        append(out, b"null", 4)
        return OK
    if not print_value(&printer, data[0], Reader(data + 1, size - 1), 0):
        return MALFORMED
    return OK if out.failed or is_utf8(out.start + start, out.size - start) else INVALID_TEXT


cdef Status put_printed_json(Buffer* out, Bytes data, size_t size) noexcept nogil:
    """MySQL 5.7 prints invalid JSON: it leaves U+001F unescaped, and the line breaks in long base64 too."""
    cdef bint quoted = False, escaped = False
    cdef size_t i
    cdef Status status = OK if is_utf8(data, size) else INVALID_TEXT
    if memchr(data, c'\n', size) == NULL and memchr(data, 0x1F, size) == NULL:
        append(out, data, size)
        return status
    for i in range(size):
        if quoted and data[i] < 0x20:
            print_escape(out, data[i])
        else:
            append_byte(out, data[i])
        quoted ^= data[i] == c'"' and not escaped
        escaped = data[i] == c'\\' and not escaped
    return status


def json_text(bytes document not None):
    cdef Buffer out = Buffer(NULL, 0, 0, False)
    try:
        if put_binary_json(&out, document, len(document)) != OK:
            raise DecodeError("A JSON value in the binlog is damaged.")
        return content(&out).decode()
    finally:
        free(out.start)
