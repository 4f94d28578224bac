"""Tables are often locked together, and the waits of a lane that they share must not add up."""

import time

_BRIEF_SECONDS, _HURRIED_SECONDS = 0.5, 0.02
_HURRY_LASTS_SECONDS = 5


class LockWaits:
    """For a while after one wait has timed out, the next are hurried."""

    def __init__(self) -> None:
        self._timed_out_at = float("-inf")

    @property
    def are_hurried(self) -> bool:
        return time.monotonic() - self._timed_out_at < _HURRY_LASTS_SECONDS

    @property
    def seconds(self) -> float:
        return _HURRIED_SECONDS if self.are_hurried else _BRIEF_SECONDS

    def note_timeout(self) -> None:
        self._timed_out_at = time.monotonic()
