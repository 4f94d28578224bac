"""How much of the log goes into one batch."""

_FACTOR = 32


class BatchSize:
    """It can be narrowed step by step, down to one transaction, to get as close as can be to a fault."""

    def __init__(self) -> None:
        self._divisor = 1
        self._batches_left = 0

    def of(self, full_bytes: int) -> int:
        return max(1, full_bytes // self._divisor)

    def narrow(self, full_bytes: int) -> bool:
        """False if batches had one transaction already. They then have their full size again."""
        can_narrow = self.of(full_bytes) > 1
        self._divisor, self._batches_left = (self._divisor * _FACTOR, 2 * _FACTOR) if can_narrow else (1, 0)
        return can_narrow

    def count_batch(self) -> bool:
        """True if batches get their full size back with this one, since the fault has not come again."""
        self._batches_left -= 1
        if self._batches_left == 0:
            self._divisor = 1
        return self._batches_left == 0
