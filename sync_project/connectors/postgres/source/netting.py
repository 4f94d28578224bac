"""Orders the row images of a table with no key, so that a target with a key can take them.

`UPDATE t SET id = id + 1` is logged as -1 +2 -2 +3. In that order, the second delete would hit the first new row.
"""

from collections import Counter
from collections.abc import Sequence

from sync_project.connectors.postgres.source.pgoutput import Cell


def net_order(rows: Sequence[list[Cell]], after: Sequence[bool]) -> list[int]:
    """The numbers of the images that no other cancels out, with the old rows before the new ones."""
    if all(after) or not any(after):
        return list(range(len(rows)))
    images = list(map(tuple, rows))
    growth = Counter(image for image, is_new in zip(images, after, strict=True) if is_new)
    growth.subtract(image for image, is_new in zip(images, after, strict=True) if not is_new)
    kept = []
    for number in reversed(range(len(images))):
        sign = 1 if after[number] else -1
        if growth[images[number]] * sign > 0:
            growth[images[number]] -= sign
            kept.append(number)
    return sorted(kept, key=lambda number: (after[number], number))
