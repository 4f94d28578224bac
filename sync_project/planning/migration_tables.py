"""The tables that online schema change tools make beside the one that they alter."""

import re
from collections.abc import Set

# gh-ost: _t_gho, _t_ghc, _t_del, _t_<time>_del. pt-online-schema-change: _t_new, _t_old, with one more
# leading underscore for each time that the name was taken.
_HELPER = re.compile(r"_(.+?)(?:_\d{14})?_(?:gho|ghc|ghk|del|new|old)")


def without_migration_tables(names: Set[str]) -> list[str]:
    """Returns sorted names. A name like `_t_new` is left out only if the table `t` exists too."""
    return sorted(name for name in names if not (name.startswith("_") and _serves_another(name, names)))


def _serves_another(name: str, names: Set[str]) -> bool:
    helper = _HELPER.fullmatch(name)
    served = helper[1] if helper else ""
    underscores = len(served) - len(served.lstrip("_"))
    return any(served[skipped:] in names for skipped in range(underscores + 1))
