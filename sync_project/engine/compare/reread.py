"""A second look at the log, to learn which rows have changes on their way. It proves nothing about values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sync_project.interfaces.source import Cursor, Rereader, Source, TableReader
from sync_project.model.changes import Doubted, Position, RowChanges
from sync_project.model.errors import HistoryLostError, UnreadableLogError
from sync_project.model.rows import Rows

_BATCH_BYTES = 4 << 20


class UnexplainedError(Exception):
    """Any row may have changed."""


def earlier(checkpoint: Position, settled: Position) -> Position:
    """A target can have a transaction that SELECT does not see yet."""
    return checkpoint if settled.covers(checkpoint) else settled


def logged_rows(
    source: Source, reader: TableReader, cursors: Sequence[Cursor], until: Position
) -> Iterator[Rows]:
    """Every image, before and after, from the cursors on and at least up to `until`."""
    if all(cursor.position.covers(until) for cursor in cursors):
        return
    if not isinstance(reader, Rereader):
        raise UnexplainedError
    try:
        located = {position: source.locate(position) for position in {c.position for c in cursors}}
        stream = reader.reread([replace(cursor, position=located[cursor.position]) for cursor in cursors])
        for batch in stream.batches(lambda: 0.05, _BATCH_BYTES):
            for event in batch.events:
                if isinstance(event, RowChanges):
                    yield event.rows
                elif not isinstance(event, Doubted):  # a doubt brings no change to the target
                    raise UnexplainedError
            if batch.position and batch.position.covers(until):
                return
    except (HistoryLostError, UnreadableLogError):
        raise UnexplainedError from None
