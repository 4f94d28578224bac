# The row packets of a text-protocol result set.

cdef enum:
    PACKET_HEADER_SIZE = 4
    FULL_PACKET = 0xFFFFFF  # a payload of this size goes on in the next packet
    NULL_CELL = 0xFB
    EOF_PACKET = 0xFE
    ERROR_PACKET = 0xFF


cdef Status read_printed_row(Builder* builder, Reader reader) noexcept nogil:
    cdef size_t index
    cdef uint64_t size
    cdef Status status
    if not start_row(builder, True):
        return NO_MEMORY
    for index in range(builder.count):
        if reader.left and reader.at[0] == NULL_CELL:
            take(&reader, 1)
            add_null(builder, index)
            continue
        if not (take_length(&reader, &size) and take(&reader, size)):
            return MALFORMED
        status = add_cell(builder, index, reader.at - size, size)
        if status != OK:
            return status
    builder.rows += 1
    return MALFORMED if reader.left else OK


cdef inline size_t count_packets(Reader reader) noexcept nogil:
    """How many packets the next payload comes in, or 0 if some of it has yet to arrive."""
    cdef uint64_t header, size = FULL_PACKET
    cdef size_t count = 0
    while size == FULL_PACKET:
        if not take_integer(&reader, PACKET_HEADER_SIZE, &header):
            return 0
        size = header & FULL_PACKET
        if not take(&reader, size):
            return 0
        count += 1
    return count


cdef class ResultParser:
    """Takes what follows a result's column definitions, in pieces of any size. For one thread."""

    cdef Batch batch
    cdef Buffer pending
    cdef Reader last_payload
    cdef uint8_t sequence
    cdef bint in_sequence

    def __cinit__(self, Layout layout not None, uint8_t sequence):
        self.batch = Batch(layout)
        self.sequence = sequence
        self.in_sequence = True

    def __dealloc__(self):
        free(self.pending.start)

    def feed(self, bytes piece not None):
        cdef Builder* builder = &self.batch.builder
        cdef Bytes data = piece
        cdef size_t size = len(piece)
        cdef Status status
        if self.last_payload.at != NULL:
            raise ValueError("The result has ended already.")
        with nogil:
            append(&self.pending, data, size)
            status = NO_MEMORY if self.pending.failed else self.read_pending(builder)
        self.batch.check(status)
        return None if self.last_payload.at == NULL else self.last_payload.at[:self.last_payload.left]

    @property
    def size(self):
        return self.batch.size

    def take(self):
        full, self.batch = self.batch, Batch(self.batch.layout)
        return full

    cdef Status read_pending(self, Builder* builder) noexcept nogil:
        cdef Reader reader = Reader(self.pending.start, self.pending.size), payload
        cdef size_t packets = count_packets(reader)
        cdef Status status
        while packets:
            payload = self.join_packets(&reader, packets)
            # MariaDB sends the error that tells of its shutdown out of sequence.
            if payload.left and payload.at[0] == ERROR_PACKET:
                self.last_payload = payload
                return OK
            if not self.in_sequence:
                return MALFORMED
            if 0 < payload.left < 9 and payload.at[0] == EOF_PACKET:
                self.last_payload = payload
                return OK
            status = read_printed_row(builder, payload)
            if status != OK:
                return status
            packets = count_packets(reader)
        if reader.left < self.pending.size:
            memmove(self.pending.start, reader.at, reader.left)
            self.pending.size = reader.left
        return OK

    cdef inline Reader join_packets(self, Reader* reader, size_t count) noexcept nogil:
        """Moves the parts of a payload together, over the headers between them."""
        cdef Reader payload = Reader(reader.at + PACKET_HEADER_SIZE, 0)
        cdef Bytes header, part
        cdef size_t i, size
        for i in range(count):
            header = take(reader, PACKET_HEADER_SIZE)
            size = little_endian(header, 3)
            self.in_sequence &= header[3] == self.sequence
            self.sequence += 1
            part = take(reader, size)
            if i:
                memmove(<uint8_t*>payload.at + payload.left, part, size)
            payload.left += size
        return payload


def parse_row(Layout layout not None, bytes payload not None):
    cdef Batch batch = Batch(layout)
    batch.check(read_printed_row(&batch.builder, Reader(payload, len(payload))))
    return batch
