# Columns while they are built, and their handover through Arrow's C data interface, which copies nothing.

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data


cdef struct Column:
    uint8_t* validity
    uint8_t* slots  # the values, or else offsets into `data`
    Buffer data
    size_t nulls
    Buffer dates  # the text of its impossible dates
    Buffer date_offsets  # into `dates`, for each row up to the last that has one


cdef struct Builder:
    Format* formats
    Column* columns
    size_t count
    size_t rows
    size_t capacity
    uint8_t* after  # a bit a row
    bint in_after_image
    size_t zero_dates
    Buffer notes  # each a Note and then its bytes
    size_t failed_column


cdef struct Note:
    size_t row
    size_t column
    size_t size
    Status status


cdef bint resize(uint8_t** memory, size_t size) noexcept nogil:
    cdef uint8_t* moved = <uint8_t*>realloc(memory[0], max(size, <size_t>1))
    if moved != NULL:
        memory[0] = moved
    return moved != NULL


cdef bint resize_bitmap(uint8_t** bitmap, size_t old_bits, size_t bits) noexcept nogil:
    if not resize(bitmap, bits // 8):
        return False
    memset(bitmap[0] + old_bits // 8, 0xFF, (bits - old_bits) // 8)
    return True


cdef inline void clear_bit(uint8_t* bitmap, size_t index) noexcept nogil:
    bitmap[index >> 3] &= ~(1 << (index & 7))


cdef inline size_t slots_size(Format* format, size_t rows) noexcept nogil:
    return rows * format.width if format.width else (rows + 1) * sizeof(int64_t)


cdef bint add_capacity(Builder* builder) noexcept nogil:
    cdef size_t capacity = max(4 * builder.capacity, <size_t>16), i
    cdef Column* column
    for i in range(builder.count):
        column = &builder.columns[i]
        if not resize_bitmap(&column.validity, builder.capacity, capacity):
            return False
        if not resize(&column.slots, slots_size(&builder.formats[i], capacity)):
            return False
        if builder.capacity == 0:
            memset(column.slots, 0, sizeof(int64_t))
    if not resize_bitmap(&builder.after, builder.capacity, capacity):
        return False
    builder.capacity = capacity
    return True


cdef inline bint start_row(Builder* builder, bint after) noexcept nogil:
    if builder.rows == builder.capacity and not add_capacity(builder):
        return False
    builder.in_after_image = after
    if not after:
        clear_bit(builder.after, builder.rows)
    return True


cdef inline void add_null(Builder* builder, size_t index) noexcept nogil:
    cdef Column* column = &builder.columns[index]
    cdef size_t width = builder.formats[index].width
    cdef int64_t* offsets = <int64_t*>column.slots
    clear_bit(column.validity, builder.rows)
    column.nulls += 1
    if width:
        store_integer(column.slots + builder.rows * width, width, 0)
    else:
        column.data.size = offsets[builder.rows + 1] = offsets[builder.rows]


cdef bint offset_dates(Column* column, size_t last_row) noexcept nogil:
    cdef int64_t offset = column.dates.size
    while column.date_offsets.size <= last_row * sizeof(int64_t) and not column.date_offsets.failed:
        append(&column.date_offsets, &offset, sizeof(int64_t))
    return not (column.date_offsets.failed or column.dates.failed)


cdef Status add_impossible_date(Builder* builder, size_t index, Moment* moment) noexcept nogil:
    cdef Format* format = &builder.formats[index]
    cdef Column* column = &builder.columns[index]
    offset_dates(column, builder.rows)
    append_moment(&column.dates, moment, format.width == 8, format.scale)
    add_null(builder, index)
    return OK if offset_dates(column, builder.rows + 1) else NO_MEMORY


cdef Status add_noted_null(Builder* builder, size_t index, Status status, Bytes data, size_t size) noexcept nogil:
    cdef Buffer* notes = &builder.notes
    cdef size_t start = notes.size
    cdef Note note = Note(builder.rows, index, 0, status)
    cdef Column* column = &builder.columns[index]
    cdef size_t written
    append(notes, &note, sizeof(Note))
    if status == JSON_DIFF:
        append(notes, data, size)
    else:
        written = (<int64_t*>column.slots)[builder.rows]
        append(notes, column.data.start + written, column.data.size - written)
    add_null(builder, index)
    if notes.failed:
        return NO_MEMORY
    note.size = notes.size - start - sizeof(Note)
    memcpy(notes.start + start, &note, sizeof(Note))
    return OK


cdef inline Status add_cell(Builder* builder, size_t index, Bytes data, size_t size) noexcept nogil:
    cdef Format* format = &builder.formats[index]
    cdef Column* column = &builder.columns[index]
    cdef Moment moment
    cdef Status status = put_cell(
        format, column.slots + builder.rows * format.width, &column.data, data, size, &moment
    )
    if status == OK:
        if format.width == 0:
            (<int64_t*>column.slots)[builder.rows + 1] = column.data.size
        return OK
    if status == ZERO_DATE:
        builder.zero_dates += builder.in_after_image
        if format.in_key:
            put_zero_date(format, column.slots + builder.rows * format.width)
        else:
            add_null(builder, index)
        return OK
    if status == IMPOSSIBLE_DATE:
        return add_impossible_date(builder, index, &moment)
    if status < MALFORMED:
        return add_noted_null(builder, index, status, data, size)
    builder.failed_column = index
    return status


cdef void pack_booleans(uint8_t* values, size_t count) noexcept nogil:
    cdef size_t i
    cdef uint8_t bit
    for i in range(count):
        bit = values[i] << (i & 7)
        values[i >> 3] = values[i >> 3] | bit if i & 7 else bit


cdef void release_array(ArrowArray* array) noexcept nogil:
    cdef int64_t i
    for i in range(array.n_children):
        discard_array(array.children[i])
    for i in range(array.n_buffers):
        free(array.buffers[i])
    free(array.children)
    free(array.buffers)
    array.release = NULL


cdef void discard_array(ArrowArray* array) noexcept nogil:
    if array.release != NULL:  # or else Arrow has moved its content away
        array.release(array)
    free(array)


cdef void discard_capsule(object capsule) noexcept:
    discard_array(<ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array"))


cdef ArrowArray* new_array(size_t rows) except NULL:
    cdef ArrowArray* array = <ArrowArray*>allocate(1, sizeof(ArrowArray))
    array.length = rows
    array.release = release_array
    return array


cdef move_column(Column* column, Format* format, ArrowArray* array):
    if column.data.failed:
        raise MemoryError()
    array.buffers = <void**>allocate(3, sizeof(void*))
    array.n_buffers = 2 if format.width else 3
    array.null_count = column.nulls
    if format.boolean:
        pack_booleans(column.slots, array.length)
    resize(&column.slots, slots_size(format, array.length))
    array.buffers[1], column.slots = column.slots, NULL
    if column.nulls:
        array.buffers[0], column.validity = column.validity, NULL
    if format.width == 0:
        resize(&column.data.start, column.data.size)
        array.buffers[2], column.data.start = column.data.start, NULL


cdef class Batch:
    """Decoded rows. `pyarrow.record_batch` takes them over, once."""

    cdef Builder builder
    cdef Layout layout
    cdef bint moved

    def __cinit__(self, Layout layout not None):
        self.layout = layout
        self.builder.formats = layout.formats
        self.builder.columns = <Column*>allocate(layout.visible, sizeof(Column))
        self.builder.count = self.builder.failed_column = layout.visible
        if not add_capacity(&self.builder):
            raise MemoryError()

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.builder.count):
            free(self.builder.columns[i].validity)
            free(self.builder.columns[i].slots)
            free(self.builder.columns[i].data.start)
            free(self.builder.columns[i].dates.start)
            free(self.builder.columns[i].date_offsets.start)
        free(self.builder.columns)
        free(self.builder.after)
        free(self.builder.notes.start)

    def __len__(self):
        return self.builder.rows

    @property
    def size(self):
        cdef size_t size = self.builder.rows * self.layout.slot_bytes + self.builder.notes.size, i
        for i in range(self.builder.count):
            size += self.builder.columns[i].data.size
            size += self.builder.columns[i].dates.size + self.builder.columns[i].date_offsets.size
        return size

    @property
    def zero_dates(self):
        return self.builder.zero_dates

    @property
    def after(self):
        return self.builder.after[:(self.builder.rows + 7) // 8]

    @property
    def impossible_dates(self):
        cdef Column* column
        cdef size_t i
        found = {}
        for i in range(self.builder.count):
            column = &self.builder.columns[i]
            if not column.dates.size:
                continue
            if not offset_dates(column, self.builder.rows):
                raise MemoryError()
            found[i] = column.date_offsets.start[:column.date_offsets.size], column.dates.start[:column.dates.size]
        return found

    @property
    def notes(self):
        cdef Note note
        cdef Reader reader = Reader(self.builder.notes.start, self.builder.notes.size)
        notes = []
        while reader.left:
            memcpy(&note, take(&reader, sizeof(Note)), sizeof(Note))
            notes.append((note.row, note.column, <int>note.status, take(&reader, note.size)[:note.size]))
        return notes

    def __arrow_c_array__(self, requested_schema=None):
        cdef size_t i
        if self.moved:
            raise ValueError("These rows have been handed over already.")
        self.moved = True
        cdef ArrowArray* array = new_array(self.builder.rows)
        capsule = PyCapsule_New(array, "arrow_array", discard_capsule)
        array.buffers = <void**>allocate(1, sizeof(void*))
        array.n_buffers = 1
        array.children = <ArrowArray**>allocate(self.builder.count, sizeof(ArrowArray*))
        for i in range(self.builder.count):
            array.children[i] = new_array(self.builder.rows)
            array.n_children += 1
            move_column(&self.builder.columns[i], &self.builder.formats[i], array.children[i])
        return self.layout.schema.__arrow_c_schema__(), capsule

    cdef check(self, Status status):
        if status == OK:
            return
        if status == NO_MEMORY:
            raise MemoryError()
        if self.builder.failed_column == self.builder.count:
            raise DecodeError("A row from the server is cut short or damaged.")
        name = self.layout.schema.names[self.builder.failed_column]
        if status == UNKNOWN_LABEL:
            raise UnknownLabelError(f"A row uses a label of column `{name}` that is not known.")
        raise DecodeError(f"A value of column `{name}` is not valid for its type.")
