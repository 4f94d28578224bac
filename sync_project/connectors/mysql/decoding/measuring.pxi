# How much memory a rows event will take once it is decoded. A NULL is one bit in the log, and up to 32 bytes then.

cdef enum:
    # An altered value takes more room, and its original is kept beside it.
    DATE_ORIGINAL_BYTES = 64
    TEXT_ORIGINAL_BYTES = 256
    ALTERED_TEXT_GROWTH = 6
    # Finding each key's last change takes this much for a row, however narrow it is.
    COMPACTION_BYTES = 48


cdef inline bint is_impossible_date(Format* format, Bytes data, size_t size) noexcept nogil:
    cdef Moment moment
    cdef uint64_t slot
    if format.codec == DATE:
        moment = unpack_date(little_endian(data, size))
    elif format.codec == DATETIME:
        moment = read_datetime(data, size)
    elif format.codec == OLD_DATETIME:
        moment = read_old_datetime(data, size, format.scale)
    else:
        return False
    return put_moment(format, <uint8_t*>&slot, &moment) == IMPOSSIBLE_DATE


cdef inline bint may_be_altered(Format* format, Bytes data, size_t size) noexcept nogil:
    """Whether the text has a NUL or a surrogate half. Wide encodings are not searched."""
    cdef Bytes end = data + size
    if format.encoding != UTF8 and format.encoding != LOOKUP:
        return False
    if memchr(data, 0, size) != NULL:
        return True
    while format.encoding == UTF8 and data < end:
        data = <Bytes>memchr(data, 0xED, end - data)
        if data == NULL:
            break
        data += 1
        if data < end and data[0] >= 0xA0:
            return True
    return False


cdef inline size_t cell_growth(Format* format, Bytes data, size_t size) noexcept nogil:
    """For the cells that can grow by more than a small factor."""
    if format.compressed and size and data[0] and size > data[0] & 7:
        return big_endian(data + 1, data[0] & 7)
    if format.codec == STRING and may_be_altered(format, data, size):
        return TEXT_ORIGINAL_BYTES + ALTERED_TEXT_GROWTH * size
    if format.codec == SET:
        return count_bits(data, 8 * size) * (format.longest_label + 1)
    return format.length if format.padded and format.codec == BYTES else format.longest_label


cdef bint measure_image(Format* formats, size_t columns, Reader* reader, Image* image, size_t* total) noexcept nogil:
    cdef Bytes nulls = take(reader, (image.count + 7) // 8), data
    cdef size_t index, seen = 0
    cdef uint64_t size
    if nulls == NULL:
        return False
    for index in range(columns):
        if not bit_at(image.present, index):
            continue
        seen += 1
        if bit_at(nulls, seen - 1):
            continue
        size = formats[index].size
        if formats[index].prefix and not take_integer(reader, formats[index].prefix, &size):
            return False
        data = take(reader, size)
        if data == NULL:
            return False
        if not formats[index].width:
            total[0] += size + cell_growth(&formats[index], data, size)
        elif is_impossible_date(&formats[index], data, size):
            total[0] += DATE_ORIGINAL_BYTES
    return True


def measure_events(Layout layout not None, events, last_shape):
    cdef size_t total = 0, size, images, runs = 0
    for data in events:
        size, shape, images = measure(layout, data)
        total += size + images * COMPACTION_BYTES
        if shape != last_shape:
            runs, last_shape = runs + 1, shape
    return total, runs, last_shape


def count_images(Layout layout not None, bytes data not None):
    return measure(layout, data)[2]


cdef tuple measure(Layout layout, bytes data):
    cdef Event event
    cdef list inflated = []
    cdef size_t total = 0, images = 0
    cdef uint64_t options
    memset(&event, 0, sizeof(Event))
    open_event(layout, data, &event, inflated)
    while event.rows.left:  # Damage only ends the count, since decoding reports it.
        if event.before.present != NULL:
            total, images = total + layout.slot_bytes, images + 1
            if not measure_image(layout.formats, layout.count, &event.rows, &event.before, &total):
                break
        if event.after.present != NULL:
            total, images = total + layout.slot_bytes, images + 1
            if event.has_value_options and take_length(&event.rows, &options) and options:
                take(&event.rows, (layout.json_count + 7) // 8)
            if not measure_image(layout.formats, layout.count, &event.rows, &event.after, &total):
                break
    return total, shape_of(&event, layout.visible), images
