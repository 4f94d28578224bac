"""The shards of a logical table as dynamic partitions. None is ever removed, so each keeps its history."""

import re
from collections.abc import Iterable

import dagster as dg
from sqlalchemy.exc import IntegrityError

from sync_project.interfaces.plan import TableMapping
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.names import asset_key, is_partition, partition_key, slot


def partitions_name(label: Label) -> str:
    return f"shards_of_{slot(asset_key(label))}"


def missing_partitions(
    instance: dg.DagsterInstance, mappings: Iterable[TableMapping]
) -> dict[str, list[str]]:
    """Returns the keys that Dagster lacks. Its ranges follow the order of adding, so 2 is put before 10."""
    wanted: dict[Label, set[str]] = {}
    for mapping in mappings:
        if is_partition(mapping):
            wanted.setdefault(mapping.label, set()).add(partition_key(mapping))
    missing = {}
    for label, keys in wanted.items():
        name = partitions_name(label)
        if new := keys.difference(instance.get_dynamic_partitions(name)):
            missing[name] = sorted(new, key=_natural_order)
    return missing


def add_partitions(instance: dg.DagsterInstance, mappings: Iterable[TableMapping]) -> None:
    for name, keys in missing_partitions(instance, mappings).items():
        try:
            instance.add_dynamic_partitions(name, keys)
        except IntegrityError:  # The sensor added some of them at the same moment.
            instance.add_dynamic_partitions(name, keys)


def _natural_order(key: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(64), key), key
