"""Catches signals, so that a command can shut down cleanly."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class Interruption:
    """`signal` is 0 until one arrives."""

    signal: int = 0


@contextmanager
def catching_signals(*, second_ends_at_once: bool = True) -> Iterator[Interruption]:
    interruption = Interruption()

    def note(number: int, frame: FrameType | None) -> None:
        interruption.signal = number
        if second_ends_at_once:
            signal.signal(number, signal.SIG_DFL)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup, SIGHUP must stay ignored.
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield interruption
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
