# What the kernel is told about a table's columns. `formats.py` says what each field means.

cpdef enum Codec:
    SKIP
    # The same bytes in the binlog and in a result set
    BITS
    BYTES
    STRING
    GEOMETRY
    # Binlog
    SIGNED
    UNSIGNED
    YEAR
    IEEE_FLOAT
    MARIADB_FLOAT
    PACKED_DECIMAL
    DATE
    DATETIME
    TIMESTAMP
    TIME
    OLD_DATETIME
    OLD_TIMESTAMP
    OLD_TIME
    ENUM
    SET
    BINARY_JSON
    UUID
    INET
    # Result set
    PRINTED_INTEGER
    PRINTED_DECIMAL
    PRINTED_FLOAT
    PRINTED_DATE
    PRINTED_TIME
    PRINTED_JSON


cpdef enum Encoding:
    UTF8
    UCS2
    UTF16
    UTF16LE
    UTF32
    LOOKUP


cpdef enum Status:
    OK
    ZERO_DATE
    # The cell becomes null, and the caller is given what it held
    IMPOSSIBLE_DATE
    INVALID_TEXT
    JSON_DIFF
    # Decoding stops
    MALFORMED
    UNKNOWN_LABEL
    NO_MEMORY


cdef struct Label:
    Bytes text  # NULL if unknown
    size_t size


cdef struct Format:
    Codec codec
    size_t width
    bint boolean
    size_t size
    size_t prefix
    int length
    int scale
    bint padded
    bint compressed
    bint in_key
    bint json
    Encoding encoding
    Bytes lookup
    size_t lookup_size
    Label* labels
    size_t label_count
    size_t longest_label


cdef class Layout:
    """Columns in wire order. Those beyond `schema` are read past. It never changes, so threads can share it."""

    cdef Format* formats
    cdef size_t count
    cdef size_t visible
    cdef size_t json_count
    cdef size_t slot_bytes  # what a row takes in Arrow even if it is all null
    cdef object schema
    cdef tuple owners  # of the bytes that `formats` points into

    def __cinit__(self, formats, schema):
        self.owners = tuple(formats)
        self.schema = schema
        self.visible = len(schema)
        if self.visible > <size_t>len(self.owners):
            raise ValueError("Every column of the schema needs a format.")
        self.formats = <Format*>allocate(len(self.owners), sizeof(Format))
        for source in self.owners:
            self.count += 1
            copy_format(source, &self.formats[self.count - 1])
            self.json_count += self.formats[self.count - 1].json
            if self.count <= self.visible:
                self.slot_bytes += self.formats[self.count - 1].width or sizeof(int64_t)

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.count):
            free(self.formats[i].labels)
        free(self.formats)


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(max(count, <size_t>1), size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef copy_format(source, Format* format):
    cdef bytes lookup = source.lookup, label
    cdef tuple labels = source.labels
    cdef size_t i
    format.codec = source.codec
    format.width = source.width
    format.boolean = source.boolean
    format.size = source.size
    format.prefix = source.prefix
    format.length = source.length
    format.scale = source.scale
    format.padded = source.padded
    format.compressed = source.compressed
    format.in_key = source.in_key
    format.json = source.json
    format.encoding = source.encoding
    format.lookup = lookup
    format.lookup_size = len(lookup)
    format.label_count = len(labels)
    format.labels = <Label*>allocate(len(labels), sizeof(Label))
    for i, label in enumerate(labels):
        if label is not None:
            format.labels[i] = Label(label, len(label))
            format.longest_label = max(format.longest_label, format.labels[i].size)
