"""Decoded row images."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from sync_project.model.rows import Rows

Operation = Literal["mixed", "insert", "update", "delete"]


@dataclass(frozen=True)
class Images:
    """A run of row images in log order. An update is two rows: its before image, then its after image.

    A `mixed` run has every column in every image. Any other has one operation, and names the columns that
    its images hold; the other cells are null. None means all of them, or that there is no such image.
    """

    rows: Rows
    after: pa.BooleanArray
    operation: Operation
    before_columns: tuple[str, ...] | None = None
    after_columns: tuple[str, ...] | None = None
