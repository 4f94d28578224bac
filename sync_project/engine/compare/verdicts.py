"""What a comparison of source and target found."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

import pyarrow as pa

from sync_project.interfaces.plan import TableMapping


class Mismatch(StrEnum):
    MISSING = "missing"
    EXTRA = "extra"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Difference:
    """`key` names the row. `columns` are those whose values differ."""

    kind: Mismatch
    key: str
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.kind}: {self.key}" + (f" (in {', '.join(self.columns)})" if self.columns else "")


@dataclass(frozen=True)
class Verdict:
    """One task. `pending` rows differ, and changes that the target lacks may be why.

    If it is `behind`, no sync is running to bring them. `unexamined` rows differed at first sight, and were not
    looked at again as there were too many. `source_keys` are those of `differences`, if they can be known.
    `row_bytes` is about the size of the larger of those rows.
    A `problem` kept it from being compared, and with `unreadable` that lies in the rows or columns themselves.
    A repair would delete `surplus` of the task's `target_rows`.
    With `orphan_rows` it is about the rows of a logical table that belong to no shard.
    """

    mapping: TableMapping
    task: str
    rows: int = 0
    differences: tuple[Difference, ...] = ()
    pending: tuple[Difference, ...] = ()
    pending_count: int = 0
    behind: bool = False
    unexamined: int = 0
    surplus: int = 0
    target_rows: int = 0
    left_out: tuple[str, ...] = ()
    skipped: str = ""
    problem: str = ""
    unreadable: bool = False
    orphan_rows: bool = False
    source_keys: pa.Table | None = field(default=None, compare=False)
    row_bytes: int = field(default=0, compare=False)

    @property
    def passed(self) -> bool:
        return not (self.differences or self.pending_count or self.problem)

    @property
    def undecided(self) -> bool:
        """Nothing was found wrong, but not every row was shown to be equal."""
        return bool(self.pending_count) and not self.differences

    @property
    def named(self) -> tuple[Difference, ...]:
        return self.differences + self.pending

    def __str__(self) -> str:
        if self.problem or self.skipped:
            return f"Not compared. {self.problem or self.skipped}"
        counts = Counter(each.kind for each in self.differences)
        listed = ", ".join(f"{counts[kind]:,} {kind}" for kind in Mismatch if counts[kind])
        parts = (
            [f"Of {_rows(self.rows)}{' that name no shard' * self.orphan_rows}: {listed}."] if listed else []
        )
        if self.unexamined:
            parts.append(f"Up to {self.unexamined:,} more may differ.")
        if self.behind:
            parts.append(
                f"Could not tell: behind by {_rows(self.pending_count)}, and the sync is not running."
            )
        elif self.pending_count:
            parts.append(f"Could not tell for {_rows(self.pending_count)} that kept changing.")
        elif self.passed:
            parts.append(f"Equal, {_rows(self.rows)}.")
        if self.left_out:
            parts.append(f"Left out: {', '.join(self.left_out)}.")
        return " ".join(parts)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
