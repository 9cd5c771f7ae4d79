"""Products, transposes and diagonals."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal


def normal(dtype=np.float32, *, options=None, **shapes):
    """Changes that draw an array for each of `shapes`."""
    return lambda d: {n: d.normal(*s, dtype=dtype) for n, s in shapes.items()} | (options or {})


def with_batch_twin(entry):
    """An entry, and that of the op's deprecated twin, which TensorFlow no longer runs."""
    twin = entry.of_version(
        f"Batch{entry.op}", variants=(), reference=lambda tf, **a: entry.call_tensorflow(tf, a)
    )
    return [entry, twin]


BATCH_MATMUL = Entry(
    "BatchMatMulV2",
    normal(x=(2, 1, 2, 3), y=(2, 3, 4)),
    empty=normal(x=(2, 0), y=(2, 0, 4)),
    variants=[
        normal(np.complex64, x=(3, 2), y=(2, 4, 3), options=dict(adj_x=True, adj_y=True)),
        normal(np.int16, x=(2, 2, 3), y=(3, 1)),
    ],
    refused=[
        Refusal(normal(y=(3,)), "y must have rank 2 or more"),
        Refusal(normal(x=(3, 2, 3)), "shapes that broadcast"),
    ],
)


def einsum_of(equation, *shapes, dtype=np.float32):
    return lambda d: dict(equation=equation, inputs=[d.normal(*s, dtype=dtype) for s in shapes])


# The generic tests pass every argument by keyword, which `*inputs` cannot take, so
# `tests/linalg/test_products.py` takes this entry through the transformations.
EINSUM = Entry(
    "Einsum",
    einsum_of("...ij,...jk->...iki", (2, 1, 2, 3), (2, 3, 4)),
    empty=einsum_of("...ij,...jk->...ik", (1, 2, 0), (0, 0, 3)),
    variants=[
        einsum_of("iij->jj", (2, 2, 3), dtype=np.int32),
        einsum_of("a...a,...b->b...", (2, 3, 2), (2, 1, 4), dtype=np.complex64),
        einsum_of(",12->...2", (), (2, 3), dtype=np.float64),
    ],
    refused=[
        Refusal(einsum_of("i,i->i", (2,), (1,)), "label 'i' has both size 2 and size 1"),
        Refusal(einsum_of("...,...->...", (2,), (3,)), "ellipsis must broadcast"),
        Refusal(einsum_of("...i->i", (2, 2)), "needs an ellipsis"),
        Refusal(einsum_of("i->j", (2,)), r"labels \['j'\] of no input"),
        Refusal(einsum_of("i->i", (2, 2)), "does not fit rank 2"),
        Refusal(einsum_of("i,j->", (2,)), "has 2 inputs, got 1"),
        Refusal(einsum_of("..i->i", (2,)), "is not labels with one ellipsis"),
        Refusal(einsum_of("->"), "at least one input"),
        Refusal(dict(equation=3), "equation must be a string"),
    ],
    exempt={"transformed": "it takes operands by position; tests/linalg transforms a wrapper"},
)


def transposition(name, dtype):
    return Entry(
        name,
        normal(dtype, x=(2, 3, 4), options=dict(perm=(1, 2, 0))),
        empty=normal(dtype, x=(2, 0, 4)),
        variants=[lambda d: dict(x=d.normal(2, 3, 1) > 0, perm=(1, -1, 0))],
        on_host=[lambda d: dict(x=d.values(6, object).reshape(1, 2, 3))],
        refused=[
            Refusal(dict(perm=perm), "perm must name each of the 3 axes once")
            for perm in [(0, 1), (0, 1, 1), (0, 1, 3), (0, 1, -4)]
        ],
        exact=True,
    )


PADDING = np.float32(9)
BAD_K = [Refusal(dict(k=k), "k must be one diagonal or an ascending") for k in [(1, 0), (0, 1, 2)]]
DIAG = Entry(
    "MatrixDiagV2",
    lambda d: dict(
        diagonal=d.normal(2, 4, 3), k=(-1, 2), num_rows=3, num_cols=4, padding_value=PADDING
    ),
    empty=normal(diagonal=(0,), options=dict(k=1, num_rows=-1, num_cols=-1)),
    variants=[
        dict(k=-1, num_rows=-1, num_cols=5),
        dict(k=(2, 2), num_rows=4, num_cols=-1),
        dict(k=(1, 4), num_rows=-1, num_cols=-1),
    ],
    refused=[
        *BAD_K,
        Refusal(dict(k=(0, 1)), r"diagonal must have shape \(2, 2, 3\)"),
        Refusal(dict(num_rows=2), "need a shape of at least"),
        Refusal(dict(num_rows=4), "must reach the last row or column"),
        Refusal(dict(padding_value=np.float32([1])), "padding_value must be a scalar"),
    ],
    exact=True,
)
DIAG_PART = Entry(
    "MatrixDiagPartV2",
    normal(input=(2, 3, 4), options=dict(k=(-2, 3), padding_value=PADDING)),
    empty=normal(input=(0, 3), options=dict(k=(0, 1))),
    variants=[dict(k=-1), dict(k=(2, 3))],
    refused=[*BAD_K, Refusal(dict(k=4), r"shape \(3, 4\) has no diagonal 4")],
    exact=True,
)
SET_DIAG = Entry(
    "MatrixSetDiagV2",
    normal(input=(2, 4, 3), diagonal=(2, 5, 3), options=dict(k=(-3, 1))),
    empty=normal(input=(0, 4, 3), diagonal=(0, 5, 3)),
    variants=[normal(diagonal=(2, 2), options=dict(k=-2))],
    refused=[*BAD_K, Refusal(normal(diagonal=(5, 3)), r"must have shape \(2, 5, 3\)")],
    exact=True,
)


def with_aligned_twin(entry):
    """TensorFlow's gradient for `V2` aligns a band wrongly, so the op is held to `V3`."""
    newer = entry.op.replace("V2", "V3")

    def aligned_left(tf, **arguments):
        return getattr(tf.raw_ops, newer)(**arguments, align="LEFT_LEFT")

    twin = entry.of_version(
        newer,
        variants=[dict(align=align) for align in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_RIGHT")],
        refused=[Refusal(dict(align="LEFT"), "align must be one of")],
    )
    return [dataclasses.replace(entry, reference=aligned_left), twin]


ENTRIES = [
    Entry(
        "MatMul",
        normal(a=(2, 3), b=(4, 3), options=dict(transpose_b=True)),
        empty=normal(a=(2, 0), b=(4, 0)),
        variants=[
            normal(dtype, a=(3, 2), b=(4, 3), options=dict(transpose_a=True))
            for dtype in (np.complex64, np.int32, jnp.bfloat16)
        ],
        refused=[
            Refusal(dict(transpose_b=False), r"cannot multiply .* \(2, 3\) and \(4, 3\)"),
            Refusal(normal(a=(1, 2, 3)), "a must have rank 2"),
            Refusal(normal(np.int32, a=(2, 3)), "one dtype"),
        ],
    ),
    Entry(
        "BatchMatMul",
        normal(x=(2, 2, 3), y=(2, 4, 3), options=dict(adj_y=True)),
        empty=normal(x=(0, 2, 3), y=(0, 4, 3)),
        refused=[Refusal(normal(x=(1, 2, 3)), "equal batch shapes")],
    ),
    BATCH_MATMUL,
    BATCH_MATMUL.of_version(
        "BatchMatMulV3",
        sample=normal(np.int8, x=(2, 2, 30), y=(30, 4), options=dict(Tout=np.dtype(np.int32))),
        empty=normal(np.int8, x=(0, 30)),
        variants=[lambda d: dict(x=d.integers(0, 256, 2, 30, dtype=np.uint8))],
        refused=[Refusal(normal(x=(2, 30)), "dtype must be a floating-point or complex type")],
    ),
    EINSUM,
    Entry(
        "Cross",
        normal(a=(2, 3), b=(2, 3)),
        empty=normal(a=(0, 3), b=(0, 3)),
        variants=[normal(np.int8, a=(3,), b=(3,))],
        refused=[
            Refusal(normal(a=(3,)), "equal shapes"),
            Refusal(normal(a=(2,), b=(2,)), "last axis must have size 3"),
        ],
    ),
    transposition("Transpose", np.float32),
    transposition("ConjugateTranspose", np.complex64),
    *with_aligned_twin(DIAG),
    *with_aligned_twin(DIAG_PART),
    *with_aligned_twin(SET_DIAG),
    *with_batch_twin(
        Entry(
            "MatrixDiag",
            normal(diagonal=(2, 3)),
            empty=normal(diagonal=(2, 0)),
            variants=[
                dict(diagonal=np.array([True, False])),
                dict(diagonal=np.float32([np.inf, 1])),
            ],
            refused=[Refusal(normal(diagonal=()), "rank 1 or more")],
            exact=True,
        )
    ),
    *with_batch_twin(
        Entry(
            "MatrixDiagPart",
            normal(input=(2, 3, 4)),
            empty=normal(input=(2, 0)),
            variants=[dict(input=np.tri(2, dtype=bool)), dict(input=np.float32([[1, np.nan]] * 2))],
            refused=[Refusal(normal(input=(3,)), "rank 2 or more")],
            exact=True,
        )
    ),
    *with_batch_twin(
        Entry(
            "MatrixSetDiag",
            normal(input=(2, 3, 2), diagonal=(2, 2)),
            empty=normal(input=(2, 0), diagonal=(0,)),
            variants=[normal(np.complex64, input=(2, 3), diagonal=(2,))],
            refused=[Refusal(normal(diagonal=(2, 3)), r"diagonal must have shape \(2, 2\)")],
            exact=True,
        )
    ),
    *with_batch_twin(
        Entry(
            "MatrixBandPart",
            normal(input=(2, 3, 4), options=dict(num_lower=np.int32(1), num_upper=np.int32(0))),
            empty=normal(input=(0, 3, 4)),
            variants=[
                dict(num_lower=np.int32(-2), num_upper=np.int32(1)),
                dict(input=np.ones((3, 3), bool), num_upper=np.int32(-1)),
            ],
            refused=[
                Refusal(dict(num_lower=np.int32(4)), "num_lower must be at most 3", by_value=True),
                Refusal(dict(num_upper=np.int32([0])), "num_upper must be a scalar"),
            ],
            exact=True,
        )
    ),
    Entry(
        "Diag",
        normal(diagonal=(2, 3)),
        empty=normal(diagonal=(0,)),
        refused=[Refusal(normal(diagonal=()), "rank 1 or more")],
        exact=True,
    ),
    Entry(
        "DiagPart",
        normal(input=(2, 3, 2, 3)),
        empty=normal(input=(0, 0)),
        variants=[normal(input=())],
        refused=[Refusal(normal(input=s), "two equal halves") for s in [(2,), (2, 3, 3, 2)]],
        exact=True,
    ),
]
