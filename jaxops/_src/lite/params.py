"""The map between real numbers and a tensor's integers."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, pytrees, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.text import html_table
from jaxops._src.base.tracing import array_module, evaluated_if_concrete, is_traced, on_host
from jaxops._src.quantization import ranges

STORED = dtypes.kind("int4, int8, uint8, int16 or int32", jnp.int4, "i1", "u1", "i2", "i4")
LEVELS = dtypes.kind("an integer or real floating-point type", STORED, dtypes.REAL)
SMALLEST_SCALE = np.finfo(np.float32).tiny
_SCALE_FOR_ZERO = np.float32(2**-16)

_SHOWN_CHANNELS = 6


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False, init=False, repr=False, match_args=False)
class QuantizationParams:
    """The map `real = scale * (integer - zero_point)` between a tensor's integers and its values.

    It is a pytree with two `float32` leaves, so `jax.grad` and Optax take it whole. Gradients reach
    `scale`. `zero_point` gets none and is rounded when it is used, so zero is always exact.

    A scale stays usable wherever an optimizer takes it: a negative one counts by its magnitude, and
    0 counts as `2**-16`. `to_tensor_details()` has the scales that are in effect.

    Args:
        scale: The positive distance between neighboring real values. It is a scalar, or with `axis`
            a vector.
        zero_point: The integer that stands for 0. Give one for all scales, or one for each.
        dtype: The type of the integers: `int4`, `int8`, `uint8`, `int16` or `int32`.
        axis: If it is given, each place along this axis of the tensor has a scale of its own.
        narrow_range: Whether to leave out the lowest integer, as LiteRT's weights do.

    >>> params = ops.lite.QuantizationParams(0.5, 3)
    >>> params.quantize([-1.0, 0.0, 0.8, 100.0])
    Array([  1,   3,   5, 127], dtype=int8)
    >>> params.fake_quant([-1.0, 0.0, 0.8, 100.0])
    Array([-1.,  0.,  1., 62.], dtype=float32)
    """

    scale: Tensor
    zero_point: Tensor
    axis: int | None = dataclasses.field(metadata=pytrees.STATIC)
    narrow_range: bool = dataclasses.field(metadata=pytrees.STATIC)
    _dtype_name: str = dataclasses.field(metadata=pytrees.STATIC)

    @op()
    def __init__(
        self,
        scale: TensorLike,
        zero_point: TensorLike = 0,
        dtype: DTypeLike = jnp.int8,
        axis: int | None = None,
        *,
        narrow_range: bool = False,
    ) -> None:
        pytrees.filled(self, **_layout(dtype, axis, narrow_range))
        scales = _one_for_each_channel(scale, "scale", axis)
        zeros = convert.tensor(zero_point, "zero_point", dtypes.REAL).astype(np.float32)
        if zeros.size != 1 and zeros.shape != scales.shape:
            raise ValueError(f"scale has shape {scales.shape}, but zero_point {zeros.shape}")
        low, high = self.limits
        message = f"zero_point must be an integer from {low} to {high}, got {{}}"
        require(
            lambda zero: (zero == zero.round()) & (zero >= low) & (zero <= high), message, zeros
        )
        zeros = zeros.reshape(()) if zeros.size == 1 else zeros
        zeros = array_module(zeros).full(scales.shape, zeros)
        require(_is_usable, "the scale of the params must be positive and finite, got {}", scales)
        scales = _nan_unless_usable(scales) if is_traced(scales) else scales
        pytrees.filled(self, scale=scales, zero_point=zeros)

    @classmethod
    @op()
    def from_range(
        cls,
        low: TensorLike,
        high: TensorLike,
        symmetric: bool = False,
        *,
        dtype: DTypeLike = jnp.int8,
        axis: int | None = None,
    ) -> QuantizationParams:
        """Chooses the params that cover `[low, high]`, once that is widened to hold 0.

        A range that holds only 0 gets the scale 1. Gradients reach both ends through the scale.

        Args:
            low: The lowest real value. It is a scalar, or with `axis` a vector.
            high: The highest real value, in the shape of `low`.
            symmetric: Whether to use a narrow range, with the zero point in its middle.
            dtype: The type of the integers: `int4`, `int8`, `uint8`, `int16` or `int32`.
            axis: The axis of the tensor along which each place has a range of its own, if any.

        Returns:
            The `QuantizationParams`.

        >>> ops.lite.QuantizationParams.from_range(2.0, 5.1)
        QuantizationParams(scale=0.02, zero_point=-128, dtype=int8)
        """
        symmetric = static.flag(symmetric, "symmetric")
        params = pytrees.made(cls, **_layout(dtype, axis, symmetric))
        ends = _range_ends(low, high, axis)
        scale, zero = evaluated_if_concrete(
            _covering, *ends, limits=params.limits, symmetric=symmetric
        )
        return pytrees.filled(params, scale=scale, zero_point=zero)

    @classmethod
    @op()
    def from_tensorflow_range(
        cls,
        min: TensorLike,
        max: TensorLike,
        *,
        dtype: DTypeLike = jnp.int8,
        axis: int | None = None,
        narrow_range: bool = False,
    ) -> QuantizationParams:
        """Chooses the levels that TensorFlow's fake quantization gives `[min, max]`.

        It shifts a range until it holds 0, where `from_range` widens it. Gradients reach both ends
        through the scale.

        Args:
            min: The lower end. It is a scalar, or with `axis` a vector.
            max: The upper end, in the shape of `min`.
            dtype: The type of the integers: `int4`, `int8`, `uint8`, `int16` or `int32`.
            axis: The axis of the tensor along which each place has a range of its own, if any.
            narrow_range: Whether to leave out the lowest integer.

        Returns:
            The `QuantizationParams`.

        >>> ops.lite.QuantizationParams.from_tensorflow_range(10.0, 265.0)  # Covers [0, 255].
        QuantizationParams(scale=1, zero_point=-128, dtype=int8)
        """
        params = pytrees.made(cls, **_layout(dtype, axis, narrow_range))
        ends = _range_ends(min, max, axis)
        scale, zero = evaluated_if_concrete(_shifted, *ends, limits=params.limits)
        return pytrees.filled(params, scale=scale, zero_point=zero)

    @classmethod
    @op()
    def from_tensor_details(cls, details: Mapping[str, Any]) -> QuantizationParams:
        """Reads the params of a tensor from a LiteRT interpreter's description of it.

        It is an error if the tensor is not quantized. The description is data on the host, so there
        is no gradient.

        Args:
            details: One entry of the interpreter's `get_input_details()` or the like: a dict with
                `dtype` and `quantization_parameters`.

        Returns:
            The `QuantizationParams`, with an `axis` if there are several scales.

        >>> found = {"scales": [0.5], "zero_points": [128], "quantized_dimension": 0}
        >>> details = {"dtype": np.uint8, "quantization_parameters": found}
        >>> ops.lite.QuantizationParams.from_tensor_details(details)
        QuantizationParams(scale=0.5, zero_point=128, dtype=uint8)
        """
        if not isinstance(details, Mapping) or {"dtype", "quantization_parameters"} - set(details):
            raise TypeError("details must be one dict with dtype and quantization_parameters")
        found = details["quantization_parameters"]
        if not len(found["scales"]):
            raise ValueError(f"the tensor {details.get('name', '')!r} is not quantized")
        axis = found["quantized_dimension"] if len(found["scales"]) > 1 else None
        return cls(found["scales"], found["zero_points"], details["dtype"], axis)

    @op()
    def to_tensorflow_range(self) -> tuple[jax.Array, jax.Array]:
        """Gives the real values of the lowest and the highest integer.

        The gradients of both reach `scale`.

        Returns:
            `(min, max)`, as `float32` arrays with the shape of `scale`.

        >>> ops.lite.QuantizationParams(0.5).to_tensorflow_range()
        (Array(-64., dtype=float32), Array(63.5, dtype=float32))
        """
        scale, zero = grid(checked(self, "the params"))
        low, high = ((jnp.float32(limit) - zero) * scale for limit in self.limits)
        return low, high

    @op()
    def to_tensor_details(self) -> dict[str, Any]:
        """Describes the params as a LiteRT interpreter lists them.

        The params must be concrete, so there is no gradient.

        Returns:
            A dict with `dtype`, `quantization` and `quantization_parameters`. `quantization` is
            `(scale, zero_point)`, or `(0.0, 0)` if there are several scales.

        >>> ops.lite.QuantizationParams(0.5, 3).to_tensor_details()["quantization"]
        (0.5, 3)
        """
        static.require_concrete(self, "the params")
        scales = np.array(used_scale(checked(self, "the params")), ndmin=1)
        zeros = np.rint(np.ravel(self.zero_point)).astype(np.int64).clip(*self.limits)
        return {
            "dtype": self.dtype.type,
            "quantization": (scales.item(), zeros.item()) if scales.size == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zeros.astype(np.int32),
                "quantized_dimension": self.axis or 0,
            },
        }

    @property
    def dtype(self) -> np.dtype:
        """The type of the integers."""
        return jnp.dtype(self._dtype_name)

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest integer."""
        extremes = jnp.iinfo(self.dtype)
        return extremes.min + self.narrow_range, extremes.max

    @op()
    def quantize(self, x: TensorLike) -> jax.Array:
        """Rounds real values to the nearest integers that stand for them.

        Ties go away from zero, and values beyond the range get its ends. Integers have no gradient:
        for training, use `fake_quant`.

        Args:
            x: Floats, without NaN. With an `axis`, that axis must have a place for each scale.

        Returns:
            Integers of `dtype`, in the shape of `x`.

        >>> ops.lite.QuantizationParams(0.5).quantize([-0.25, 0.25, 0.75, 100.0])
        Array([ -1,   1,   2, 127], dtype=int8)
        """
        array = fitting(self, x, "x", dtypes.FLOAT)
        require(lambda array: array == array, "x holds {}, which no integer stands for", array)
        return _quantize(array, self)

    @op()
    def dequantize(self, q: TensorLike) -> jax.Array:
        """Gives the real values that integers stand for: `scale * (q - zero_point)`.

        The gradient reaches `scale`, and also `q` if that holds its integers as floats.

        Args:
            q: The integers. With an `axis`, that axis must have a place for each scale.

        Returns:
            A `float32` array in the shape of `q`.

        >>> ops.lite.QuantizationParams([0.5, 2.0], axis=1).dequantize(np.int8([[3, 3]]))
        Array([[1.5, 6. ]], dtype=float32)
        """
        return real_values(fitting(self, q, "q", LEVELS), self)

    @op()
    def fake_quant(self, x: TensorLike) -> jax.Array:
        """Rounds real values as `dequantize(quantize(x))` does, but lets gradients through.

        The gradient passes straight through to `x` where that is not clamped. It reaches `scale` as
        in learned step size quantization (Esser et al., 2020), without that paper's factor.

        Args:
            x: Floats. With an `axis`, that axis must have a place for each scale.

        Returns:
            The rounded values, with the shape and type of `x`.

        >>> rounded = jax.value_and_grad(ops.lite.QuantizationParams(0.5).fake_quant)
        >>> [x.tolist() for x in jax.jit(jax.vmap(rounded))(np.float32([0.8, 100.0]))]
        [[1.0, 63.5], [1.0, 0.0]]
        """
        return _fake_quant(fitting(self, x, "x", dtypes.FLOAT), self)

    def __repr__(self) -> str:
        def text(leaf: Any) -> str:
            if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
                return repr(leaf)
            if isinstance(leaf, jax.core.Tracer):
                return "traced"
            return np.array2string(
                np.asarray(leaf), formatter={"all": "{:.7g}".format}, threshold=6
            )

        fields = f"scale={text(self.scale)}, zero_point={text(self.zero_point)}, dtype={self.dtype}"
        fields += f", axis={self.axis}" * (self.axis is not None)
        return f"QuantizationParams({fields}{', narrow_range=True' * self.narrow_range})"

    def _repr_html_(self) -> str | None:
        """The range of real values and the size of a step, for each channel."""
        leaves = self.scale, self.zero_point
        if is_traced(*leaves) or not all(
            isinstance(x, np.ndarray | np.generic | jax.Array) for x in leaves
        ):
            return None
        scales, zeros = abs(np.ravel(self.scale)), np.ravel(self.zero_point).round()
        columns = scales, zeros, *(scales * (limit - zeros) for limit in self.limits)
        rows = [[f"{x:.6g}" for x in row] for row in np.stack(columns, 1)[:_SHOWN_CHANNELS]]
        axis = f", for each place on axis {self.axis}" * (self.axis is not None)
        heading = ["scale", "zero point", "lowest", "highest"]
        return html_table(
            f"QuantizationParams of {self.dtype}{axis}", [heading, *rows], count=len(scales)
        )


def checked(params: Any, name: str) -> QuantizationParams:
    """Each use checks the scale again, since an optimizer changes it without the constructor."""
    if not isinstance(params, QuantizationParams):
        raise TypeError(f"{name} must be QuantizationParams, got {type(params).__name__}")
    message = f"the scale of {name} must be finite, got {{}}"
    require(lambda scale: abs(scale) < np.inf, message, params.scale)
    return params


def used_scale(params: QuantizationParams) -> Any:
    """The positive scale that the leaf stands for, in NumPy unless it is traced."""
    scale = on_host(params.scale)
    if not is_traced(scale) and scale.min(initial=1) >= SMALLEST_SCALE:
        return scale
    xp = array_module(scale)
    magnitude = xp.where(scale < 0, -scale, scale).astype(np.float32)
    # A sum, so that the gradient can still lead away from 0.
    return magnitude + xp.where(magnitude < SMALLEST_SCALE, _SCALE_FOR_ZERO, np.float32(0))


def are_equal(a: QuantizationParams, b: QuantizationParams) -> bool:
    """Whether two params are known to give each integer the same meaning."""
    pairs = ((a.scale, b.scale, np.abs), (a.zero_point, b.zero_point, np.asarray))
    return a.dtype == b.dtype and all(
        p is q or (not is_traced(p, q) and np.array_equal(meant(p), meant(q)))
        for p, q, meant in pairs
    )


def with_full_range(params: QuantizationParams) -> QuantizationParams:
    return pytrees.made(QuantizationParams, **vars(params) | {"narrow_range": False})


def fitting(params: Any, value: Any, name: str, kind: dtypes.Kind) -> Tensor:
    """`value` as an array that has a place along `params.axis` for each scale."""
    checked(params, "the params")
    array = convert.tensor(value, name, kind, hint=np.float32)
    axis = ranges.optional_axis(params.axis, array)
    if axis is not None and (array.shape[axis],) != params.scale.shape:
        raise ValueError(
            f"axis {axis} has {params.scale.size} scales, but {name} has shape {array.shape}"
        )
    return array


def grid(params: QuantizationParams, rank: int | None = None) -> tuple[jax.Array, jax.Array]:
    """The scale, NaN if it is unusable, and the zero point, to broadcast against a `rank`."""
    scale = _nan_unless_usable(jnp.asarray(used_scale(params), jnp.float32))
    zero = jnp.rint(lax.stop_gradient(jnp.asarray(params.zero_point, jnp.float32)))
    zero = jnp.clip(zero, *map(float, params.limits))
    if rank is None or params.axis is None:
        return scale, zero
    axis = params.axis % rank
    return ranges.along(scale, axis, rank), ranges.along(zero, axis, rank)


def nearest_levels(real: jax.Array, params: QuantizationParams) -> jax.Array:
    """The integers for `real`, as floats."""
    scale, zero = lax.stop_gradient(grid(params, real.ndim))
    steps = ieee.round_half_away(ieee.divide(lax.stop_gradient(real), scale))
    return jnp.clip(steps + zero, *map(float, params.limits))


def with_gradient(levels: jax.Array, real: jax.Array, params: QuantizationParams) -> jax.Array:
    """`levels` as floats, with the derivatives of `real / scale` wherever that is not clamped."""
    scale, zero = grid(params, real.ndim)
    low, high = params.limits
    is_clamped = (real < (low - 0.5 - zero) * scale) | (real > (high + 0.5 - zero) * scale)
    # The exponential is 1. The derivative of `1 / scale` would overflow for a tiny scale.
    fixed, logarithm = lax.stop_gradient(scale), jnp.log(scale)
    steps = jnp.where(is_clamped, 0, real) * (1 / fixed)
    smooth = steps * jnp.exp(lax.stop_gradient(logarithm) - logarithm)
    return ieee.with_gradient_of(smooth, levels.astype(jnp.float32))


def rounded_levels(real: jax.Array, params: QuantizationParams) -> jax.Array:
    return with_gradient(nearest_levels(real, params), real, params)


@kernel
def real_values(levels: jax.Array, params: QuantizationParams) -> jax.Array:
    scale, zero = grid(params, levels.ndim)
    return (levels.astype(jnp.float32) - zero) * scale


@kernel
def _quantize(x: jax.Array, params: QuantizationParams) -> jax.Array:
    return nearest_levels(x.astype(jnp.float32), params).astype(params.dtype)


@kernel
def _fake_quant(x: jax.Array, params: QuantizationParams) -> jax.Array:
    return real_values(rounded_levels(x.astype(jnp.float32), params), params).astype(x.dtype)


def _is_usable(scale: Any) -> Any:
    return (scale >= SMALLEST_SCALE) & (scale < np.inf)


def _nan_unless_usable(scale: Any) -> jax.Array:
    return scale * jnp.where(_is_usable(scale), 1, jnp.nan).astype(jnp.float32)


def _layout(dtype: Any, axis: Any, narrow_range: Any) -> dict[str, Any]:
    return {
        "axis": None if axis is None else static.integer(axis, "axis"),
        "narrow_range": static.flag(narrow_range, "narrow_range"),
        "_dtype_name": static.dtype(dtype, "dtype", STORED).name,
    }


def _one_for_each_channel(value: Any, name: str, axis: int | None) -> Tensor:
    array = convert.tensor(value, name, dtypes.FLOAT, hint=np.float32).astype(np.float32)
    if axis is None and array.size != 1:
        raise ValueError(f"{name} must be a scalar unless axis is given, got shape {array.shape}")
    if axis is not None and array.ndim != 1:
        raise ValueError(f"{name} must be a vector when axis is given, got shape {array.shape}")
    return array.reshape(()) if axis is None else array


def _range_ends(low: Any, high: Any, axis: int | None) -> tuple[Tensor, Tensor]:
    low = _one_for_each_channel(low, "the lower end", axis)
    high = _one_for_each_channel(high, "the upper end", axis)
    convert.require_same_shape(low=low, high=high)
    message = "a range must be finite and in order, got {} and {}"
    require(lambda low, high: (low <= high) & (abs(low) + abs(high) < np.inf), message, low, high)
    return low, high


@kernel
def _covering(
    low: jax.Array, high: jax.Array, *, limits: tuple[int, int], symmetric: bool
) -> tuple[jax.Array, jax.Array]:
    low, high = ranges.prepared(low, high)
    low, high = jnp.where(low > 0, 0, low), jnp.where(high < 0, 0, high)
    if not symmetric:
        return _shifted(low, high, limits=limits)
    middle = sum(limits) // 2
    return _step(jnp.maximum(-low, high), limits[1] - middle), jnp.full_like(low, middle)


@kernel
def _shifted(
    low: jax.Array, high: jax.Array, *, limits: tuple[int, int]
) -> tuple[jax.Array, jax.Array]:
    low, high = ranges.prepared(low, high)
    first, last = limits
    scale = _step(high - low, last - first)
    # TensorFlow rounds the zero point among levels that count from 0, or from 1 if narrow.
    start = first % 2
    zero = ieee.round_half_away(start - ieee.divide(low, scale)) + float(first - start)
    return scale, lax.stop_gradient(jnp.clip(zero, float(first), float(last)))


def _step(width: jax.Array, steps: int) -> jax.Array:
    step = ieee.divide(width, float(steps))
    return jnp.where(step < SMALLEST_SCALE, 1, step)
