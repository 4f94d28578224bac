"""The result of a query by COPY."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import psycopg
import pyarrow as pa
from psycopg.pq import ExecStatus
from pyarrow import csv

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.psycopg_internals import error_of

_BLOCK_BYTES = {"binary": 2 << 20, "csv": 1 << 20}  # A NULL takes four bytes or one, and up to 32 in Arrow.


def copy_texts(session: Session, query: str, names: Sequence[str]) -> Generator[pa.Table, None, None]:
    with closing(copy_blocks(session, query, "csv")) as blocks:
        for block in blocks:
            yield _texts(block, names)


def copy_blocks(session: Session, query: str, form: str) -> Generator[bytearray, None, None]:
    """A few megabytes of whole rows at a time. Each block is gone once the next is asked for."""
    statement, block = f"COPY ({query}) TO STDOUT WITH (FORMAT {form})".encode(), bytearray()
    with session.errors(), session.connection.cursor().copy(statement) as copy:
        for _ in _arrivals(copy, session, block):
            if len(block) >= _BLOCK_BYTES[form]:
                yield block
                block.clear()
    if block:
        yield block


def _arrivals(copy: psycopg.Copy, session: Session, block: bytearray) -> Iterator[None]:
    """psycopg waits for a row. Those that came with it are taken from libpq, at a fraction of the cost."""
    connection = session.connection.pgconn
    buffered = connection.get_copy_data
    while row := copy.read():
        size = 1
        while size > 0:
            block += row
            size, row = buffered(1)
        if size < 0:
            for result in session.watched(lambda: list(iter(connection.get_result, None))):
                if result.status != ExecStatus.COMMAND_OK:
                    raise error_of(result)
            return
        yield


def _texts(block: bytearray, names: Sequence[str]) -> pa.Table:
    data = b"-\n" + block  # without a line before it, a U+FEFF that begins the first value would be dropped
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, skip_rows=1, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
