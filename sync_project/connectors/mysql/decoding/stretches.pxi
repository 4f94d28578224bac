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


cdef bint read_gtid(Reader reader, Gtid* gtid) noexcept:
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


cdef bint is_begin(Reader reader) noexcept:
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
    cdef readonly size_t stop, count
    cdef readonly list gtids
    cdef dict by_layout
    cdef size_t size, series_count
    cdef Gtid last_gtid
    cdef Reader last_gtid_event

    def __cinit__(self, Events found not None, size_t start, size_t most_bytes):
        self.stop, self.gtids, self.by_layout = start, [], {}
        while self.size < most_bytes and self.take_transaction(found):
            pass
        self.end_series()

    @property
    def tables(self):
        return [rows for rows in self.by_layout.values() if rows.events]

    cdef bint take_transaction(self, Events found) except -1:
        """Nothing of it is kept until its XID has come."""
        cdef size_t at = self.stop + 1
        cdef Logged* first = found.item(self.stop)
        cdef Gtid gtid
        if first == NULL or not read_gtid(first.event, &gtid):
            return False
        if not gtid.begins:
            if found.item(at) == NULL or not is_begin(found.item(at).event):
                return False
            at += 1
        cdef Reader event
        cdef bint annotated = False
        cdef int kind, traits
        cdef dict by_id = {}
        cdef list held = []
        while found.item(at) != NULL and found.item(at).event.left >= EVENT_HEADER_SIZE:
            event = found.item(at).event
            kind = event.at[4]
            at += 1
            if kind == XID_EVENT:
                self.commit(held, little_endian(event.at, 4))
                self.add_gtid(&gtid, first.event)
                self.stop = at
                return True
            if kind in (ANNOTATION_EVENT, ROWS_QUERY_EVENT):
                annotated |= kind == ANNOTATION_EVENT
                continue
            if event.left < ROWS_HEADER_SIZE:
                return False
            table_id = <object>little_endian(event.at + EVENT_HEADER_SIZE, TABLE_ID_SIZE)
            if kind == TABLE_MAP_EVENT:
                by_id[table_id] = self.rows_of(event)
                continue
            traits, rows = EVENT_TRAITS.get(kind, 0), by_id.get(table_id)
            # A partial update may come from a REPLACE, which only its annotation tells.
            if not traits or traits & IS_COMPRESSED or rows is None or (annotated and lacks_columns_after(event)):
                return False
            held.append((rows, rest_of(event)))
        return False

    cdef TableRows rows_of(self, Reader table_map):
        cdef bytes layout = table_map.at[ROWS_HEADER_SIZE:table_map.left]
        rows = self.by_layout.get(layout)
        if rows is None:
            rows = self.by_layout[layout] = TableRows(rest_of(table_map))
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

    cdef add_gtid(self, Gtid* gtid, Reader event):
        if not follows(gtid, &self.last_gtid):
            self.end_series()
        self.last_gtid, self.last_gtid_event = gtid[0], event
        self.series_count += 1

    cdef end_series(self):
        if self.series_count:
            self.gtids.append((rest_of(self.last_gtid_event), self.series_count))
        self.series_count = 0
