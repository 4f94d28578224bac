"""Tunes the garbage collector for our own processes. A program that uses us as a library is left alone."""

import atexit
import gc


def collect_less_often() -> None:
    """Start-up makes many long-lived objects, and scanning them would take a quarter of its time."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
