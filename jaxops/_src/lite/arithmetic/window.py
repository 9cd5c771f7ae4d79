"""The window that a convolution or a pool moves over the height and width of an NHWC tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
from jax import lax

from jaxops._src.base import static
from jaxops._src.lite import layer
from jaxops._src.nn import window as geometry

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
    ) -> Window:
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

    def output_size(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.over(shape).output

    def is_small(self) -> bool:
        return self.size[0] * self.size[1] <= _MOST_SLICES

    def taps(self, x: jax.Array, fill: Any) -> list[jax.Array]:
        """For each place in the window, row by row, what it covers at each place of the output."""
        window = self.over(x.shape)
        padded = window.padded(x, fill)
        return [window.tap(padded, number) for number in range(window.tap_count)]

    def patches(self, x: jax.Array, fill: Any) -> jax.Array:
        """The taps, joined along the channels."""
        return self.over(x.shape).patches(x, fill)

    def over(self, shape: tuple[int, ...]) -> geometry.Window:
        pads = tuple(self.pads(shape))
        return geometry.Window(shape[1:3], self.size, self.strides, self.dilations, pads)


def _pair(value: Any, name: str) -> Pair:
    sizes = static.integers(value, name, 1)
    if len(sizes) not in (1, 2):
        raise ValueError(f"{name} must be an integer or (height, width), got {value}")
    return sizes[0], sizes[-1]
