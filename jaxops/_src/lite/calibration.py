"""Finds the range of a tensor from batches of its values."""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, pytrees, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.lite.params import QuantizationParams


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False, init=False, match_args=False)
class Calibrator:
    """Finds the range of a tensor from batches of its values, to choose its quantization.

    A calibrator is an immutable pytree, so it can be the carry of a `scan`. Its `low` and `high`
    are the ends of the range so far. No gradient reaches the batches that it has seen.

    Args:
        percentile: From 50 to 100. The range of a batch runs from its `100 - percentile` to its
            `percentile`, so a number below 100 leaves outliers out.
        momentum: Without it, the widest ends are kept. With it, each end is a moving average that
            starts at the first batch, and this is the old value's weight, at least 0 and below 1.
        axis: If it is given, each place along this axis has a range of its own.
        channels: The size of `axis`. Give both or neither.

    >>> calibrator = ops.lite.Calibrator(momentum=0.75)
    >>> calibrator = calibrator.update([-1.0, 4.0]).update([-5.0, 0.0])
    >>> float(calibrator.low), float(calibrator.high)
    (-2.0, 3.0)
    >>> calibrator.params()
    QuantizationParams(scale=0.01960784, zero_point=-26, dtype=int8)
    """

    low: Tensor
    high: Tensor
    percentile: float = dataclasses.field(metadata=pytrees.STATIC)
    momentum: float | None = dataclasses.field(metadata=pytrees.STATIC)
    axis: int | None = dataclasses.field(metadata=pytrees.STATIC)

    @op()
    def __init__(
        self,
        *,
        percentile: float = 100,
        momentum: float | None = None,
        axis: int | None = None,
        channels: int | None = None,
    ) -> None:
        if not 50 <= static.real(percentile, "percentile") <= 100:
            raise ValueError(f"percentile must be from 50 to 100, got {percentile}")
        if momentum is not None and not 0 <= static.real(momentum, "momentum") < 1:
            raise ValueError(f"momentum must be at least 0 and below 1, got {momentum}")
        if (axis is None) != (channels is None):
            raise ValueError("axis and channels must be given together")
        shape = () if channels is None else (static.integer(channels, "channels", 0),)
        pytrees.filled(
            self,
            low=np.full(shape, np.inf, np.float32),
            high=np.full(shape, -np.inf, np.float32),
            percentile=float(percentile),
            momentum=None if momentum is None else float(momentum),
            axis=None if axis is None else static.integer(axis, "axis"),
        )

    @op()
    def update(self, x: TensorLike) -> Calibrator:
        """Takes one more batch into account.

        No gradient passes to the batch.

        Args:
            x: Finite floats. With an `axis`, that axis must have the size `channels`.

        Returns:
            A new calibrator that has also seen `x`. This one does not change.

        >>> calibrator = ops.lite.Calibrator().update([-1.0, 4.0]).update([-5.0, 0.0])
        >>> float(calibrator.low), float(calibrator.high)
        (-5.0, 4.0)
        """
        batch = convert.tensor(x, "x", dtypes.FLOAT, hint=np.float32)
        if self.axis is not None:
            size = batch.shape[static.axis(self.axis, "axis", batch.ndim)]
            if size != self.low.size:
                raise ValueError(f"expected {self.low.size} channels, got x of shape {batch.shape}")
        require(lambda batch: abs(batch) < np.inf, "x must be finite, got {}", batch)
        return _updated(self, batch) if batch.size else self

    @op()
    def params(self, symmetric: bool = False, *, dtype: DTypeLike = jnp.int8) -> QuantizationParams:
        """Chooses the scale and zero point that cover the range so far.

        This is `QuantizationParams.from_range` of `low` and `high`. It is an error if no values
        have been seen. No gradient reaches the batches.

        Args:
            symmetric: Whether the range is made to reach equally far on both sides of 0.
            dtype: The type of the integers: `int4`, `int8`, `uint8`, `int16` or `int32`.

        Returns:
            `QuantizationParams`, with a scale for each channel if the calibrator has an `axis`.

        >>> ops.lite.Calibrator().update([-63.5, 4.0]).params(symmetric=True)
        QuantizationParams(scale=0.5, zero_point=0, dtype=int8, narrow_range=True)
        """
        require(lambda low: low != np.inf, "no values have been seen yet", self.low)
        return QuantizationParams.from_range(
            self.low, self.high, symmetric, dtype=dtype, axis=self.axis
        )


@kernel
def _updated(old: Calibrator, x: jax.Array) -> Calibrator:
    x = lax.stop_gradient(x).astype(jnp.float32)
    rows = x.ravel() if old.axis is None else jnp.moveaxis(x, old.axis, 0).reshape(len(old.low), -1)
    if old.percentile == 100:
        low, high = rows.min(-1), rows.max(-1)
    else:
        low, high = jnp.percentile(
            rows, np.array([100 - old.percentile, old.percentile], np.float32), -1
        )
    if old.momentum is None:
        low, high = jnp.minimum(old.low, low), jnp.maximum(old.high, high)
    else:
        low, high = (
            jnp.where(old.low == jnp.inf, new, old.momentum * kept + (1 - old.momentum) * new)
            for kept, new in ((old.low, low), (old.high, high))
        )
    return pytrees.made(Calibrator, **vars(old) | {"low": low, "high": high})
