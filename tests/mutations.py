"""Seeded damage to files, for the tests of parsers."""

import numpy as np


def mutated(data, count=300):
    """Copies with a few bytes changed, dropped or added."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(copy))
            removed, added = [(1, 1), (1, 1), (4, 4), (2, 0), (0, 1)][rng.integers(5)]
            copy[start : start + removed] = rng.choice([0, 1, 255, *rng.bytes(3)], added).tolist()
        yield bytes(copy)


def assert_decoded_or_refused(decode, files):
    """Each file gives a result or an error of ours that says what is wrong, and both occur."""
    messages = []
    for file in files:
        try:
            decode(file)
            messages.append(None)
        except ValueError as error:
            messages.append(str(error))
    assert None in messages
    assert any(messages)
    assert [m for m in messages if m and " file" not in m and "expected" not in m] == []
