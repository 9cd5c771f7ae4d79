"""One call of an op, and how its results on a device are judged."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_TOLERANCE = 5e-5
"""Of the largest element. It allows for any order of sums, and not for TF32."""

_STEP = 1e-6


class Case(NamedTuple):
    """A function of arrays. Its gradient is taken by each `float32` argument.

    Attributes:
        name: What the report calls it.
        function: The call, which is jitted.
        arguments: NumPy arrays.
        known: The same in NumPy. Unless the case is exact it gets `float64`, and its finite
            differences are the known gradient.
        exact: Whether the results must agree to the last bit. Gradients need only be close.
    """

    name: str
    function: Callable[..., Any]
    arguments: Sequence[Any]
    known: Callable[..., Any] | None = None
    exact: bool = False


class Data:
    """Seeded arguments."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32)

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def integers(self, low: int, high: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
        return self.rng.integers(low, high, shape).astype(dtype)


class Outcome(NamedTuple):
    results: list[np.ndarray]
    gradients: list[np.ndarray]


def run(case: Case, device: Any) -> Outcome:
    def both(arguments: Sequence[jax.Array]) -> Outcome:
        def loss(floats: list[jax.Array]) -> tuple[jax.Array, Any]:
            results = jax.tree.leaves(case.function(*_with_floats(arguments, floats)))
            return jnp.float32(_weighted_sum(results)), results

        gradients, results = jax.grad(loss, has_aux=True)(_floats(arguments))
        return Outcome(results, gradients)

    with jax.default_device(device), jax.enable_x64(False):
        return jax.device_get(jax.jit(both)(case.arguments))


def against_other(case: Case, got: Outcome, other: Outcome) -> Iterator[str]:
    """A sentence for each way in which two devices differ."""
    yield from _differences("result", got.results, other.results, case.exact)
    yield from _differences("gradient", got.gradients, other.gradients, exact=False)


def against_known(case: Case, got: Outcome) -> Iterator[str]:
    """A sentence for each way in which a device differs from NumPy."""

    def known(floats: Sequence[np.ndarray]) -> list[np.ndarray]:
        assert case.known is not None
        return jax.tree.leaves(case.known(*_with_floats(case.arguments, floats)))

    point = [x if case.exact else x.astype(np.float64) for x in _floats(case.arguments)]
    yield from _differences("result", got.results, known(point), case.exact)
    for place, gradient in enumerate([] if case.exact else got.gradients):
        direction = np.random.default_rng(place).uniform(0.5, 1, gradient.shape)
        ahead, behind = (
            _weighted_sum(known([x + step * direction if x is point[place] else x for x in point]))
            for step in (_STEP, -_STEP)
        )
        terms, slope = gradient * direction, (ahead - behind) / (2 * _STEP)
        if not abs(terms.sum() - slope) <= _TOLERANCE * (abs(terms).sum() + 1):
            yield f"gradient {place} gives a slope of {terms.sum():.7g}, not {slope:.7g}"


def _differences(kind: str, got: Sequence[Any], want: Sequence[Any], exact: bool) -> Iterator[str]:
    for place, (ours, theirs) in enumerate(zip(got, map(np.asarray, want), strict=True)):
        if ours.shape != theirs.shape:
            yield f"{kind} {place} has the shape {ours.shape}, not {theirs.shape}"
            continue
        is_loose = not exact and ours.dtype.kind in "fc"
        margin = _TOLERANCE * abs(theirs[np.isfinite(theirs)]).max(initial=0) if is_loose else 0
        if (wrong := ~np.isclose(ours, theirs, 0, margin, equal_nan=True)).any():
            example = f"such as {ours[wrong][0]:.9g} for {theirs[wrong][0]:.9g}"
            yield f"{kind} {place} differs at {wrong.sum()} of {wrong.size} places, {example}"


def _weighted_sum(results: Sequence[Any]) -> Any:
    """A scalar that depends differently on each float among `results`."""
    parts = (x.real.ravel() for x in results if x.dtype.kind in "fc" and x.real.itemsize > 2)
    return sum((x * np.cos(np.arange(x.size, dtype=np.float32))).sum() for x in parts)


def _floats(arguments: Sequence[Any]) -> list[Any]:
    return [x for x in arguments if x.dtype == np.float32]


def _with_floats(arguments: Sequence[Any], floats: Sequence[Any]) -> list[Any]:
    supply = iter(floats)
    return [next(supply) if x.dtype == np.float32 else x for x in arguments]
