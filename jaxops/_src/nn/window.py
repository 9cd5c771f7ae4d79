"""The window that convolutions, pools and patches move over the spatial axes of a tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import halves, raw, static
from jaxops._src.base.chunks import materialized
from jaxops._src.base.varying import varying_like

Sizes = tuple[int, ...]
SizesLike: TypeAlias = int | Sequence[int] | np.ndarray | jax.Array
Carry = TypeVar("Carry")

RAW_PADDINGS = raw.keyword("explicit_paddings", [])

_FORMATS = {4: ("NHWC", "NCHW"), 5: ("NDHWC", "NCDHW")}

MOST_SLICES = 64
"""A slice for each tap runs fastest, but takes time to compile."""


class Window(NamedTuple):
    """A window on an input whose spatial axes have the sizes `extent`.

    A tap is one place in the window, and a position one place in the input. Both count row by row.
    The methods take arrays with their channels last, as `channels_last` makes them.
    """

    extent: Sizes
    size: Sizes
    strides: Sizes
    dilations: Sizes
    pads: tuple[tuple[int, int], ...]
    channel_axis: int = -1

    @classmethod
    def of(
        cls,
        shape: Sizes,
        size: Sizes,
        strides: Any,
        padding: Any,
        *,
        dilations: Any = 1,
        explicit_paddings: Any = None,
        channel_axis: int = -1,
    ) -> Window:
        """Reads TensorFlow's arguments. With no `explicit_paddings`, an op lacks `EXPLICIT`."""
        rank = len(shape)
        extent = _spatial(shape, channel_axis)
        strides = spatial_sizes(strides, "strides", rank, channel_axis)
        dilations = spatial_sizes(dilations, "dilations", rank, channel_axis)
        if 0 in size:
            raise ValueError(f"the filter must cover at least one element, got a size of {size}")
        window = cls(extent, size, strides, dilations, (), channel_axis)

        choices = ["SAME", "VALID"] + ["EXPLICIT"] * (explicit_paddings is not None)
        padding = static.choice(padding, "padding", choices)
        widths = () if explicit_paddings is None else explicit_paddings
        widths = static.integers(widths, "explicit_paddings", 0)
        if padding == "EXPLICIT":
            pads = _explicit_pads(widths, rank, channel_axis)
        elif widths:
            raise ValueError(f"explicit_paddings needs padding EXPLICIT, got {padding}")
        else:
            pads = lax.padtype_to_pads(extent, window.span, strides, padding)
        window = window._replace(pads=tuple((int(before), int(after)) for before, after in pads))

        # TensorFlow's division rounds towards zero, so a window a little too large gives nothing.
        if any(room <= -2 * stride for room, stride in zip(window.room, strides, strict=True)):
            raise ValueError(f"a window that spans {window.span} does not fit a shape of {shape}")
        return window

    @classmethod
    def of_pool(
        cls,
        shape: Sizes,
        ksize: Any,
        strides: Any,
        padding: Any,
        channel_axis: int = -1,
        explicit_paddings: Any = None,
    ) -> Window:
        """A window that holds some of the input wherever it stands."""
        size = spatial_sizes(ksize, "ksize", len(shape), channel_axis)
        options = dict(explicit_paddings=explicit_paddings, channel_axis=channel_axis)
        window = cls.of(shape, size, strides, padding, **options)
        if any(max(pair) >= n for pair, n in zip(window.pads, size, strict=True)):
            raise ValueError(f"padding must be smaller than the window {size}, got {window.pads}")
        return window

    @property
    def span(self) -> Sizes:
        return tuple((n - 1) * step + 1 for n, step in zip(self.size, self.dilations, strict=True))

    @property
    def room(self) -> Sizes:
        """How far the window can move in the padded input."""
        axes = zip(self.extent, self.pads, self.span, strict=True)
        return tuple(n + sum(pair) - span for n, pair, span in axes)

    @property
    def output(self) -> Sizes:
        axes = zip(self.room, self.strides, strict=True)
        return tuple(max(room // stride + 1, 0) for room, stride in axes)

    @property
    def tap_count(self) -> int:
        return math.prod(self.size)

    def is_small(self) -> bool:
        return self.tap_count <= MOST_SLICES

    def output_shape(self, shape: Sizes, channels: int | None = None) -> Sizes:
        """The result's shape for an input of `shape`, both in the caller's data format."""
        sizes = [shape[0], *self.output]
        channels = shape[self.channel_axis] if channels is None else channels
        sizes.insert(self.channel_axis % len(shape), channels)
        return tuple(sizes)

    def channels_last(self, x: jax.Array) -> jax.Array:
        return jnp.moveaxis(x, self.channel_axis, -1)

    def channels_back(self, x: jax.Array) -> jax.Array:
        return jnp.moveaxis(x, -1, self.channel_axis)

    def starts(self) -> list[np.ndarray]:
        """Along each axis, where each window begins. In the padding that is negative."""
        axes = zip(self.output, self.strides, self.pads, strict=True)
        return [np.arange(n) * stride - before for n, stride, (before, _) in axes]

    def positions(self) -> tuple[jax.Array, int]:
        """An operand for `fold` that holds each position, and -1 in the padding."""
        return jnp.arange(math.prod(self.extent), dtype=jnp.int32).reshape(1, *self.extent, 1), -1

    def padded(self, x: jax.Array, fill: Any) -> jax.Array:
        # XLA would fuse the padding into each tap, and check bounds for every element.
        return materialized(_pad(x, fill, [(*pair, 0) for pair in self.pads]))

    def tap(self, padded: jax.Array, number: Any) -> jax.Array:
        """What one tap covers at each place of the output. Its `number` may be traced."""
        batch, *_, channels = padded.shape
        if 0 in self.output:
            return jnp.zeros_like(padded, shape=(batch, *self.output, channels))
        starts = [
            number // math.prod(self.size[axis + 1 :]) % n * self.dilations[axis]
            for axis, n in enumerate(self.size)
        ]
        lengths = [(n - 1) * step + 1 for n, step in zip(self.output, self.strides, strict=True)]
        starts, lengths = [0 * number, *starts, 0 * number], [batch, *lengths, channels]
        if not isinstance(number, int):
            padded = lax.dynamic_slice(padded, starts, lengths, allow_negative_indices=False)
            starts = [0] * padded.ndim
        return lax.slice(padded, starts, np.add(starts, lengths).tolist(), (1, *self.strides, 1))

    def unpadded_tap(self, x: jax.Array, fill: Any, number: int) -> jax.Array:
        """`tap`, straight from `x`. With strides, that beats a padded copy of all of `x`."""
        starts, stops, widths = [], [], []
        offsets = np.multiply(np.unravel_index(number, self.size), self.dilations)
        for firsts, offset, extent in zip(self.starts(), offsets, self.extent, strict=True):
            places = firsts + offset
            inside, before = places[(places >= 0) & (places < extent)], int((places < 0).sum())
            starts.append(int(inside[0]) if inside.size else 0)
            stops.append(int(inside[-1]) + 1 if inside.size else 0)
            widths.append((before, len(places) - before - inside.size, 0))
        part = lax.slice(x, [0, *starts, 0], [len(x), *stops, x.shape[-1]], (1, *self.strides, 1))
        return _pad(part, fill, widths)

    def mirrored(self, grad: jax.Array) -> tuple[jax.Array, Window]:
        """`grad` with gaps for the strides, and a window on that whose output has `extent`.

        At each position its taps, in reverse order, are the results to which that position went.
        """
        axes = zip(self.span, self.pads, self.room, self.strides, strict=True)
        widths = [
            (span - 1 - before, span - 1 - after + room % stride, stride - 1)
            for span, (before, after), room, stride in axes
        ]
        spread, rank = _pad(grad, 0, widths), len(widths)
        return spread, Window(
            spread.shape[1:-1], self.size, (1,) * rank, self.dilations, ((0, 0),) * rank
        )

    def fold(
        self, step: Callable[..., Carry], start: Any, *operands: tuple[jax.Array, Any]
    ) -> Carry:
        """Calls `step(carry, number, *taps)` for each tap. An operand is an array and its fill."""
        arrays = [self.padded(*operand) for operand in operands]

        def visit(number: Any, carry: Carry) -> Carry:
            return step(carry, number, *(self.tap(array, number) for array in arrays))

        carry = visit(0, start)
        if not self.is_small():
            return lax.fori_loop(1, self.tap_count, visit, carry)
        for number in range(1, self.tap_count):
            carry = visit(number, carry)
        return carry

    def by_taps(self, folded: Callable[[], Carry], at_once: Callable[[], Carry]) -> Carry:
        """`folded()`, unless its `fold` would be a loop on an accelerator."""
        if self.is_small():
            return folded()
        return lax.platform_dependent(cpu=folded, default=at_once)

    def stacked(self, x: jax.Array, fill: Any) -> jax.Array:
        """The taps, along a new axis before the channels."""
        return self.patches(x, fill).reshape(x.shape[0], *self.output, self.tap_count, x.shape[-1])

    def reduced(self, x: jax.Array, start: Any, combine: Callable[..., jax.Array]) -> jax.Array:
        """XLA's own reduction of each window."""
        size, strides = (1, *self.size, 1), (1, *self.strides, 1)
        pads = [(0, 0), *self.pads, (0, 0)]
        return lax.reduce_window(x, np.asarray(start, x.dtype), combine, size, strides, pads)

    def patches(self, x: jax.Array, fill: Any) -> jax.Array:
        """The taps, joined along the channels. Neighbours in a row are copied as one run."""
        padded, rank = self.padded(x, fill), len(self.size)
        batch, *extent, channels = padded.shape
        shape = (batch, *self.output, self.tap_count * channels)
        if 0 in shape:
            return jnp.zeros_like(x, shape=shape)
        if self.tap_count == 1:
            return self.tap(padded, 0)
        run = self.size[-1] if self.dilations[-1] == 1 else 1
        grid = (*self.output, *self.size[:-1], self.size[-1] // run)
        starts = jnp.zeros(grid, int)
        for axis, n in enumerate(extent):
            place, tap = (lax.broadcasted_iota(int, grid, each) for each in (axis, rank + axis))
            starts = starts * n + place * self.strides[axis] + tap * self.dilations[axis]
        gather = functools.partial(
            lax.gather,
            start_indices=starts[..., None] * channels,
            dimension_numbers=lax.GatherDimensionNumbers((0, 2 * rank + 1), (), (1,)),
            slice_sizes=(batch, run * channels),
            mode="promise_in_bounds",
        )
        return halves.repeating(gather, lax.collapse(padded, 1)).reshape(shape)


def channel_axis_of(data_format: Any, rank: int) -> int:
    last, first = _FORMATS[rank]
    return -1 if static.choice(data_format, "data_format", (last, first)) == last else 1


def spatial_sizes(value: Any, name: str, rank: int, channel_axis: int = -1) -> Sizes:
    """Reads an entry for each axis of the input, or one integer for all its spatial axes."""
    sizes = static.integers(value, name, 1)
    if np.ndim(value) == 0:
        return sizes * (rank - 2)
    if len(sizes) != rank:
        raise ValueError(f"{name} must be an integer or have {rank} entries, got {sizes}")
    if sizes[0] != 1 or sizes[channel_axis] != 1:
        raise ValueError(f"{name} must be 1 for the batch and the channels, got {sizes}")
    return _spatial(sizes, channel_axis)


def _pad(x: jax.Array, fill: Any, widths: Sequence[tuple[int, int, int]]) -> jax.Array:
    fill = varying_like(jnp.asarray(fill).astype(x.dtype), x)
    return lax.pad(x, fill, [(0, 0, 0), *widths, (0, 0, 0)])


def _spatial(entries: Sequence[Any], channel_axis: int) -> tuple[Any, ...]:
    others = (0, channel_axis % len(entries))
    return tuple(entry for axis, entry in enumerate(entries) if axis not in others)


def _explicit_pads(widths: Sizes, rank: int, channel_axis: int) -> Sequence[tuple[int, int]]:
    if len(widths) != 2 * rank:
        raise ValueError(f"explicit_paddings must have {2 * rank} entries, got {widths}")
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    if any(pairs[0] + pairs[channel_axis]):
        raise ValueError(
            f"explicit_paddings must be 0 for the batch and the channels, got {widths}"
        )
    return _spatial(pairs, channel_axis)
