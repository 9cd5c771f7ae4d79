"""Holds a container to a plain Python model through a seeded sequence of operations."""

import re
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pytest
from jax import lax


class RefusedError(Exception):
    """What a model raises, before it changes anything, where TensorFlow would wait or raise."""


def need(condition):
    if not condition:
        raise RefusedError


class Move(NamedTuple):
    """An operation on a step's data: ours gives `(container, output)`, the others an output."""

    ours: Callable
    model: Callable
    theirs: Callable | None = None
    weight: float = 1


def planned(moves, data, seed=0):
    """Runs the model. Each step is a move's number, its data, and its output or `RefusedError`."""
    weights = np.array([move.weight for move in moves])
    count = len(jax.tree.leaves(data)[0])
    numbers = np.random.default_rng(seed).choice(len(moves), count, p=weights / weights.sum())
    steps = []
    for step, number in enumerate(numbers):
        given = jax.tree.map(lambda leaf, step=step: leaf[step], data)
        try:
            steps.append((number, given, moves[number].model(given)))
        except RefusedError:
            steps.append((number, given, RefusedError))
    assert {number for number, _, want in steps if want is not RefusedError} == {*range(len(moves))}
    assert any(want is RefusedError for *_, want in steps)
    return steps


def assert_same(got, want):
    def flat(tree):
        return [x for leaf in jax.tree.leaves(tree) for x in np.ravel(leaf).tolist()]

    assert flat(got) == flat(want)


def check_eagerly(held, moves, steps):
    for number, given, want in steps:
        if want is RefusedError:
            with pytest.raises(ValueError, match=r"^[\w.]+: "):
                moves[number].ours(held, given)
        else:
            held, got = moves[number].ours(held, given)
            assert_same(got, want)
    assert not held.failed


def check_in_scan(held, moves, steps):
    """A refused step sets the flag, and changes nothing else."""
    shapes = [jax.eval_shape(move.ours, held, steps[0][1])[1] for move in moves]
    blanks = jax.tree.map(lambda part: np.zeros(part.shape, part.dtype), shapes)

    def branch(number):
        def run(held, given):
            held, output = moves[number].ours(held, given)
            return held, [*blanks[:number], output, *blanks[number + 1 :]]

        return run

    def step(held, planned):
        after, outputs = lax.switch(planned[0], [*map(branch, range(len(moves)))], held, planned[1])
        lowered = after.clear_failed()
        return lowered, (outputs, after.failed, lowered)

    inputs = jax.tree.map(lambda *leaves: np.stack(leaves), *(step[:2] for step in steps))
    results = jax.tree.map(np.asarray, lax.scan(step, held, inputs)[1])
    for index, (number, _, want) in enumerate(steps):
        outputs, failed, after = jax.tree.map(lambda leaf, index=index: leaf[index], results)
        assert failed == (want is RefusedError)
        assert_same(*((after, held) if failed else (outputs[number], want)))
        held = after


def check_tensorflow(moves, steps):
    """Leaves out the refused steps, at which TensorFlow would wait for ever."""
    for number, given, want in steps:
        if want is not RefusedError:
            assert_same(moves[number].theirs(given), want)


def copies_in_scan(step, held, inputs):
    """The compiled ops that make a whole new array of as many rows as the container can hold."""
    run = jax.jit(lambda held, inputs: lax.scan(step, held, inputs), donate_argnums=0)
    text = run.lower(held, inputs).compile().as_text()
    assert re.search(rf"\[{held.capacity}[],]\S* (scatter|dynamic-update-slice)\(", text)
    return re.findall(rf"= (\w+\[{held.capacity}[],])\S* (?:copy|convert|select)\(", text)
