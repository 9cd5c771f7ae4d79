"""Calls of the ops on dense arrays."""

import numpy as np

from tests.same_name.call import (
    DIVISORS,
    F32,
    I32,
    I64,
    IMAGE,
    INTS,
    MASK,
    SIGNED,
    SPARSE,
    SQUARE,
    Call,
    X,
    each,
)

COMPLEX = X + 1j * SIGNED
POSITIVE_DEFINITE = SQUARE @ SQUARE.T + np.eye(3, dtype=F32)
CUBE = IMAGE[0, :2, :2]
WIDTHS, ROWS = [[1, 0], [1, 2]], [[1], [0]]


def magnitudes(parts):
    """A vector of a factorization has an arbitrary sign or phase."""
    return [abs(np.asarray(part)) for part in parts]


ELEMENTWISE = {
    **each(
        "acos asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e cos cosh digamma erf "
        "erfc erfinv exp expm1 lgamma log log1p ndtri reciprocal rsqrt sigmoid sin sinh softplus "
        "sqrt tan tanh",
        Call(X),
    ),
    **each("ceil floor rint round is_finite is_inf is_nan", Call(SIGNED)),
    **each("abs negative sign square", Call(INTS), Call(COMPLEX)),
    **each("angle conj imag real", Call(SIGNED), Call(COMPLEX)),
    **each("atan2 divide_no_nan multiply_no_nan nextafter realdiv xdivy complex", Call(X, SIGNED)),
    **each("igamma igammac pow xlog1py xlogy", Call(X, X[0])),
    **each(
        "add subtract multiply squared_difference maximum minimum divide truediv truncatediv "
        "equal not_equal greater greater_equal less less_equal bitwise_and bitwise_or bitwise_xor",
        Call(INTS, DIVISORS),
    ),
    **each("floordiv floormod mod truncatemod", Call(INTS, DIVISORS), Call(SIGNED, X), Call(-1, 3)),
    **each("left_shift right_shift", Call(INTS, 2)),
    **each("logical_and logical_or", Call(MASK, MASK[0])),
    **each("add_n", Call([X, SIGNED])),
    "accumulate_n": [Call([X, SIGNED]), Call([X, SIGNED], [2, 3])],
    "acosh": [Call(X + 1)],
    "betainc": [Call(X, X + 1, X)],
    "bitcast": [Call(X, I32)],
    "cast": [Call(SIGNED, I32), Call(INTS, np.dtype(bool))],
    "check_numerics": [Call(X, "x")],
    "clip_by_value": [Call(SIGNED, -1, 1)],
    "invert": [Call(INTS)],
    "logical_not": [Call(MASK)],
    "polygamma": [Call(1.0, X)],
    "zeta": [Call(2.0, X)],
}

REDUCTIONS = {
    **each(
        "reduce_sum reduce_prod reduce_max reduce_min reduce_mean reduce_euclidean_norm",
        Call(INTS),
        Call(X, 1),
        Call(input_tensor=X, axis=1, keepdims=True),
    ),
    **each("reduce_all reduce_any", Call(MASK), Call(MASK, 0)),
    **each("argmax argmin", Call(SIGNED), Call(SIGNED, 1), Call(SIGNED, axis=None)),
    **each("cumsum cumprod cumulative_logsumexp", Call(X), Call(X, 1)),
    **each("segment_max segment_mean segment_min segment_prod segment_sum", Call(X, [0, 2])),
    **each(
        "unsorted_segment_max unsorted_segment_mean unsorted_segment_min "
        "unsorted_segment_prod unsorted_segment_sum",
        Call(X, [2, -1], 3),
    ),
    "approx_top_k": [Call(X, 2), Call(X, 2, -1)],
    "bincount": [
        Call([1, 1, 3]),
        Call([1, 1, 3], weights=X[0]),
        Call([1, 1, 3], X[0]).refused("weights="),
        Call([1, 1, 3], None, 6).refused("size= in place of minlength"),
        Call([[1, 1], [0, 2]]),
    ],
    "edit_distance": [Call(SPARSE, SPARSE.with_values(DIVISORS))],
    "histogram_fixed_width": [Call(X, [0.0, 1.0]), Call(X, [0.0, 1.0], 3)],
}

SHAPING = {
    **each("identity guarantee_const stop_gradient rank size shape ones_like zeros_like", Call(X)),
    **each("identity_n shape_n", Call([X, SQUARE])),
    **each("ones zeros", Call([2]), Call([2], I32), Call(2)),
    **each("unique unique_with_counts", Call([3, 1, 3]), Call([3, 1, 3], I64).refused("dtype=")),
    **each(
        "tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min tensor_scatter_nd_sub "
        "tensor_scatter_nd_update",
        Call(X, ROWS, SIGNED),
    ),
    "batch_to_space": [Call(X[..., None], [2], [[0, 0]]).refused("batch_to_space_nd")],
    "space_to_batch": [Call(IMAGE, [2, 2], [[0, 0], [0, 0]]).refused("space_to_batch_nd")],
    "space_to_batch_nd": [Call(IMAGE, [2, 2], [[0, 0], [1, 1]])],
    "broadcast_dynamic_shape": [Call([2, 1], [3])],
    "broadcast_to": [Call(X[0], [2, 3])],
    "concat": [Call([X, SIGNED], 1), Call(X, 0).refused(r"list\(values\)")],
    "constant": [Call([1, 2.5]), Call(1, F32, [2]), Call([1, 2, 3, 4], None, [2, 2]), Call("a")],
    "dynamic_partition": [Call(X, [1, 0], 2)],
    "dynamic_stitch": [Call([np.int32([1, 0]), np.int32([2, 1])], [X, SIGNED])],
    "ensure_shape": [Call(X, [None, 3])],
    "expand_dims": [Call(X, -1)],
    "fill": [Call([2], 7)],
    "gather": [
        Call(X, [1, 0]),
        Call(X, [2, 0], axis=1),
        Call(X, [[2], [0]], batch_dims=1),
        Call(X, [[2], [0]], batch_dims=-1),
        Call(X, [1, 0], None),
        Call(X, [1, 0], True).refused("axis must be an integer"),
        Call(CUBE, ROWS, batch_dims=-1).refused("needs axis="),
    ],
    "gather_nd": [Call(X, ROWS), Call(X, ROWS, batch_dims=1)],
    "invert_permutation": [Call([2, 0, 1])],
    "linspace": [Call(0.0, 1.0, 3), Call(0, 1, 3), Call(X[0], X[1], 3)],
    "one_hot": [Call([1, -1], 3), Call([1, -1], 3, 5, 2, 0), Call([1], 3, None, None, None)],
    "pad": [
        Call(X, WIDTHS),
        Call(X, WIDTHS, mode="reflect"),
        Call(X, WIDTHS, constant_values=2),
        Call(X, WIDTHS, "REFLECT").refused("mode='REFLECT'"),
        Call(np.array([b"a"], object), [[1, 1]], "SYMMETRIC").refused("mode='SYMMETRIC'"),
    ],
    "range": [Call(3), Call(5, 0, -2), Call(1, 2, 0.25), Call(3, dtype=F32)],
    "reshape": [Call(X, [-1])],
    "reverse": [Call(X, [1])],
    "reverse_sequence": [Call(X, [2, 3], 1), Call(X, [2, 1, 2], 0, 1)],
    "roll": [Call(X, 1, 1)],
    "scatter_nd": [Call(ROWS, X, [3, 3])],
    "searchsorted": [Call([1, 3, 3], [3, 0]), Call(np.sort(CUBE), CUBE, side="right")],
    "slice": [Call(X, [0, 1], [1, -1])],
    "split": [Call(X, 2), Call(X, [1, -1], 1)],
    "squeeze": [Call(IMAGE), Call(IMAGE, 0), Call(IMAGE, [])],
    "stack": [Call([X, SIGNED]), Call([X, SIGNED], -1)],
    "strided_slice": [Call(X, [0, 1], [1, 3]), Call(X, [1, 2], [0, 0], [-1, -1])],
    "tile": [Call(X, [2, 1])],
    "transpose": [Call(CUBE), Call(CUBE, [1, 0, 2])],
    "unravel_index": [Call([1, 5], [2, 3]), Call(5, [2, 3])],
    "unstack": [Call(X), Call(X, 3, 1)],
    "where": [Call(MASK), Call(MASK, X, SIGNED), Call(MASK[0], X, 0), Call(MASK[0], "a", "b")],
}

ALGEBRA = {
    **each("cholesky det eigvalsh inv lu slogdet sqrtm", Call(POSITIVE_DEFINITE)),
    **each("diag diag_part", Call(X), Call(X, k=1), Call(X, k=(-1, 0))),
    **each("solve triangular_solve", Call(POSITIVE_DEFINITE, SQUARE)),
    **each("fft fft2d fft3d ifft ifft2d ifft3d", Call(CUBE + 1j)),
    "rfft": [Call(CUBE), Call(CUBE, [4])],
    "rfft2d": [Call(CUBE), Call(CUBE, [1, 4])],
    "rfft3d": [Call(CUBE), Call(CUBE, [3, 1, 4])],
    "irfft": [Call(CUBE + 1j), Call(CUBE + 1j, [7])],
    "irfft2d": [Call(CUBE + 1j), Call(CUBE + 1j, [3, 7])],
    "irfft3d": [Call(CUBE + 1j), Call(CUBE + 1j, [3, 1, 7])],
    **each("tridiagonal_matmul tridiagonal_solve", Call(SQUARE + np.float32([[0], [2], [0]]), X.T)),
    "banded_triangular_solve": [Call(X, X.T), Call(X, X.T, lower=False)],
    "band_part": [Call(SQUARE, 0, 1)],
    "cross": [Call(X, SIGNED)],
    "eigh": [Call(POSITIVE_DEFINITE).seen_as(magnitudes)],
    "einsum": [Call("ij,kj", X, SQUARE)],
    "lstsq": [Call(POSITIVE_DEFINITE, SQUARE), Call(POSITIVE_DEFINITE, SQUARE, 0.5)],
    "matmul": [Call(X, SQUARE), Call(X, X, transpose_b=True)],
    "qr": [Call(X.T)],
    "set_diag": [Call(X, X[0, :2])],
    "svd": [
        Call(X).seen_as(magnitudes),
        Call(COMPLEX).seen_as(lambda parts: parts[0]),
        Call(X, compute_uv=False).answered_in("s"),
    ],
    "tensor_diag": [Call(X)],
    "tensor_diag_part": [Call(SQUARE)],
}

CALLS = ELEMENTWISE | REDUCTIONS | SHAPING | ALGEBRA
