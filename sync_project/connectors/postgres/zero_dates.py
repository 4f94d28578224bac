"""Lets psycopg read -infinity, which stands for a zero date and which Python has no value for."""

from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format

from sync_project.model.zero_dates import ZERO_DATE


class _DateLoader(Loader):
    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, Format.TEXT)
        assert usual is not None
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> Any:
        return ZERO_DATE if data == b"-infinity" else self._load(data)


def read_zero_dates(connection: psycopg.Connection[Any]) -> None:
    for name in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, _DateLoader)
