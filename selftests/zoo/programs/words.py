# SPDX-License-Identifier: GPL-2.0
"""Counts made-up words. The mixer changes from round to round, so a JIT's guards fail."""

import sys


def mix_one(checksum: int, value: int) -> int:
    return (checksum * 31 + value) % 1000003


def mix_two(checksum: int, value: int) -> int:
    return (checksum * 17 + value * 3) % 999983


def main(rounds: int) -> None:
    counts: dict[str, int] = {}
    checksum = 1
    for number in range(rounds):
        mix = mix_two if number % 2 else mix_one
        for i in range(1500):
            word = f"w{i % 97}"
            checksum = mix(checksum, i)
            counts[word] = counts.get(word, 0) + checksum % 2
    print(f"{len(counts)} words, checksum {checksum}")


main(2 * int(sys.argv[1]))
