"""The errors of parsing and replaying DDL."""


class NotUnderstoodError(Exception):
    """The text is outside the grammar that we know. It never leaves this package."""


class NotReplayableError(Exception):
    """An ALTER may have changed stored values, so the table has to be copied again.

    `reason` is a phrase for users. It names columns, but quotes no literal.
    """

    def __init__(self, reason: str, removes_rows: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.removes_rows = removes_rows
