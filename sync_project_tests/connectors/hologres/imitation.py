"""Makes a PostgreSQL database answer like Hologres, and refuse what Hologres's manuals rule out or leave open.

The shim adds Hologres's functions and views. The guard sees each statement that the product sends.
"""

import re
import threading
from contextlib import contextmanager, suppress
from functools import partial

import psycopg
from psycopg.pq import TransactionStatus

SHIM = """
CREATE SCHEMA hologres;
CREATE TABLE hologres.stored (relation oid, key text, value text, PRIMARY KEY (relation, key));
CREATE VIEW hologres.hg_table_properties AS
    SELECT nspname::text AS table_namespace, relname::text AS table_name, key AS property_key, value AS property_value
    FROM (SELECT * FROM hologres.stored UNION ALL SELECT oid, 'table_id', oid::text FROM pg_class) AS properties
    JOIN pg_class ON pg_class.oid = relation JOIN pg_namespace ON pg_namespace.oid = relnamespace;
CREATE FUNCTION hg_version() RETURNS text LANGUAGE sql AS $$ SELECT 'Hologres 3.0.0 (imitation)' $$;
CREATE FUNCTION hologres.hg_internal_refresh_meta(seconds int) RETURNS void LANGUAGE sql AS '';
CREATE PROCEDURE set_table_property(name text, key text, value text) LANGUAGE plpgsql AS $$
BEGIN
    key := replace(key, 'event_time_column', 'segment_key');
    IF key IN ('clustering_key', 'segment_key') AND EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = name::regclass
        AND attname = ANY(string_to_array(regexp_replace(value, '"|:asc|:desc', '', 'g'), ','))
        AND (NOT attnotnull OR atttypid = ANY('{float4,float8,numeric,json,jsonb}'::regtype[]))
    ) THEN
        RAISE 'a column of % is nullable, or has a type that it cannot have', key;
    ELSIF key = 'time_to_live_in_seconds' AND length(value) < 6 AND lpad(value, 5, '0') < '86400' THEN
        RAISE 'the time to live is under a day';
    END IF;
    IF key IN ('orientation', 'distribution_key', 'clustering_key', 'segment_key', 'table_group') THEN
        IF (SELECT xmin FROM pg_class WHERE oid = name::regclass) <> pg_current_xact_id()::xid THEN
            RAISE '% must be set in the transaction that creates the table', key;
        END IF;
    ELSIF key NOT IN ('bitmap_columns', 'dictionary_encoding_columns', 'time_to_live_in_seconds',
                      'binlog.level', 'binlog.ttl') THEN
        RAISE 'unknown property %', key;
    END IF;
    INSERT INTO hologres.stored VALUES (name::regclass, key, value)
        ON CONFLICT ON CONSTRAINT stored_pkey DO UPDATE SET value = excluded.value;
END $$;
"""

_QUOTED = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*\"""")
_NAME = r'(?:"(?:[^"]|"")*"|\w+)'
_TABLE = rf"{_NAME}(?:\.{_NAME})?"
_DML = ("INSERT", "UPDATE", "DELETE", "COPY", "WITH", "MERGE")
_REFUSED = {
    "temporary tables": r"\bTEMP(ORARY)?\b|pg_temp",
    "advisory or row locks": r"pg_\w*advisory|\bFOR (KEY |NO KEY )?(UPDATE|SHARE)\b",
    "MERGE": r"^MERGE",
    "RETURNING": r"\bRETURNING\b",
    "constraints other than a primary key": r"^(CREATE|ALTER) .*\b(UNIQUE|CHECK|REFERENCES|IDENTITY)\b|^CREATE INDEX",
    "NUMERIC without its digits": r"\b(numeric|decimal)\b(?!\()",
    "a precision on a time type": r"\btime(stamp)?(tz)?\(",
    "system columns": r"\b(ctid|tableoid|xmin)\b",
    "a change of key": r"^ALTER TABLE .*(PRIMARY KEY|CONSTRAINT)",
    "a change of nullability": r"^ALTER TABLE .*NOT NULL",
    "a new column with a default": r"^ALTER TABLE .* ADD .*DEFAULT",
    "USING in ALTER": r"^ALTER TABLE .* USING ",
    "a move to another schema": r"SET SCHEMA",
    "several arrays in one unnest": r"\bunnest\([^()]*,",
    "DISTINCT ON": r"\bDISTINCT ON\b",
    "a collation": r"\bCOLLATE\b",
    "an order of rows": r"\((t\.x, )+t\.x\) [<>]",
    "a row-valued IN over a query of a table": r"_sync\..*\(\w+, \w+\) IN \(SELECT",
    "a function of the frontend in DML": r"^(INSERT|UPDATE|DELETE) .*\b(pg_backend_pid|clock_timestamp)\(",
    "to_char, which covers few years": r"\bto_char\(",
}
_FIXED_TEST = r"(?:t\.)?\w+ (?:= ANY\(\$\d+[^()]*\)|= \$\d+(?:::[\w ]+?)?|IN \([$\d, ]+\))"
_BY_KEY = re.compile(r"(?:DELETE FROM \S+(?: t)?|UPDATE \S+ SET (?:\w+ = \$?\d+,? )+) ?WHERE (.*)")
_PERMISSION_MODELS = ("hg_enable_slpm", "hg_experimental_enable_spm")
_MANY_ROWS = "hg_experimental_enable_fixed_dispatcher_for_multi_values"
_NEVER_IN_KEYS = "numeric|real|double|json|bytea|timestamp|.*\\[\\]"


class CrashError(Exception):
    """The worker is dead, and sends nothing more."""


class Guard:
    """`violations` has what Hologres would have refused. `count` is the number of writes so far.

    `locking` has the writes that Fixed Plan would not take. Each connection has a frontend of its own, which
    learns of the tables that others have made only when it is told to refresh.
    """

    def __init__(self, database):
        self.database, self.violations, self.count = database, [], 0
        self.before_write = lambda statement: None
        self._crash_at, self._dead, self._lock = None, False, threading.Lock()
        self._connections, self._switched_on = set(), set()
        self.locking, self.settings = [], {"hg_experimental_disable_pg_locks": "on"}
        self._made, self._seen = [], {}

    def install(self, monkeypatch):
        guard, cursor, transaction = self, psycopg.RawCursor, psycopg.Connection.transaction

        class GuardedCursor(cursor):
            def execute(self, query, params=None, **options):
                if self.connection.info.dbname != guard.database.name:
                    return super().execute(query, params, **options)
                text = query.decode() if isinstance(query, bytes) else query
                guard.run(self.connection, text.strip(), params, partial(cursor.execute, self, **options))
                return self

        def guarded_transaction(connection, *arguments, **options):
            if connection in self._connections and _in_transaction(connection):
                self._refuse("savepoints", "SAVEPOINT")
            return transaction(connection, *arguments, **options)

        monkeypatch.setattr(psycopg, "RawCursor", GuardedCursor)
        monkeypatch.setattr(psycopg.Connection, "transaction", guarded_transaction)

    @contextmanager
    def crashing(self, write):
        """The worker dies at its write of this number, from 0. Half the rows of that statement get through."""
        self._crash_at = self.count + write
        try:
            yield
        finally:
            for thread in threading.enumerate():
                if thread.name in ("copy", "heartbeat"):
                    thread.join(5)
            for connection in self._connections:
                connection.close()
            self._crash_at, self._dead = None, False
            self.age_leases()

    def age_leases(self):
        with suppress(psycopg.errors.UndefinedTable):
            self.database.execute("UPDATE _sync.leases SET heartbeat = heartbeat - interval '1 hour'")

    def run(self, connection, text, parameters, send):
        self._connections.add(connection)
        if switch := re.fullmatch(r"SET (hg_\w+) = on", text):
            self._switched_on.add((connection, switch[1]))
            return
        if text.startswith("SHOW hg_"):
            text = f"SELECT '{self.settings.get(text.removeprefix('SHOW '), 'off')}'"
        parameters = self._lag(connection, text, parameters)
        if threading.current_thread().name == "heartbeat":
            self._check(connection, text)
            send(text, parameters)
            return
        writes = not text.startswith(("SELECT", "SET", "SHOW"))
        with self._lock:
            dies = writes and self.count == self._crash_at and not self._dead
            self.count += writes
            self._dead |= dies
        if dies and text.startswith("INSERT") and "unnest(" in text:
            send(text, [_half(connection, value) for value in parameters])
        if self._dead:
            raise CrashError
        self._check(connection, text)
        if writes and not _in_transaction(connection):  # there it might hold a lock that a reader needs
            self.before_write(text)
        send(_sparing_defaults(connection, text), parameters)
        if created := re.match(rf"(?:CREATE|ALTER) TABLE ({_TABLE})", text):
            self._check_table(connection, created[1], text)
            if renamed := re.fullmatch(rf"ALTER TABLE ({_NAME})\.{_NAME} RENAME TO ({_NAME})", text):
                self._made.append((connection, f"{renamed[1]}.{renamed[2]}"))
            elif text.startswith("CREATE"):
                self._made.append((connection, created[1]))

    def _lag(self, connection, text, parameters):
        """Returns the parameters, less the names of tables that this frontend does not know yet."""
        if "hg_internal_refresh_meta" in text:
            self._seen[connection] = len(self._made)
        unknown = [
            name for maker, name in self._made[self._seen.get(connection, 0) :] if maker is not connection
        ]
        for name in unknown:
            if not _in_transaction(connection) and re.search(rf"(FROM|INTO|UPDATE) {re.escape(name)}", text):
                raise psycopg.errors.UndefinedTable(f"relation {name} does not exist")
        return parameters and ["unknown" if value in unknown else value for value in parameters]

    def _refuse(self, what, text):
        self.violations.append(f"{what}: {text[:300]}")
        raise AssertionError(self.violations[-1])

    def _check(self, connection, text):
        bare = " ".join(_QUOTED.sub("x", text).split())
        for what, pattern in _REFUSED.items():
            if re.search(pattern, bare, re.IGNORECASE):
                self._refuse(what, text)
        if len(text.encode()) > 102_400:
            self._refuse("a statement this long", text)
        if bare.startswith(_DML) and (_in_transaction(connection) or ";" in bare):
            self._refuse("DML in a transaction, which is not atomic and cannot have DDL", text)
        if (
            re.match(r"ALTER TABLE \S+ DROP", bare)
            and (connection, "hg_experimental_enable_drop_column") not in self._switched_on
        ):
            self._refuse("DROP COLUMN before it is enabled", text)
        if written := re.match(rf"(?:INSERT INTO|UPDATE|DELETE FROM) ({_TABLE})", text):
            self._check_write(connection, written[1], text)
            if (connection, _MANY_ROWS) not in self._switched_on or not _is_fixed(
                connection, written[1], text
            ):
                self.locking.append(text)
        if bare.startswith("GRANT") and "on" in map(self.settings.get, _PERMISSION_MODELS):
            self._refuse("GRANT under a simple permission model", text)
        if retyped := re.match(rf"ALTER TABLE ({_TABLE}) ALTER (?:COLUMN )?({_NAME}) TYPE (.*)", text):
            old = {name: spelt for name, spelt, _ in _columns(connection, retyped[1])}[retyped[2].strip('"')]
            sizes = [re.fullmatch(r"character varying\((\d+)\)", spelt) for spelt in (old, retyped[3])]
            if not (
                sizes[0] and (retyped[3] == "text" or (sizes[1] and int(sizes[1][1]) > int(sizes[0][1])))
            ):
                self._refuse(f"a change of type from {old}", text)

    def _check_write(self, connection, table, text):
        if _ask(connection, "SELECT 1 FROM pg_class WHERE oid = to_regclass(%s) AND relkind = 'p'", table):
            self._refuse("a write through a partitioned table", text)
        if text.startswith("UPDATE") or "DO UPDATE" in text:
            assignments = re.split(r"\b(?:FROM|WHERE)\b", re.split(r"\bSET\b", text, maxsplit=1)[1])[0]
            assigned = {name.strip('"') for name in re.findall(rf"(?:^|,) *({_NAME}) =", assignments)}
            if any(in_key and name in assigned for name, _, in_key in _columns(connection, table)):
                self._refuse("an update of the key", text)

    def _check_table(self, connection, table, text):
        for name, spelt, in_key in _columns(connection, table):
            digits = re.match(r"numeric\((\d+)", spelt)
            if name.startswith("hg_") or (digits and int(digits[1]) > 38) or re.match("bit|interval", spelt):
                self._refuse(f"the column {name} {spelt}", text)
            if in_key and re.match(_NEVER_IN_KEYS, spelt):
                self._refuse(f"{spelt} in a key", text)
            if text.endswith(f'LIST ("{name}")') and not re.match(
                "text|character varying|integer|date", spelt
            ):
                self._refuse(f"a partition column of type {spelt}", text)


def _is_fixed(connection, table, text):
    """Whether a write is of given rows, or picks them by the whole key and at most one more column."""
    bare = " ".join(text.replace('"', "").split())
    if bare.startswith("INSERT"):
        return " FROM " not in bare
    if not (found := _BY_KEY.fullmatch(bare)):
        return False
    key = {name for name, _, in_key in _columns(connection, table) if in_key}
    for row in found[1].split(" OR "):
        tests = (row[1:-1] if row.startswith("(") else row).split(" AND ")
        names = {test.split()[0].removeprefix("t.") for test in tests}
        if not (
            key and key <= names and len(names - key) < 2 and all(re.fullmatch(_FIXED_TEST, t) for t in tests)
        ):
            return False
    return True


def _sparing_defaults(connection, text):
    """At its widest, a note in the manual means that DO UPDATE changes no column that has a default."""
    if "DO UPDATE" in text and (table := re.match(rf"INSERT INTO ({_TABLE})", text)[1]).startswith('"'):
        query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND atthasdef"
        for (name,) in _ask(connection, query, table):
            text = text.replace(f'excluded."{name}"', f'{table}."{name}"')
    return text


def _in_transaction(connection):
    return connection.info.transaction_status is not TransactionStatus.IDLE


def _ask(connection, query, *parameters):
    return psycopg.Cursor(connection).execute(query, parameters).fetchall()


def _columns(connection, table):
    return _ask(
        connection,
        """SELECT attname, format_type(atttypid, atttypmod), EXISTS (
               SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY(conkey))
           FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped""",
        table,
    )


def _half(connection, value):
    if isinstance(value, str) and value.startswith("{"):
        query = "SELECT a[:(cardinality(a) + 1) / 2]::text FROM (SELECT %s::text[] AS a) AS given"
        return _ask(connection, query, value)[0][0]
    return value[: (len(value) + 1) // 2] if isinstance(value, list) else value
