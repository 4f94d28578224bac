"""Checks that an option is known, and sorts a statement's options into the source's and the target's."""

import re
from collections.abc import Collection, Iterable

from sync_project.connectors.common.options import SECRET_KEYS, CatalogOptions
from sync_project.connectors.flink_options import RULES
from sync_project.connectors.registry import CONNECTORS
from sync_project.frontends.description import Option
from sync_project.model.errors import SyncError
from sync_project.planning.secrets import has_broken_reference, variables_in
from sync_project.planning.suggestions import did_you_mean


def unknown_option(option: Option, known: Collection[str], kind: str = "") -> SyncError:
    """With a catalog's type, the keys of its Flink connector may be suggested too."""
    theirs = [key for rule in RULES.get(kind, ()) if rule.values != {} for key in rule.keys if "*" not in key]
    # A misplaced quote can put a password into a key, along with its punctuation.
    plain = re.fullmatch(r"[a-z][a-z0-9_.-]{0,99}", option.key)
    cause = f"The option '{option.key}' is not known here." if plain else "This option is not known here."
    remedy = did_you_mean(option.key, [*known, *theirs], most=1, quote="'")
    if not option.key.isascii():
        remedy = f"Its name holds a character that is not ASCII, such as a typographic dash. {remedy}"
    return SyncError(cause, remedy or f"Use one of: {', '.join(sorted(known))}.", option.place)


def kind_of(model: type[CatalogOptions]) -> str:
    return next(kind for kind, connector in CONNECTORS.items() if connector.options is model)


def check_references(option: Option, model: type[CatalogOptions]) -> None:
    if has_broken_reference(option.value):
        raise SyncError(
            f"The value of '{option.key}' looks like a placeholder, but is not a reference to a secret.",
            "Write ${secret_values.name}, which reads the variable SYNC_SECRET_NAME, "
            "or ${vars.name}, which reads SYNC_VAR_NAME.",
            option.place,
        )
    if option.key.endswith("uri") and re.search(r"://[^/@:]*:(?!\$\{[^}]*\}@).*@", option.value):
        raise SyncError(
            f"The value of '{option.key}' holds a password, and would be shown in plans.",
            "Write ${secret_values.name} in the password's place.",
            option.place,
        )
    if variables_in(option.value) and option.key not in model.connection_keys() | SECRET_KEYS:
        raise SyncError(
            f"The option '{option.key}' cannot come from a secret, because its value is shown in plans.",
            "Write the value itself.",
            option.place,
        )


def own_options(
    own: Iterable[Option], model: type[CatalogOptions], other: type[CatalogOptions]
) -> list[Option]:
    """Checks one side's own clause (WITH for the target, the hint for the source) and keeps its part."""
    kept = []
    for option in own:
        if model.knows(option.key):
            kept.append(option)
        elif option.key not in other.fields_by_key():
            known = {*model.fields_by_key(), *other.tuning_keys}
            raise unknown_option(option, known, kind_of(model))
        elif option.key not in other.tuning_keys:
            raise SyncError(
                f"The option '{option.key}' belongs to the statement's other catalog.",
                "WITH (...) says how to reach the target, and an OPTIONS hint how to reach the table before it. "
                f"The server here is given by {' and '.join(map(repr, model.address_keys))}.",
                option.place,
            )
    return kept


def tuning_options(options: Iterable[Option], model: type[CatalogOptions]) -> list[Option]:
    return [option for option in options if option.key in model.tuning_keys]
