"""Converts users' names and text to forms that Dagster accepts."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable

import dagster as dg

from sync_project.interfaces.plan import TableMapping
from sync_project.model.errors import SyncError

# A hyphen that looks like the start of an escape is escaped too, so different names get different keys.
_UNFIT_FOR_KEYS = re.compile(r"[^A-Za-z0-9_.-]|-(?=x[0-9a-f]{2})")
# In partition keys, Dagster gives a meaning to commas, brackets, bars, quotes and `...`. We use the dot.
_UNFIT_FOR_PARTITIONS = re.compile(r"[^\w$-]|-(?=x[0-9a-f]{2})")
_ESCAPE = re.compile(r"-x([0-9a-f]{2,6})-")
_MARKDOWN = re.compile(r"[\\`*\[\]<>#|~&]|(?<![^\W_])_|_(?![^\W_])")


def plain_key(parts: Iterable[str]) -> dg.AssetKey:
    """`order items` becomes `order-x20-items`."""
    return dg.AssetKey([_UNFIT_FOR_KEYS.sub(_escaped, part) for part in parts])


Naming = Callable[[tuple[str, ...]], dg.AssetKey]

# A code location is a process and holds one project, so its runs, sensors and their threads share a naming.
_namings: list[Naming] = []
_loaded_tables: set[tuple[str, ...]] = set()


def use_keys(naming: Naming, tables: Collection[tuple[str, ...]]) -> None:
    """Definitions that were loaded earlier may still be run, so a later naming must agree with theirs."""
    namings = _namings if naming in _namings else [*_namings, naming]
    for table in sorted(_loaded_tables.union(tables)):
        _agreed_key(table, namings)
    _namings[:] = namings
    _loaded_tables.update(tables)


def asset_key(parts: Iterable[str]) -> dg.AssetKey:
    """Tables get their keys from the translator. Catalogs and broken scripts, which have two parts, do not."""
    path = tuple(parts)
    return _agreed_key(path, _namings) if len(path) > 2 and _namings else plain_key(path)


def _agreed_key(table: tuple[str, ...], namings: Iterable[Naming]) -> dg.AssetKey:
    key, *others = dict.fromkeys(naming(table) for naming in namings)
    if others:
        raise SyncError(
            f"Two translators in this process give {'.'.join(table)} different asset keys: "
            f"{key.to_user_string()} and {others[0].to_user_string()}.",
            "Load each in a code location or process of its own. Importing sync_project.definitions "
            "loads a project with the default translator.",
        )
    return key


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
    """Escapes text, because Dagster renders descriptions as Markdown."""
    return _MARKDOWN.sub(lambda found: f"\\{found[0]}", text)
