# The packets of a replication connection.

cdef enum:
    EVENT_HEADER_SIZE = 19
    CHECKSUM_SIZE = 4
    ARTIFICIAL_FLAG = 0x20
    LARGEST_PACKET = 0xFFFFFF

cdef uint32_t[8][256] CRC_TABLES


cdef void fill_crc_tables() noexcept:
    cdef uint32_t value
    cdef int byte, step
    for byte in range(256):
        value = byte
        for step in range(8):
            value = value >> 1 ^ (<uint32_t>0xEDB88320U if value & 1 else 0)
        CRC_TABLES[0][byte] = value
    for step in range(1, 8):
        for byte in range(256):
            value = CRC_TABLES[step - 1][byte]
            CRC_TABLES[step][byte] = value >> 8 ^ CRC_TABLES[0][value & 0xFF]


fill_crc_tables()


cdef uint32_t crc32(Bytes data, size_t size) noexcept nogil:
    """zlib's, which costs more to call from Python than a small event does to sum."""
    cdef uint32_t total = ~(<uint32_t>0)
    cdef uint64_t word
    while size >= 8:
        memcpy(&word, data, 8)
        word ^= total
        total = (
            CRC_TABLES[7][word & 0xFF] ^ CRC_TABLES[6][word >> 8 & 0xFF]
            ^ CRC_TABLES[5][word >> 16 & 0xFF] ^ CRC_TABLES[4][word >> 24 & 0xFF]
            ^ CRC_TABLES[3][word >> 32 & 0xFF] ^ CRC_TABLES[2][word >> 40 & 0xFF]
            ^ CRC_TABLES[1][word >> 48 & 0xFF] ^ CRC_TABLES[0][word >> 56]
        )
        data += 8
        size -= 8
    while size:
        total = total >> 8 ^ CRC_TABLES[0][(total ^ data[0]) & 0xFF]
        data += 1
        size -= 1
    return ~total


cdef struct Logged:
    Reader event
    uint64_t end  # its offset in the log


cdef size_t split_packets(
    Reader packets, uint64_t* offset, bint checksums, Reader special, Buffer* found
) noexcept nogil:
    """Adds a `Logged` to `found` for each event that it takes, and says how many bytes it has left."""
    cdef Bytes packet, event
    cdef uint64_t length, size, end
    cdef size_t trailer = CHECKSUM_SIZE if checksums else 0, left = packets.left
    cdef Logged logged
    while take_integer(&packets, 4, &length):
        length &= LARGEST_PACKET
        packet = take(&packets, length)
        if packet == NULL or length == LARGEST_PACKET or length <= EVENT_HEADER_SIZE + trailer or packet[0]:
            break
        event, size = packet + 1, length - 1
        if (
            memchr(special.at, event[4], special.left) != NULL
            or event[17] & ARTIFICIAL_FLAG
            or little_endian(event + 9, 4) != size
            or (checksums and crc32(event, size - trailer) != little_endian(event + size - trailer, trailer))
        ):
            break
        end = little_endian(event + 13, 4)
        offset[0] += <uint32_t>(end - offset[0]) if end else size  # these wrap at 4 GiB, and may be left out
        logged.event.at, logged.event.left, logged.end = event, size - trailer, offset[0]
        append(found, &logged, sizeof(Logged))
        left = packets.left
    return left


cdef class Events:
    cdef Buffer logged
    cdef list owners  # of the bytes that `logged` points into

    def __cinit__(self):
        self.owners = []

    def __dealloc__(self):
        free(self.logged.start)

    def __len__(self):
        return self.logged.size // sizeof(Logged)

    def __getitem__(self, Py_ssize_t index):
        cdef Logged* logged = self.item(index)
        if logged == NULL:
            raise IndexError(index)
        return logged.end, rest_of(logged.event)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def append(self, uint64_t end, bytes event not None):
        cdef Logged logged = Logged(Reader(event, len(event)), end)
        self.owners.append(event)
        append(&self.logged, &logged, sizeof(Logged))
        if self.logged.failed:
            raise MemoryError()

    def take(self, bytes packets not None, size_t at, uint64_t offset, bint checksums, bytes special not None):
        cdef Reader reader = Reader(packets, len(packets)), stops = Reader(special, len(special))
        cdef size_t left
        if take(&reader, at) == NULL:
            raise ValueError("The start is past the end.")
        self.owners.append(packets)
        if reader.left < RELEASE_GIL_FROM:
            left = split_packets(reader, &offset, checksums, stops, &self.logged)
        else:
            with nogil:
                left = split_packets(reader, &offset, checksums, stops, &self.logged)
        if self.logged.failed:
            raise MemoryError()
        return len(packets) - left, offset

    cdef Logged* item(self, size_t index) noexcept:
        """NULL past the end."""
        return <Logged*>self.logged.start + index if index < self.logged.size // sizeof(Logged) else NULL
