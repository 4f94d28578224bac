"""Reads the WITH of a connector table: which server it is on, and under which name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from sync_project.frontends.description import Option
from sync_project.model.errors import Place, SyncError
from sync_project.planning.secrets import variables_in

_CONNECTORS = ("mysql-cdc", "mysql", "jdbc", "hologres", "starrocks")
_URL = re.compile(
    r"(?is)jdbc:(?P<scheme>[a-z:]+)://(?P<hosts>[^/?]+)(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?"
)
_SCHEMES = {"mysql": "mysql", "mariadb": "mysql", "postgresql": "postgres"}
_LOGIN = {"user": "username", "password": "password"}
_PATTERN = re.compile(r"[*+?\[|({\\]")
_IDENTIFIER = re.compile(r'"((?:[^"]|"")+)"|[A-Z]')
# A catalog needs a default database, and a pattern names none. This one is on every server.
_NO_DATABASE = "information_schema"


@dataclass(frozen=True)
class Address:
    """`kind` is a catalog type, and `options` are those of such a catalog, or Flink's for them."""

    connector: str
    kind: str
    database: str
    table: str
    options: tuple[Option, ...] = field(repr=False)


def read_address(options: Sequence[Option], place: Place) -> Address:
    return _Reader(options, place).address()


def _as_postgres_reads(found: re.Match[str]) -> str:
    """Flink's connectors read the name as SQL does, so only quotes keep its letter case."""
    return found[1].replace('""', '"') if found[1] else found[0].lower()


class _Reader:
    def __init__(self, options: Sequence[Option], place: Place) -> None:
        self._options, self._place = {option.key: option for option in options}, place

    def address(self) -> Address:
        given = self._take("connector")
        connector = given.value.strip().lower()
        if connector not in _CONNECTORS:
            named = (
                f"The connector '{connector}'"
                if re.fullmatch(r"[a-z-]{1,20}", connector)
                else "This connector"
            )
            remedy = f"Use {' or '.join(map(repr, _CONNECTORS))}."
            raise SyncError(f"{named} is not supported.", remedy, given.place)
        kind = connector.removesuffix("-cdc")
        if connector == "jdbc" or (connector == "mysql" and "url" in self._options):
            kind = self._read_url(self._take("url"))
        elif connector == "starrocks" and "jdbc-url" in self._options:
            url = self._take("jdbc-url")
            server, _, query = url.value.strip().partition("?")
            self._add("jdbc-url", server, url)
            self._read_parameters(query, url)
        table = self._name("tablename" if kind == "hologres" else "table-name").value
        if kind in ("postgres", "hologres"):
            table = _IDENTIFIER.sub(_as_postgres_reads, table)
        named_database = self._name("dbname" if kind == "hologres" else "database-name")
        database = named_database.value
        if kind != "mysql":
            self._add("dbname", database, named_database)
        else:
            self._add(
                "default-database", _NO_DATABASE if _PATTERN.search(database) else database, named_database
            )
        if kind == "mysql" and connector != "jdbc":  # Flink CDC's patterns ignore letter case.
            database, table = (f"(?i){name}" if _PATTERN.search(name) else name for name in (database, table))
        return Address(connector, kind, database, table, tuple(self._options.values()))

    def _take(self, key: str) -> Option:
        if key not in self._options:
            raise SyncError(f"The table lacks '{key}'.", "Add it to its WITH (...).", self._place)
        return self._options.pop(key)

    def _name(self, key: str) -> Option:
        option = self._take(key)
        if not option.value.strip() or "${" in option.value:
            cause = f"The value of '{key}' is empty or a placeholder. It is shown in plans, so it cannot be a secret."
            raise SyncError(cause, "Write the name itself, or ${vars.name}.", option.place)
        return replace(option, value=option.value.strip())

    def _add(self, key: str, value: str, origin: Option) -> None:
        """An option that is written out outranks a part of the URL."""
        self._options.setdefault(key, Option(key, value, origin.place))

    def _read_url(self, url: Option) -> str:
        parts = _URL.fullmatch(url.value.strip())
        if not parts or parts["scheme"].lower() not in _SCHEMES or re.search("[,@]", parts["hosts"]):
            remedy = (
                "Give jdbc:mysql://host:port/database or jdbc:postgresql://host:port/database, with one host."
            )
            remedy += " A secret can be its host, but not all of it." * bool(variables_in(url.value))
            raise SyncError("The value of 'url' is not valid.", remedy, url.place)
        kind = _SCHEMES[parts["scheme"].lower()]
        if kind == "postgres":
            self._add("endpoint", parts["hosts"], url)
        elif with_port := re.fullmatch(r"(\[.*\]|[^:]*):([^:]*)", parts["hosts"]):
            self._add("hostname", with_port[1], url)
            self._add("port", with_port[2], url)
        else:
            self._add("hostname", parts["hosts"], url)
        if parts["database"]:
            self._add("database-name", unquote(parts["database"]), url)
        table = self._options.get("table-name")
        if kind == "mysql" and table and (both := re.fullmatch(r"(\w+)\.(\w+)", table.value.strip())):
            self._options["database-name"] = replace(table, key="database-name", value=both[1])
            self._options["table-name"] = replace(table, value=both[2])
        self._read_parameters(parts["query"] or "", url)
        return kind

    def _read_parameters(self, query: str, url: Option) -> None:
        for parameter in filter(None, query.split("&")):
            name, equals, value = parameter.partition("=")
            if not equals:  # It may be the rest of a password, so it is not repeated.
                raise SyncError(
                    "A parameter of this URL has no value.", "Write an & in a value as %26.", url.place
                )
            name = name.strip().lower()
            self._add(_LOGIN.get(name, f"jdbc.properties.{name}"), unquote(value), url)
