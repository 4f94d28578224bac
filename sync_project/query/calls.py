"""The calls of functions, with the words that some have between their arguments."""

import re

from sync_project.model.errors import SyncError
from sync_project.model.types import DataType
from sync_project.query.functions import FUNCTIONS
from sync_project.query.reading import SEE_DOCS, STRING, Reader
from sync_project.query.syntax import Node

_SEPARATORS = {
    "SUBSTRING": ("FROM", "FOR"),
    "OVERLAY": ("PLACING", "FROM", "FOR"),
    "JSON_OBJECT": ("VALUE", ":"),
}
_CLAUSES = {
    "JSON_VALUE": "(NULL|ERROR|DEFAULT) ON (EMPTY|ERROR)",
    "JSON_QUERY": "(NULL|ERROR|EMPTY ARRAY|EMPTY OBJECT) ON (EMPTY|ERROR)|(WITHOUT|(UN)?CONDITIONAL) WRAPPER",
    "JSON_EXISTS": "(TRUE|FALSE|UNKNOWN|ERROR) ON ERROR",
    **dict.fromkeys(("JSON_OBJECT", "JSON_ARRAY"), "(NULL|ABSENT) ON NULL"),
}


class Calls(Reader):
    def _data_type(self) -> DataType:
        raise NotImplementedError

    def _unit(self) -> str:
        return self.name().upper().removesuffix("S")

    def _call(self) -> Node:
        place, name = self.here, self.take().upper()
        if name not in FUNCTIONS:
            raise SyncError(f"The function {name} is not supported.", SEE_DOCS, place)
        self.expect("(")
        arguments: list[Node] = []
        words: tuple[str, ...] = ()
        data_type = None
        if name in ("CAST", "TRY_CAST"):
            arguments.append(self.value())
            self.expect("AS")
            words = (self.word(),) if self.word() in ("CHAR", "BINARY") else ()
            data_type = self._data_type()
        elif name == "POSITION":
            arguments.append(self.term())
            self.expect("IN")
            arguments.append(self.term())
            if self.accept("FROM"):
                arguments.append(self.term())
        elif name == "TRIM":
            words = (self.one_of("BOTH", "LEADING", "TRAILING") or "BOTH",)
            self.accept("FROM")
            arguments.append(self.value())
            if self.accept("FROM"):
                arguments.insert(0, self.value())
        elif self.word() != ")":
            if name in ("EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF"):
                words = (self._unit(),)
                self.expect("FROM" if name == "EXTRACT" else ",")
            while not arguments or self.one_of(",", *_SEPARATORS.get(name, ())):
                if name == "JSON_OBJECT" and self.at(STRING, 1):
                    self.accept("KEY")
                arguments.append(self.value())
            if name in ("FLOOR", "CEIL", "CEILING") and self.accept("TO"):
                words = (self._unit(),)
            if name == "JSON_VALUE" and self.accept("RETURNING"):
                data_type = self._data_type()
        clauses, defaults = self._clauses(name)
        self.expect(")")
        fewest, most = FUNCTIONS[name].fewest, FUNCTIONS[name].most
        if not fewest <= len(arguments) <= (len(arguments) if most is None else most):
            wanted = (
                f"{fewest} or more" if most is None else fewest if fewest == most else f"{fewest} to {most}"
            )
            raise SyncError(f"{name} takes {wanted} arguments, not {len(arguments)}.", SEE_DOCS, place)
        return Node(name, place, (*arguments, *defaults), words + clauses, data_type)

    def _clauses(self, name: str) -> tuple[tuple[str, ...], list[Node]]:
        """Returns the clauses that end a JSON function, and the values of those with DEFAULT."""
        clauses: dict[str, str] = {}
        defaults = []
        while name in _CLAUSES and self.word() != ")":
            place = self.here
            if start := self.one_of("WITH", "WITHOUT"):
                kind = start if start == "WITHOUT" else self.one_of("CONDITIONAL", "UNCONDITIONAL")
                self.accept("ARRAY")
                self.expect("WRAPPER")
                choice, event = kind or "UNCONDITIONAL", "WRAPPER"
            else:
                if (choice := self.take().upper()) == "DEFAULT":
                    defaults.append(self.value())
                elif choice == "EMPTY":
                    choice += " " + self.take().upper()
                self.expect("ON")
                event = "ON " + self.take().upper()
            if event in clauses or not re.fullmatch(_CLAUSES[name], f"{choice} {event}"):
                raise SyncError(f"{name} does not take {choice} {event} here.", SEE_DOCS, place)
            clauses[event] = f"{choice} {event}"
        return tuple(clauses.values()), defaults
