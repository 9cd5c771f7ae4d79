"""The window that a convolution or a pool moves over the height and width of an NHWC tensor."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import static
from jaxops._src.lite import layer

Pair = tuple[int, int]
PairLike = int | tuple[int, int] | list[int]

_MOST_SLICES = 128
"""A slice for each tap runs fastest, but takes time to compile."""


class Window(NamedTuple):
    size: Pair
    strides: Pair
    dilations: Pair
    padding: str

    @classmethod
    def of(
        cls, shape: tuple[int, ...], size: Any, strides: Any, padding: Any, dilations: Any = 1
    ) -> "Window":
        """Checks a layer's arguments for an input of `shape`."""
        window = cls(
            _pair(size, "the filter's size"),
            _pair(strides, "strides"),
            _pair(dilations, "dilations"),
            layer.named_option(padding, "padding", ("SAME", "VALID")),
        )
        if min(window.output_size(shape)) < 1:
            raise ValueError(f"a filter that spans {window.span} does not fit x of shape {shape}")
        return window

    @property
    def span(self) -> list[int]:
        return [(n - 1) * step + 1 for n, step in zip(self.size, self.dilations, strict=True)]

    def options(self) -> dict[str, Any]:
        """Those of a convolution, whose weights give the size."""
        return dict(strides=self.strides, dilations=self.dilations, padding=self.padding)

    def pads(self, shape: tuple[int, ...]) -> list[Pair]:
        pads = lax.padtype_to_pads(shape[1:3], self.span, self.strides, self.padding)
        return [(int(before), int(after)) for before, after in pads]

    def output_size(self, shape: tuple[int, ...]) -> list[int]:
        axes = zip(shape[1:3], self.pads(shape), self.span, self.strides, strict=True)
        return [(size + sum(pads) - span) // stride + 1 for size, pads, span, stride in axes]

    def padded(self, x: jax.Array, fill: Any) -> jax.Array:
        widths = [(0, 0, 0), *((*pads, 0) for pads in self.pads(x.shape)), (0, 0, 0)]
        return lax.pad(x, jnp.asarray(fill).astype(x.dtype), widths)

    def is_small(self) -> bool:
        return self.size[0] * self.size[1] <= _MOST_SLICES

    def taps(self, x: jax.Array, fill: Any) -> list[jax.Array]:
        """For each place in the window, row by row, what it covers at each place of the output."""
        rows, columns = (
            [slice(start, start + (n - 1) * stride + 1, stride) for start in range(0, span, step)]
            for n, span, stride, step in zip(
                self.output_size(x.shape), self.span, self.strides, self.dilations, strict=True
            )
        )
        # XLA would fuse the padding into each tap, and check bounds for every element.
        padded = lax.optimization_barrier(self.padded(x, fill))
        return [padded[:, row, column] for row in rows for column in columns]

    def patches(self, x: jax.Array, fill: Any) -> jax.Array:
        """The taps, joined along the channels. Neighbours in a row are copied as one run."""
        if self.size == (1, 1):
            return self.taps(x, fill)[0]
        padded = lax.optimization_barrier(self.padded(x, fill))
        batch, _, width, channels = padded.shape
        rows, columns = (
            jnp.arange(n)[:, None] * stride + jnp.arange(size)[None] * step
            for n, size, stride, step in zip(
                self.output_size(x.shape), self.size, self.strides, self.dilations, strict=True
            )
        )
        run = self.size[1] if self.dilations[1] == 1 else 1
        starts = (rows[:, None, :, None] * width + columns[None, :, None, ::run]) * channels
        covered = lax.gather(
            lax.collapse(padded, 1),
            starts[..., None],
            lax.GatherDimensionNumbers((0, 5), collapsed_slice_dims=(), start_index_map=(1,)),
            slice_sizes=(batch, run * channels),
            mode="promise_in_bounds",
        )
        return lax.collapse(covered, 3)


def _pair(value: Any, name: str) -> Pair:
    sizes = static.integers(value, name, 1)
    if len(sizes) not in (1, 2):
        raise ValueError(f"{name} must be an integer or (height, width), got {value}")
    return sizes[0], sizes[-1]
