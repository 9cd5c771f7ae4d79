"""The rules for matrix products and convolutions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from jaxops._src.lite.conversion import resizes, terms
from jaxops._src.lite.conversion.movement import Widths, padded
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Term, Unsupported
from jaxops._src.lite.conversion.views import View, seen_as, sizes


class _Factor:
    """One side of a `dot_general`. `places` has the result's axis for each batch or free axis."""

    def __init__(self, view: View, summed: Sequence[int], batch: Sequence[int], first: int) -> None:
        self.view, self.summed, self.batch = view, list(summed), list(batch)
        free = [axis for axis in range(len(view.shape)) if axis not in (*summed, *batch)]
        self.places = {axis: place for place, axis in enumerate(batch)}
        self.places |= {axis: place for place, axis in enumerate(free, first)}
        self.free = view.sorted(free)

    def matrices(self) -> tuple[Term, bool]:
        """Its free axes and its summed ones as matrices, and whether the summed ones come last."""
        lying = [axis for axis in self.view.axes if axis not in self.batch]
        is_last = not lying or lying[-1] in self.summed
        pair = (self.free, self.summed) if is_last else (self.summed, self.free)
        batch = [[axis] for axis in self.batch] if len(self.batch) <= 3 else [self.batch]
        return self.view.merged(*batch, *pair), is_last


def _dot_general(step: Step, a: View, b: View) -> View:
    if step.kind != "float32" or {a.term.info.type, b.term.info.type} != {"float32"}:
        raise Unsupported("of other types than floats")
    summed, batch = step.params["dimension_numbers"]
    left = _Factor(a, summed[0], batch[0], len(batch[0]))
    right = _Factor(b, summed[1], batch[1], len(a.shape) - len(summed[0]))
    x, other = (right, left) if a.is_constant else (left, right)
    for role in ("summed", "batch"):  # Both take the order in which those of `x` lie.
        order = [getattr(x, role).index(axis) for axis in x.view.sorted(getattr(x, role))]
        for factor in (x, other):
            setattr(factor, role, [getattr(factor, role)[place] for place in order])
    layout = [x.places[axis] for axis in x.batch + x.free] + [
        other.places[axis] for axis in other.free
    ]
    if other.view.is_constant and not x.batch:
        weights = other.view.merged(other.free, other.summed)
        if len(x.summed) == len(other.free) == 1 and (
            resized := resizes.by_matrix(x.view, x.summed[0], weights.value.T)
        ):
            return resized.renamed(x.places | {x.summed[0]: layout[-1]}, step.shape)
        return seen_as(_dense(x, weights), layout, step.shape)
    (first, is_plain), (second, is_flipped) = x.matrices(), other.matrices()
    shape = (
        *first.shape[:-2],
        first.shape[-2 if is_plain else -1],
        second.shape[-2 if is_flipped else -1],
    )
    product = terms.node(
        "batch_matmul", [first, second], shape, adj_x=not is_plain, adj_y=is_flipped
    )
    return seen_as(product, layout, step.shape)


def _dense(x: _Factor, weights: Term) -> Term:
    (outputs, inputs), order = weights.shape, x.free + x.summed
    lies_so = x.view.axes == [axis for axis in order if x.view.shape[axis] != 1]
    rows = x.view.term if lies_so and x.view.term.shape else x.view.filled(order or [None])
    # The kernel reads any shape as rows.
    rows = (
        rows.args[0] if rows.op == "reshape" and len(x.free) <= 1 and rows.args[0].shape else rows
    )
    keeps_axes = rows.shape[-1] == inputs and sum(n != 1 for n in rows.shape[:-1]) > 1
    shape = (
        (*rows.shape[:-1], outputs) if keeps_axes else (math.prod(rows.shape) // inputs, outputs)
    )
    return terms.node("fully_connected", [rows, weights, None], shape, keep_num_dims=keeps_axes)


def padding_for(
    x: Term, spans: Sequence[int], strides: Sequence[int], pads: Widths, fill: Term | None = None
) -> tuple[Term, str]:
    """`x` and one of LiteRT's two paddings, which together give `pads` around the inner axes."""
    if np.any(pads) and np.array_equal(
        pads, lax.padtype_to_pads(x.shape[1:-1], spans, strides, "SAME")
    ):
        return x, "SAME"
    return padded(x, [(0, 0), *pads, (0, 0)], fill), "VALID"


def _convolution(step: Step, x: View, weights: View) -> View:
    params = step.params
    (batch, channels, *axes), (outputs, inputs, *taps), (out_batch, out_channels, *out_axes) = (
        params["dimension_numbers"]
    )
    groups = params["feature_group_count"]
    if (
        params["batch_group_count"] != 1
        or len(axes) > (3 if groups == 1 else 2)
        or step.kind != "float32"
    ):
        raise Unsupported("with groups of examples, with that many axes, or of integers")
    spare: list[Any] = [None] * (2 - len(axes))
    strides, dilations, gaps = (
        (1,) * len(spare) + tuple(params[key])
        for key in ("window_strides", "rhs_dilation", "lhs_dilation")
    )
    pads = [(0, 0)] * len(spare) + list(params["padding"])
    layout = [out_batch, *spare, *out_axes, out_channels]
    images, shape = x.filled([batch, *spare, *axes, channels]), sizes(step.shape, layout)
    size, bias = sizes(weights.shape, [*spare, *taps]), terms.constant(np.zeros(shape[-1]))

    if (
        max(gaps) > 1
        and max(*strides, *dilations, groups) == 1
        and len(size) == 2
        and weights.is_constant
    ):
        flipped = terms.constant(
            weights.filled([outputs, *spare, *taps, inputs]).value[:, ::-1, ::-1]
        )
        return seen_as(_transposed(images, flipped, bias, gaps, pads, shape), layout, step.shape)
    images = padded(images, [(0, 0), *((0, 0, gap - 1) for gap in gaps), (0, 0)])
    spans = [(n - 1) * dilation + 1 for n, dilation in zip(size, dilations, strict=True)]
    images, padding = padding_for(images, spans, strides, pads)
    options: dict[str, Any] = dict(strides=strides, dilations=dilations, padding=padding)
    if len(size) == 3:
        op, filters = "conv_3d", weights.filled([*taps, inputs, outputs])
    elif groups > 1 and weights.shape[inputs] == 1:
        op, filters = "depthwise_conv_2d", weights.filled([inputs, *spare, *taps, outputs])
        options["depth_multiplier"] = shape[-1] // groups
    else:
        op, filters = "conv_2d", weights.filled([outputs, *spare, *taps, inputs])
    return seen_as(terms.node(op, [images, filters, bias], shape, **options), layout, step.shape)


def _transposed(
    x: Term, weights: Term, bias: Term, strides: Sequence[int], pads: Widths, shape: Sequence[int]
) -> Term:
    size = weights.shape[1:3]
    skipped = [n - 1 - before for n, (before, _) in zip(size, pads, strict=True)]
    same = lax.padtype_to_pads(shape[1:3], size, strides, "SAME")
    sources = tuple(-(-n // stride) for n, stride in zip(shape[1:3], strides, strict=True))
    if skipped == [before for before, _ in same] and sources == x.shape[1:3]:
        return terms.node(
            "transpose_conv", [shape, weights, x, bias], shape, strides=strides, padding="SAME"
        )
    full = [
        (n - 1) * stride + taps for n, stride, taps in zip(x.shape[1:3], strides, size, strict=True)
    ]
    whole = [shape[0], *full, shape[3]]
    result = terms.node(
        "transpose_conv", [whole, weights, x, bias], whole, strides=strides, padding="VALID"
    )
    ends = [
        (-start, start + n - all_) for start, n, all_ in zip(skipped, shape[1:3], full, strict=True)
    ]
    return padded(result, [(0, 0), *ends, (0, 0)])


def _fourier(step: Step, x: View) -> Term:
    lengths = step.params["fft_lengths"]
    if (
        step.params["fft_type"] != lax.FftType.RFFT
        or len(lengths) > 2
        or any(n & (n - 1) for n in lengths)
    ):
        raise Unsupported(
            "other than a real one over one or two axes whose lengths are powers of 2"
        )
    plane = (1, *lengths)[-2:]
    planes = terms.reshaped(x.filled(), (math.prod(x.shape) // math.prod(plane), *plane))
    spectra = terms.node(
        "rfft2d", [planes, plane], (*planes.shape[:2], step.shape[-1]), "complex64"
    )
    return terms.reshaped(spectra, step.shape)


RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "conv_general_dilated": _convolution,
    "fft": _fourier,
}
