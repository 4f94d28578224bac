"""Waiting for a state instead of a delay."""

import time


def wait_until(predicate, timeout=60):
    """Call `predicate` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := predicate()):
        if time.monotonic() > deadline:
            name = getattr(predicate, "__qualname__", repr(predicate))
            raise TimeoutError(f"{name} still returned {value!r} after {timeout} seconds.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
