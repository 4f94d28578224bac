"""Converts users' names and text to forms that Dagster accepts."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import dagster as dg

from sync_project.interfaces.plan import TableMapping
from sync_project.model.errors import SyncError

# A hyphen that looks like the start of an escape is escaped too, so different names get different keys.
_UNFIT_FOR_KEYS = re.compile(r"[^A-Za-z0-9_.-]|-(?=x[0-9a-f]{2})")
# In partition keys, Dagster gives a meaning to commas, brackets, bars, quotes and `...`. We use the dot.
_UNFIT_FOR_PARTITIONS = re.compile(r"[^\w$-]|-(?=x[0-9a-f]{2})")
_ESCAPE = re.compile(r"-x([0-9a-f]{2,6})-")
_MARKDOWN = re.compile(r"[\\`*\[\]|~]|<.|&.+;|^[#>]|(?<![^\W_])_|_(?![^\W_])")
_WORD = re.compile(r"(?P<code>\(?`[^`\r\n]+`[.,:;?)]*(?!\S))|\S+")


def plain_key(parts: Iterable[str]) -> dg.AssetKey:
    """`order items` becomes `order-x20-items`."""
    return dg.AssetKey([_UNFIT_FOR_KEYS.sub(_escaped, part) for part in parts])


Naming = Callable[[tuple[str, ...]], dg.AssetKey]


@dataclass
class _ProjectKeys:
    """`places` has the catalogs and databases of `tables`."""

    namings: list[Naming] = field(default_factory=list)
    tables: set[tuple[str, ...]] = field(default_factory=set)
    places: set[tuple[str, ...]] = field(default_factory=set)

    def closeness(self, table: tuple[str, ...]) -> tuple[bool, ...]:
        return table in self.tables, table[-3:-1] in self.places, table[-3:-2] in self.places


# A code location is a process, so its runs, sensors and their threads share the keys of its projects.
_projects: dict[str, _ProjectKeys] = {}


def use_keys(project: str, naming: Naming, tables: Collection[tuple[str, ...]]) -> None:
    """Definitions that were loaded earlier may still be run, so a later naming must agree with theirs."""
    own = _projects.get(project, _ProjectKeys())
    namings = own.namings if naming in own.namings else [*own.namings, naming]
    for table in sorted(own.tables.union(tables)):
        sharing = [each.namings[0] for each in _projects.values() if table in each.tables]
        _require_agreement(table, [*sharing, *namings])
    places = {place for table in tables for place in (table[-3:-1], table[-3:-2])}
    _projects[project] = _ProjectKeys(namings, own.tables.union(tables), own.places | places)


def asset_key(parts: Iterable[str]) -> dg.AssetKey:
    """Tables get their keys from the translator. Catalogs and broken scripts, which have two parts, do not.

    A table that is newer than the definitions goes by the projects that use its database. If they disagree,
    it has the default key until the next loading.
    """
    path = tuple(parts)
    if len(path) <= 2 or not _projects:
        return plain_key(path)
    projects = list(_projects.values())
    closest = max(each.closeness(path) for each in projects)
    keys = {naming(path) for each in projects if each.closeness(path) == closest for naming in each.namings}
    return keys.pop() if len(keys) == 1 else plain_key(path)


def _require_agreement(table: tuple[str, ...], namings: Iterable[Naming]) -> None:
    key, *others = dict.fromkeys(naming(table) for naming in namings)
    if others:
        raise SyncError(
            f"Two translators in this process give {'.'.join(table)} different asset keys: "
            f"{key.to_user_string()} and {others[0].to_user_string()}.",
            "Give each project a `name`, and a table that both use one key. If they mean different servers, "
            "rename one's catalog. Importing sync_project.definitions loads a project with the default translator.",
        )


def is_partition(mapping: TableMapping) -> bool:
    return bool(mapping.shard) and not mapping.settings.shares_table


def partition_key(mapping: TableMapping) -> str:
    return ".".join(_UNFIT_FOR_PARTITIONS.sub(_escaped, value) for _, value in mapping.shard)


def shard_name(key: str) -> str:
    """Converts a partition key back to a `TableMapping.partition`."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), key)


def _escaped(found: re.Match[str]) -> str:
    return f"-x{ord(found[0]):02x}-"


def slot(key: dg.AssetKey) -> str:
    """Names an input or output. Dagster would give `a.b`, `a-b` and `a_b` the same name."""
    name = key.path[-1].replace("-", "_").replace(".", "_")
    return f"{name}_{digest(key.to_user_string())}"


def identifiers(names: Collection[str]) -> dict[str, str]:
    """Maps each name to a distinct one of letters, digits and underscores. A name of that form is kept."""
    plain = {name: re.sub(r"[^A-Za-z0-9_]", "_", name) for name in names}
    spellings = list(plain.values())
    return {
        name: text
        if text == name or (name.isascii() and spellings.count(text) == 1)
        else f"{text}_{digest(name)}"
        for name, text in plain.items()
    }


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]


def as_markdown(text: str) -> str:
    """Dagster shows a description as Markdown on some pages and as it is on others, where an escape would show.

    So a word that Markdown would act on is set as code, which reads well both ways.
    """
    return _WORD.sub(lambda word: word[0] if word["code"] else _inert(word[0]), text)


def _inert(word: str) -> str:
    if not _MARKDOWN.search(word):
        return word
    body = word.rstrip(".,:")
    fence = "`" * (1 + max(map(len, re.findall("`+", body)), default=0))
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{body}{padding}{fence}{word[len(body) :]}"
