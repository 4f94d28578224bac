"""The first number that `java.util.Random` draws from a seed."""

from collections.abc import Iterator

_MULTIPLIER, _INCREMENT, _STATE_BITS = 0x5DEECE66D, 11, 48


def _states(seed: int) -> Iterator[int]:
    state = seed ^ _MULTIPLIER
    while True:
        yield (state := (state * _MULTIPLIER + _INCREMENT) % 2**_STATE_BITS)


def first_double(seed: int) -> float:
    states = _states(seed)
    return ((next(states) >> 22 << 27) + (next(states) >> 21)) / 2**53


def first_integer(seed: int, bound: int) -> int:
    if bound <= 0:
        raise ValueError("the bound of RAND_INTEGER must be positive")
    draws = (state >> 17 for state in _states(seed))
    if bound.bit_count() == 1:
        return bound * next(draws) >> 31
    return next(draw % bound for draw in draws if draw - draw % bound + bound <= 2**31)
