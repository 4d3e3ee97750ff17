"""Seeded damage to a file's bytes, for property tests."""

import os
import random

_EXTREMES = (
    0,
    1,
    0x7F,
    0x80,
    0xFF,
    0x1000,
    0xFFFF,
    0x7FFF_FFFF,
    0x8000_0000,
    0xFFFF_FFFF,
    2**64 - 1,
)


def mutants(data, count):
    """Damaged copies of `data`. `NATIVEPKG_TEST_MUTANTS=100` makes a hundred times as many."""
    rng = random.Random(0)
    # Most of a small binary is padding, where damage shows nothing.
    places = [at for at in range(len(data)) if any(data[max(at - 3, 0) : at + 4])]
    for _ in range(count * int(os.environ.get("NATIVEPKG_TEST_MUTANTS", 1))):
        copy = bytearray(data)
        for at in rng.choices(places, k=rng.choice([1, 1, 2, 4, 12])):
            width, source = rng.choice([1, 2, 4, 8]), rng.choice(places)
            choices = [
                bytes([data[at] ^ 1 << rng.randrange(8)]),
                rng.randbytes(width),
                rng.choice(_EXTREMES).to_bytes(8, "little")[:width],
                data[source : source + width],
            ]
            patch = rng.choice(choices)[: len(data) - at]
            copy[at : at + len(patch)] = patch
        yield bytes(copy[: rng.randrange(len(data))] if rng.random() < 0.1 else copy)
