"""Sets of global transaction IDs, in MySQL's form and in MariaDB's."""

import bisect
import re
from typing import Self

_SPANS = r"(:[a-z_][a-z0-9_]*)?:[0-9]+(-[0-9]+)?"
_MYSQL_MEMBER = re.compile(rf"[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}({_SPANS})+")
_MARIADB_MEMBER = re.compile(r"[0-9]+-[0-9]+-[0-9]+")


def is_gtid_set(text: str, *, mariadb: bool) -> bool:
    member = _MARIADB_MEMBER if mariadb else _MYSQL_MEMBER
    return all(map(member.fullmatch, "".join(text.lower().split()).split(",")))


class GtidSet:
    """MySQL's: sorted ranges of numbers for each origin, which is a UUID and perhaps a tag."""

    def __init__(self, text: str = "") -> None:
        self._ranges: dict[str, list[list[int]]] = {}
        for member in filter(None, "".join(text.lower().split()).split(",")):
            uuid, *parts = member.split(":")
            origin = uuid
            for part in parts:
                if part[0].isdigit():
                    first, _, last = part.partition("-")
                    self._add_range(origin, int(first), int(last or first))
                else:
                    origin = f"{uuid}:{part}"

    def __str__(self) -> str:
        return ",".join(
            ":".join([origin, *(f"{first}-{last}" for first, last in ranges)])
            for origin, ranges in sorted(self._ranges.items())
            if ranges
        )

    def has(self, origin: str, number: int) -> bool:
        return self._holds(origin, number, number)

    def has_any(self, origin: str, number: int, count: int) -> bool:
        """Of the `count` numbers that end with this one."""
        ranges = self._ranges.get(origin, [])
        index = bisect.bisect_right(ranges, number, key=lambda span: span[0])
        return index > 0 and ranges[index - 1][1] > number - count

    def add(self, origin: str, number: int, count: int = 1) -> None:
        """Adds the `count` numbers that end with this one."""
        ranges = self._ranges.get(origin)
        if ranges and ranges[-1][1] == number - count:
            ranges[-1][1] = number
        else:
            self._add_range(origin, number - count + 1, number)

    def remove(self, other: Self) -> None:
        for origin, ranges in other._ranges.items():
            for low, high in ranges:
                pieces = [
                    piece
                    for first, last in self._ranges.get(origin, [])
                    for piece in ([first, min(last, low - 1)], [max(first, high + 1), last])
                ]
                self._ranges[origin] = [piece for piece in pieces if piece[0] <= piece[1]]

    def covers(self, other: Self) -> bool:
        return all(self._holds(origin, *span) for origin, ranges in other._ranges.items() for span in ranges)

    def _holds(self, origin: str, first: int, last: int) -> bool:
        ranges = self._ranges.get(origin, [])
        index = bisect.bisect_right(ranges, first, key=lambda span: span[0])
        return index > 0 and ranges[index - 1][1] >= last

    def _add_range(self, origin: str, first: int, last: int) -> None:
        apart = []
        for span in self._ranges.get(origin, []):
            if span[1] < first - 1 or span[0] > last + 1:
                apart.append(span)
            else:
                first, last = min(first, span[0]), max(last, span[1])
        self._ranges[origin] = sorted([*apart, [first, last]])


class GtidDomains:
    """MariaDB's: the last `domain-server-number` of each server in each domain, with the domain's last at the end."""

    def __init__(self, text: str = "") -> None:
        self.last: dict[int, tuple[int, int]] = {}
        self._numbers: dict[tuple[int, int], int] = {}
        for gtid in filter(str.strip, text.split(",")):
            self.add(*map(int, gtid.split("-")))

    def __str__(self) -> str:
        ordered = sorted(self.gtids, key=lambda gtid: (self.last[gtid[0]] == gtid[1:], gtid))
        return ",".join("-".join(map(str, gtid)) for gtid in ordered)

    @property
    def gtids(self) -> list[tuple[int, int, int]]:
        return [(*writer, number) for writer, number in self._numbers.items()]

    @property
    def connect_state(self) -> str:
        return ",".join(f"{domain}-{server}-{number}" for domain, (server, number) in self.last.items())

    def has(self, domain: int, server: int, number: int) -> bool:
        return number <= self._numbers.get((domain, server), -1)

    def add(self, domain: int, server: int, number: int) -> None:
        self.last[domain] = server, number
        self._numbers[domain, server] = number
