"""Turns Flink's options into ours, by the table in `connectors/flink_options.py`."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sync_project.connectors.common.option_types import read_duration
from sync_project.connectors.flink_options import SET, Rule, rule_for
from sync_project.connectors.registry import CONNECTORS
from sync_project.frontends.description import Option
from sync_project.interfaces.plan import IdleOption
from sync_project.model.errors import SyncError


def translate(
    options: Iterable[Option], *kinds: str, idle: list[IdleOption] | None = None
) -> tuple[Option, ...]:
    """The first catalog type that knows a key decides. Options with no effect are left out, and put in `idle`."""
    kept: dict[str, Option] = {}
    for option in options:
        if rule := _rule(option.key, kinds):
            value = _value(option, rule)
            if not rule.ours or (rule.values and not value):
                if idle is not None and option.key != "connector":
                    idle.append(IdleOption(option.key, option.place, rule.reason or "It is the default."))
                continue
            option = replace(option, key=rule.ours, value=value)
        first = kept.setdefault(option.key, option)
        if first.value != option.value:
            raise SyncError(f"This option contradicts the one at {first.place}.", "Remove one.", option.place)
    return tuple(kept.values())


def _rule(key: str, kinds: Iterable[str]) -> Rule | None:
    # A misplaced quote can put a password into a key, which must then not be repeated.
    if not re.fullmatch(r"[a-z][a-z0-9_.-]{0,99}", key):
        return None
    for kind in kinds:
        if kind != SET and key in CONNECTORS[kind].options.fields_by_key():
            return None
        if rule := rule_for(kind, key):
            return rule
    return None


def _value(option: Option, rule: Rule) -> str:
    if rule.values is None:
        return _milliseconds(option.value) if rule.ours.endswith("-ms") else option.value
    if not rule.values:
        raise SyncError(
            f"The option '{option.key}' is not supported.", f"{rule.reason} Remove it.", option.place
        )
    for theirs, ours in rule.values.items():
        if _plain(theirs) == _plain(option.value):
            return ours
    remedy = f"Give {' or '.join(map(repr, rule.values))}. {rule.reason}".rstrip()
    raise SyncError(f"This value of '{option.key}' is not supported.", remedy, option.place)


def _plain(value: str) -> str:
    return re.sub("[_-]", "", value.strip().lower())


def _milliseconds(duration: str) -> str:
    try:
        return str(round(read_duration(duration.strip()) * 1000))
    except ValueError:  # Our own option tells what is wrong with it.
        return duration
