"""Keeps a write to a user's table within its time limit, which no limit on a single statement can do.

A write may take a statement for each row, and MySQL lets nobody stop another user's trigger without special
privileges. So rows go in portions that are timed, and a write ends between two of them.
"""

import math
import time
from collections.abc import Iterator

from sync_project.connectors.mysql.sink.session import SinkSession, slow_write

_SLOW_ROW_SECONDS = 1.5  # A wait for a lock ends sooner.


def portions(session: SinkSession, write: tuple[str, str], count: int, *, singly: bool) -> Iterator[range]:
    """The numbers of the rows to write next. `write` names the table and the kind of statement.

    Each portion has as many rows as should fit the time that is left. Where one row took long, the next write
    gives up at once, until a session with no limit has found it quick again.
    """
    limit, began, done = session.write_limit or math.inf, time.monotonic(), 0
    if count and session.write_limit and write in session.slow_writes:
        raise slow_write(session.address)
    size = 1 if singly or (session.write_limit and not session.is_mariadb) else count
    while done < count:
        yield range(done, done := min(done + size, count))
        spent = time.monotonic() - began
        if spent > _SLOW_ROW_SECONDS * done:
            session.slow_writes.add(write)
        else:
            session.slow_writes.discard(write)
        fitting = (limit - spent) * done / max(spent, 1e-9)
        if done < count and fitting < 1:
            raise slow_write(session.address)
        size = 1 if singly else int(min(fitting, count))
