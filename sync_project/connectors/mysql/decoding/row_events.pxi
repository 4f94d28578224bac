# The binlog's rows events.

cdef enum:
    ROWS_HEADER_SIZE = 27  # the common header, the table id and flags
    PARTIAL_JSON_OPTION = 1

    # What an event of some type holds
    HAS_BEFORE = 1
    HAS_AFTER = 2
    HAS_EXTRA_DATA = 4
    IS_COMPRESSED = 8
    HAS_VALUE_OPTIONS = 16

cdef dict EVENT_TRAITS = {
    first + i: images | traits
    for first, traits in [(23, 0), (30, HAS_EXTRA_DATA), (166, IS_COMPRESSED), (169, IS_COMPRESSED | HAS_EXTRA_DATA)]
    for i, images in enumerate([HAS_AFTER, HAS_BEFORE | HAS_AFTER, HAS_BEFORE])
}
EVENT_TRAITS[39] = HAS_BEFORE | HAS_AFTER | HAS_EXTRA_DATA | HAS_VALUE_OPTIONS
ROWS_EVENT_TYPES = frozenset(EVENT_TRAITS)


cdef struct Image:
    Bytes present  # a bit a column; NULL if the event has no such image
    size_t count


cdef struct Event:
    Image before
    Image after
    bint has_value_options
    Reader rows


cdef Status read_image(
    Builder* builder, size_t columns, Reader* reader, Image* image, bint after, Bytes diffs
) noexcept nogil:
    """`diffs` has a bit for each JSON column, absent ones too, that is set if its cell holds only changes."""
    cdef Bytes nulls = take(reader, (image.count + 7) // 8), data
    cdef size_t index, seen = 0, json_seen = 0
    cdef uint64_t size
    cdef Format* format
    cdef Status status
    cdef bint is_diff, is_null
    if nulls == NULL:
        return MALFORMED
    if not start_row(builder, after):
        return NO_MEMORY
    for index in range(columns):
        format = &builder.formats[index]
        is_diff = diffs != NULL and format.json and bit_at(diffs, json_seen)
        json_seen += format.json
        is_null = True
        if bit_at(image.present, index):
            is_null = bit_at(nulls, seen)
            seen += 1
        if is_null:
            if index < builder.count:
                add_null(builder, index)
            continue
        size = format.size
        if format.prefix and not take_integer(reader, format.prefix, &size):
            return MALFORMED
        data = take(reader, size)
        if data == NULL:
            return MALFORMED
        if index >= builder.count:
            continue
        if is_diff:
            status = add_noted_null(builder, index, JSON_DIFF, data, size)
        else:
            status = add_cell(builder, index, data, size)
        if status != OK:
            return status
    builder.rows += 1
    return OK


cdef Status read_events(
    Builder* builder, size_t columns, size_t json_columns, Event* events, size_t count
) noexcept nogil:
    cdef Event* event
    cdef Status status = OK
    cdef uint64_t options
    cdef Bytes diffs
    cdef size_t i
    for i in range(count):
        event = &events[i]
        while event.rows.left and status == OK:
            if event.before.present != NULL:
                status = read_image(builder, columns, &event.rows, &event.before, False, NULL)
            if event.after.present == NULL or status != OK:
                continue
            diffs = NULL
            if event.has_value_options:
                if not take_length(&event.rows, &options) or options > PARTIAL_JSON_OPTION:
                    return MALFORMED
                if options:
                    diffs = take(&event.rows, (json_columns + 7) // 8)
                    if diffs == NULL:
                        return MALFORMED
            status = read_image(builder, columns, &event.rows, &event.after, True, diffs)
    return status


cdef size_t count_bits(Bytes bitmap, size_t count) noexcept nogil:
    cdef size_t total = 0, i
    for i in range(count):
        total += bit_at(bitmap, i)
    return total


cdef bint take_image(Reader* reader, size_t columns, Image* image) noexcept:
    image.present = take(reader, (columns + 7) // 8)
    if image.present != NULL:
        image.count = count_bits(image.present, columns)
    return image.present != NULL


cdef int open_header(Reader* reader, uint64_t* columns, Event* event) except -1:
    """Reads up to the rows, and fills in the images of a zeroed `event`. Gives its traits, or 0 if it is damaged."""
    cdef Bytes header = take(reader, ROWS_HEADER_SIZE)
    cdef uint64_t size = 0
    cdef int traits = EVENT_TRAITS.get(header[4], 0) if header != NULL else 0
    return traits if (
        traits
        and (not traits & HAS_EXTRA_DATA or (take_integer(reader, 2, &size) and take(reader, size - 2)))
        and take_length(reader, columns)
        and columns[0] <= 8 * reader.left
        and (not traits & HAS_BEFORE or take_image(reader, columns[0], &event.before))
        and (not traits & HAS_AFTER or take_image(reader, columns[0], &event.after))
    ) else 0


def is_partial_update(bytes data not None):
    return lacks_columns_after(Reader(data, len(data)))


cdef bint lacks_columns_after(Reader reader) except -1:
    cdef Event event
    cdef uint64_t columns = 0
    memset(&event, 0, sizeof(Event))
    cdef int traits = open_header(&reader, &columns, &event)
    return traits & HAS_BEFORE and traits & HAS_AFTER and event.after.count < columns


cdef open_event(Layout layout, bytes data, Event* event, list inflated):
    """Fills in a zeroed `event`. It points into `data`, and into what is added to `inflated`."""
    cdef Reader reader = Reader(data, len(data))
    cdef uint64_t columns = 0
    cdef int traits = open_header(&reader, &columns, event)
    if not traits or columns != layout.count:
        raise DecodeError("A rows event is damaged, or does not belong to its table map.")
    if event.before.count + event.after.count == 0:
        raise DecodeError("A rows event logs no column, so its rows cannot be counted.")
    if traits & IS_COMPRESSED:
        plain = inflate(reader.at[:reader.left])
        if plain is None:
            raise DecodeError("A compressed rows event is damaged.")
        inflated.append(plain)
        reader = Reader(plain, len(plain))
    event.has_value_options = traits & HAS_VALUE_OPTIONS
    event.rows = reader


cdef bint is_whole(Image* image, size_t columns) noexcept:
    return image.present == NULL or count_bits(image.present, columns) == columns


cdef object present_columns(Image* image, size_t columns):
    cdef size_t i
    return None if image.present == NULL else bytes([bit_at(image.present, i) for i in range(columns)])


cdef object shape_of(Event* event, size_t columns):
    if is_whole(&event.before, columns) and is_whole(&event.after, columns):
        return None
    return present_columns(&event.before, columns), present_columns(&event.after, columns)


cdef Batch read_run(Layout layout, Event* events, size_t count):
    cdef Batch batch = Batch(layout)
    cdef size_t size = 0, i
    cdef Status status
    for i in range(count):
        size += events[i].rows.left
    if size < RELEASE_GIL_FROM:
        status = read_events(&batch.builder, layout.count, layout.json_count, events, count)
    else:
        with nogil:
            status = read_events(&batch.builder, layout.count, layout.json_count, events, count)
    batch.check(status)
    return batch


def decode_events(Layout layout not None, events):
    cdef tuple owners = tuple(events)
    cdef size_t count = len(owners), start = 0, i
    cdef list inflated = [], shapes = [], runs = []
    cdef Event* opened = <Event*>allocate(count, sizeof(Event))
    try:
        for i in range(count):
            open_event(layout, owners[i], &opened[i], inflated)
            shapes.append(shape_of(&opened[i], layout.visible))
        for i in range(1, count + 1):
            if i == count or shapes[i] != shapes[start]:
                runs.append((read_run(layout, opened + start, i - start), shapes[start]))
                start = i
        return runs
    finally:
        free(opened)
