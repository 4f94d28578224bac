# Plain transactions, many at a time. One is plain if it has a GTID, a BEGIN, table maps, rows and an XID, and no more.

cdef enum:
    QUERY_EVENT = 2
    XID_EVENT = 16
    TABLE_MAP_EVENT = 19
    ROWS_QUERY_EVENT = 29
    GTID_EVENT = 33
    ANONYMOUS_GTID_EVENT = 34
    ANNOTATION_EVENT = 160
    MARIADB_GTID_EVENT = 162

    MARIADB_STANDALONE = 0x1
    TABLE_ID_SIZE = 6


cdef struct Gtid:
    uint8_t[1 + 4 + 16] writer  # the event's type, the server, and MariaDB's domain or MySQL's origin
    uint64_t number
    bint begins  # if not, a BEGIN has to follow


cdef bint read_gtid(bytes event, Gtid* gtid) except -1:
    cdef Reader reader = Reader(event, len(event))
    cdef Bytes header = take(&reader, EVENT_HEADER_SIZE), body
    if header == NULL:
        return False
    memset(gtid, 0, sizeof(Gtid))
    memcpy(gtid.writer, header + 4, 5)
    if header[4] == MARIADB_GTID_EVENT:
        body = take(&reader, 13)  # number, domain, flags
        if body == NULL or body[12] & MARIADB_STANDALONE:
            return False
        memcpy(&gtid.writer[5], body + 8, 4)
        gtid.number, gtid.begins = little_endian(body, 8), True
        return True
    body = take(&reader, 25)  # flags, origin, number
    if body == NULL or header[4] not in (GTID_EVENT, ANONYMOUS_GTID_EVENT):
        return False
    memcpy(&gtid.writer[5], body + 1, 16)
    gtid.number = little_endian(body + 17, 8)
    return True


cdef bint follows(Gtid* gtid, Gtid* last) noexcept:
    return memcmp(gtid.writer, last.writer, sizeof(gtid.writer)) == 0 and (
        gtid.number == last.number + 1 or gtid.writer[0] == ANONYMOUS_GTID_EVENT
    )


cdef bint is_begin(bytes event) except -1:
    cdef Reader reader = Reader(event, len(event))
    cdef Bytes header = take(&reader, EVENT_HEADER_SIZE + 13)
    if header == NULL or header[4] != QUERY_EVENT:
        return False
    # The status variables and the database's name come before the text.
    cdef size_t skipped = little_endian(header + EVENT_HEADER_SIZE + 11, 2) + header[EVENT_HEADER_SIZE + 8] + 1
    return take(&reader, skipped) != NULL and reader.left == 5 and memcmp(reader.at, b"BEGIN", 5) == 0


cdef class TableRows:
    cdef readonly bytes table_map
    cdef readonly list events, commits

    def __cinit__(self, bytes table_map not None):
        self.table_map, self.events, self.commits = table_map, [], []


cdef class Stretch:
    cdef readonly Py_ssize_t stop, count
    cdef readonly list gtids
    cdef dict by_layout
    cdef Gtid last_gtid
    cdef size_t size

    def __cinit__(self, list found not None, Py_ssize_t start, size_t most_bytes):
        self.stop, self.gtids, self.by_layout = start, [], {}
        while self.size < most_bytes and self.take_transaction(found):
            pass

    @property
    def tables(self):
        return [rows for rows in self.by_layout.values() if rows.events]

    cdef bint take_transaction(self, list found) except -1:
        """Nothing of it is kept until its XID has come."""
        cdef Py_ssize_t at = self.stop, end = len(found)
        cdef Gtid gtid
        cdef Bytes header
        cdef bytes event
        cdef bint annotated = False
        cdef int traits
        if at >= end or not read_gtid(event_at(found, at), &gtid):
            return False
        if not gtid.begins:
            at += 1
            if at == end or not is_begin(event_at(found, at)):
                return False
        cdef dict by_id = {}
        cdef list held = []
        for at in range(at + 1, end):
            event = event_at(found, at)
            if len(event) < EVENT_HEADER_SIZE:
                return False
            header = event
            if header[4] == XID_EVENT:
                self.commit(held, little_endian(header, 4))
                self.add_gtid(&gtid, event_at(found, self.stop))
                self.stop = at + 1
                return True
            if header[4] in (ANNOTATION_EVENT, ROWS_QUERY_EVENT):
                annotated |= header[4] == ANNOTATION_EVENT
                continue
            if len(event) < ROWS_HEADER_SIZE:
                return False
            table_id = little_endian(header + EVENT_HEADER_SIZE, TABLE_ID_SIZE)
            if header[4] == TABLE_MAP_EVENT:
                by_id[table_id] = self.rows_of(event)
                continue
            traits, rows = EVENT_TRAITS.get(header[4], 0), by_id.get(table_id)
            # A partial update may come from a REPLACE, which only its annotation tells.
            if not traits or traits & IS_COMPRESSED or rows is None or (annotated and is_partial_update(event)):
                return False
            held.append((rows, event))
        return False

    cdef TableRows rows_of(self, bytes table_map):
        layout = table_map[ROWS_HEADER_SIZE:]
        rows = self.by_layout.get(layout)
        if rows is None:
            rows = self.by_layout[layout] = TableRows(table_map)
        return rows

    cdef commit(self, list held, uint64_t time):
        cdef TableRows rows
        cdef bytes event
        self.count += 1
        commit = self.count, time
        for rows, event in held:
            rows.events.append(event)
            rows.commits.append(commit)
            self.size += len(event)

    cdef add_gtid(self, Gtid* gtid, bytes event):
        cdef Py_ssize_t count = 1
        if self.gtids and follows(gtid, &self.last_gtid):
            count += self.gtids.pop()[1]
        self.gtids.append((event, count))
        self.last_gtid = gtid[0]


cdef inline bytes event_at(list found, Py_ssize_t index):
    return <bytes?>(<tuple?>found[index])[1]
