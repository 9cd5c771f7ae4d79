"""A first-in, first-out buffer between the stages of a pipeline."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxops._src.base import dtypes, pytrees, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op, outputs
from jaxops._src.state import components, container
from jaxops._src.state.queue import Queue, put
from jaxops._src.state.queue_ops import queue_size


@pytrees.pytree
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class StagingArea(container.Fallible):
    """An empty area for up to `capacity` elements like `example`: an immutable pytree.

    It is a FIFO `Queue` that is never closed, and follows the same rules.

    >>> area = ops.state.StagingArea([jnp.zeros(2)], capacity=2)
    >>> area, values = ops.unstage(ops.stage(area, [[1.0, 2.0]]))
    >>> area, values
    (StagingArea(size=0, capacity=2, failed=False), [Array([1., 2.], dtype=float32)])
    """

    queue: Queue

    @op(kind="container")
    def __init__(self, example: Any, *, capacity: int) -> None:
        pytrees.filled(self, queue=Queue(example, capacity=capacity))

    @property
    def size(self) -> jax.Array:
        """How many elements it holds."""
        return self.queue.size

    @property
    def capacity(self) -> int:
        """How many elements it can hold."""
        return self.queue.capacity

    @property
    def failed(self) -> jax.Array:
        """Whether a traced op found it full or empty, and so left the contents as they were."""
        return self.queue.failed

    @op(kind="container")
    def stage(self, values: Any) -> StagingArea:
        """Adds an element.

        >>> ops.state.StagingArea(0, capacity=3).stage(5).stage(6)
        StagingArea(size=2, capacity=3, failed=False)
        """
        return container.replaced(self, queue=put(self.queue, values, "values"))

    @op(kind="container")
    def unstage(self) -> Unstaged:
        """Removes the oldest element.

        >>> area, oldest = ops.state.StagingArea(0, capacity=3).stage(5).stage(6).unstage()
        >>> int(oldest), int(area.size)
        (5, 1)
        """
        queue, values = self.queue.dequeue()
        return Unstaged(container.replaced(self, queue=queue), values)

    @op(kind="container")
    def peek(self, index: TensorLike = 0) -> Any:
        """Reads the element that has `index` older ones before it, and leaves it there.

        If there is no such element, that is an error; under a trace the result is NaN.

        >>> int(ops.state.StagingArea(0, capacity=3).stage(5).stage(6).peek(1))
        6
        """
        return self.queue.peek(index)

    @op(kind="container")
    def clear(self) -> StagingArea:
        """Drops all elements."""
        return container.replaced(self, queue=self.queue.clear())

    @op(kind="container")
    def clear_failed(self) -> StagingArea:
        """The same contents with `failed` unset. Until then, a concrete use of them is an error."""
        return container.replaced(self, queue=self.queue.clear_failed())

    def __repr__(self) -> str:
        return container.described(self, "size")


@outputs
class Unstaged(NamedTuple):
    """The area without its oldest element, and that element."""

    staging_area: StagingArea
    values: Any


def with_attributes(
    name: str, cls: type, buffers_of: Callable[[Any], Any], *keywords: str
) -> raw.Source:
    """A container beside which TensorFlow repeats its limits, and the `dtypes` at `indices`."""

    def checked(held: Any, capacity: Any, memory_limit: Any, *rest: Any) -> Any:
        parts = components.listed(buffers_of(container.operand(held, name, cls)))
        if static.integer(capacity, "capacity", 0) not in (0, held.capacity):
            raise ValueError(f"{name} has a capacity of {held.capacity}, not {capacity}")
        needed = sum(a.nbytes for a in jax.tree.leaves(parts) if a.dtype != dtypes.STRING)
        if 0 < static.integer(memory_limit, "memory_limit", 0) < needed:
            raise ValueError(f"{name} takes {needed} bytes, more than memory_limit={memory_limit}")
        given = dict(zip(keywords, rest, strict=True))
        if "dtypes" in given:
            chosen = components.chosen_indices(parts, given.get("indices"))
            components.require_types([parts[i] for i in chosen], given["dtypes"], "dtypes")
        return held

    defaults = {name: raw.REQUIRED, "capacity": 0, "memory_limit": 0}
    return raw.Source(defaults | dict.fromkeys(keywords, raw.REQUIRED), checked)


def _twin(*keywords: str) -> dict[str, Any]:
    area = with_attributes("staging_area", StagingArea, lambda held: held.queue.buffers, *keywords)
    return {"staging_area": area, "inert": ("container", "shared_name")}


@op("Stage", kind="container", **_twin())
def stage(staging_area: StagingArea, values: Any) -> StagingArea:
    """Adds an element to a staging area that has room.

    >>> ops.stage(ops.state.StagingArea(0, capacity=3), 5)
    StagingArea(size=1, capacity=3, failed=False)
    """
    return _area(staging_area).stage(values)


@op("Unstage", kind="container", **_twin("dtypes"))
def unstage(staging_area: StagingArea) -> Unstaged:
    """Removes the oldest element of a staging area.

    >>> area, oldest = ops.unstage(ops.state.StagingArea(0, capacity=3).stage(5).stage(6))
    >>> int(oldest), int(area.size)
    (5, 1)
    """
    return _area(staging_area).unstage()


@op("StagePeek", kind="container", **_twin("dtypes"))
def stage_peek(staging_area: StagingArea, index: TensorLike) -> Any:
    """Reads the element that has `index` older ones before it, and leaves it there.

    If there is no such element, that is an error; under a trace the result is NaN.

    >>> int(ops.stage_peek(ops.state.StagingArea(0, capacity=3).stage(5).stage(6), 1))
    6
    """
    return _area(staging_area).peek(index)


@op("StageSize", kind="container", **_twin("dtypes"))
def stage_size(staging_area: StagingArea) -> jax.Array:
    """How many elements a staging area holds."""
    return queue_size(_area(staging_area).queue)


@op("StageClear", kind="container", **_twin("dtypes"))
def stage_clear(staging_area: StagingArea) -> StagingArea:
    """Drops all elements of a staging area."""
    return _area(staging_area).clear()


def _area(staging_area: Any) -> StagingArea:
    return container.operand(staging_area, "staging_area", StagingArea)
