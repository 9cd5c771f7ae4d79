"""Loads damaged copies of some models, with little memory. Anything but a `ValueError` ends it.

python -m tests.lite.mutations SEED COUNT FILE...
"""

import resource
import sys
from pathlib import Path

import jax
import numpy as np

from jaxops import lite
from tests.lite.networks import packed, unpacked

EXTREMES = [-(2**31), -2, -1, 0, 1, 2, 7, 255, 2**20, 2**28, 2**31 - 1]


def numbers_in(table):
    """Where the schema's objects hold integers, as pairs of a container and a key."""
    for key, value in vars(table).items() if hasattr(table, "__dict__") else enumerate(table):
        holder = getattr(table, "__dict__", table)
        if isinstance(value, np.ndarray) and value.size <= 48:
            holder[key] = value = value.copy()
            whole = value.view("<i4") if value.nbytes % 4 == 0 else value.view("i1")
            yield from ((whole, place) for place in range(len(whole)))
        elif type(value) is int:
            yield holder, key
        elif isinstance(value, list) or hasattr(value, "__dict__"):
            yield from numbers_in(value)


def mutated(data, rng):
    """With a few other bytes, or with an extreme in place of a size, an index or an option."""
    if rng.random() < 0.25:
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(len(data), size=3)] = rng.integers(256, size=3)
        return damaged.tobytes()
    while True:
        places = list(numbers_in(model := unpacked(data)))
        holder, key = places[rng.integers(len(places))]
        try:
            holder[key] = int(rng.choice(EXTREMES))
            return packed(model)
        except (OverflowError, TypeError):
            continue  # The field has no room for that number.


def main(seed, count, *paths):
    rng, refused = np.random.default_rng(int(seed)), 0
    for path in paths:
        str(lite.load(path))
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, resource.RLIM_INFINITY))
    for path in paths:
        for _ in range(int(count)):
            try:
                model = lite.load(mutated(Path(path).read_bytes(), rng))
            except ValueError:
                refused += 1
            else:
                assert "layer" in str(model)
                jax.eval_shape(lambda model=model: model.initial_state)
    print(refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
