# SPDX-License-Identifier: GPL-2.0
"""Calls getppid() below callbacks, generators, exceptions and a signal handler."""
import os
import signal
from collections.abc import Iterator


def point(value: int) -> int:
    os.getppid()
    return value


def values() -> Iterator[int]:
    yield from map(point, range(2))


def fail(value: int) -> int:
    raise ValueError(point(value))


sorted(values(), key=point)
try:
    sorted([1], key=fail)
except ValueError:
    point(0)
signal.signal(signal.SIGUSR1, lambda number, _: point(number))
signal.raise_signal(signal.SIGUSR1)
