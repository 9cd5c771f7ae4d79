"""Counts the programs that eager calls compile when their lengths change."""

import collections
import contextlib
from unittest import mock

import jax

from jaxops._src.base import programs
from tests.support import assert_close


@contextlib.contextmanager
def compilations():
    """A list that gets an item for each program, even one that a cache on disk has."""
    seen = []

    def listen(event, _duration, **_):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def exact_lengths(most):
    """Every op starts afresh, and keeps so many lengths as they are."""
    fresh = collections.defaultdict(set)
    return mock.patch.multiple(programs, _MOST_EXACT_LENGTHS=most, _exact_lengths=fresh)


def assert_lengths_share_programs(call):
    """Padding leaves the result of `call(length)` as it is, and other lengths compile nothing."""
    with exact_lengths(1000):
        expected = call(7)
    with exact_lengths(0):
        assert_close(call(7), expected)
        with compilations() as seen:
            for length in range(8, 15):
                call(length)
    assert seen == []


def assert_200_lengths_cost_what_10_do(call):
    with exact_lengths(programs._MOST_EXACT_LENGTHS), compilations() as seen:
        for length in range(21, 31):
            call(length)
        first = len(seen)
        for length in range(31, 221):
            call(length)
    assert len(seen) <= 2 * first
