"""Factorizations, and what is computed from them."""

import jax.numpy as jnp
import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal, without_tensorflow_gradient
from tests.table.linalg_layout import normal, with_batch_twin

GROWTH = 10
SINGULAR = np.ones((2, 3, 3), np.float32)


def regular(d, dtype=np.float32):
    """Two well-conditioned matrices whose eigenvalues, and lower triangles', are near 3."""
    return (d.normal(2, 3, 3, dtype=dtype) / 2 + 3 * np.eye(3)).astype(dtype)


def shuffled(d, dtype=np.float32):
    """Well-conditioned matrices that need pivoting."""
    return regular(d, dtype)[:, [1, 2, 0]]


def of_one_matrix(op, draw=shuffled, *, name="input", variants=(), refused=(), **fields):
    return Entry(
        op,
        lambda d: {name: draw(d)},
        empty=normal(**{name: (2, 0, 0)}),
        variants=[lambda d: {name: draw(d, np.complex128)[0]}, *variants],
        beyond=[lambda d: {name: draw(d, jnp.bfloat16)}],
        refused=[
            Refusal(normal(**{name: (2, 3)}), f"{name} must hold square matrices"),
            Refusal(normal(np.int32, **{name: (2, 2)}), "floating-point or complex type"),
            *refused,
        ],
        error_growth=GROWTH,
        **fields,
    )


def of_a_system(op, draw, *, options=None, variants=(), refused=(), **fields):
    return Entry(
        op,
        lambda d: dict(matrix=draw(d), rhs=d.normal(2, 3, 2)) | (options or {}),
        empty=normal(rhs=(2, 3, 0)),
        variants=variants,
        refused=[
            Refusal(normal(rhs=(2, 2, 2)), "equally many rows"),
            Refusal(normal(rhs=(3, 3, 2)), "shapes that broadcast"),
            Refusal(normal(rhs=(3,)), "rhs must have rank 2 or more"),
            *refused,
        ],
        error_growth=GROWTH,
        **fields,
    )


def complex_system(draw, **options):
    dtype = np.complex64
    return lambda d: dict(matrix=draw(d, dtype), rhs=d.normal(2, 3, 1, dtype=dtype), **options)


def in_our_phases(tf_op):
    """TensorFlow's op, with each vector's arbitrary phase, and unset outputs, made like ours."""

    def reference(tf, input, **options):
        theirs = getattr(tf.raw_ops, tf_op)(input=input, **options)
        ours = getattr(ops.raw_ops, tf_op)(input=input.numpy(), **options)
        vectors = []
        for their, our in zip(theirs[1:], ours[1:], strict=True):
            if not our.ndim:
                vectors.append(tf.zeros_like(their))
                continue
            overlap = np.sum(their.numpy().conj() * np.asarray(our), axis=-2, keepdims=True)
            vectors.append(their * np.sign(overlap))
        return type(theirs)(theirs[0], *vectors)

    return reference


def spread(d, dtype=np.float32):
    """Matrices whose eigenvalues, and singular values, lie well apart."""
    return (d.normal(2, 3, 3, dtype=dtype) / 2 + np.diag([1, 4, 7])).astype(dtype)


def singular(name):
    return Refusal({name: SINGULAR}, f"{name} must be invertible", by_value=True)


def in_one_matrix(tf, input):
    """TensorFlow runs the first version only in graphs from before its release 1.0."""
    e, v = in_our_phases("SelfAdjointEigV2")(tf, input)
    return tf.concat([e[..., None, :], v], -2)


EIGH = of_one_matrix(
    "SelfAdjointEigV2",
    spread,
    variants=[dict(compute_v=False)],
    reference=in_our_phases("SelfAdjointEigV2"),
)

ENTRIES = [
    # The gradient is spread over both triangles, though only one is read.
    *with_batch_twin(of_one_matrix("Cholesky", regular, straight_through=True)),
    *with_batch_twin(
        Entry(
            "CholeskyGrad",
            lambda d: dict(l=regular(d), grad=d.normal(2, 3, 3)),
            empty=normal(l=(0, 0), grad=(0, 0)),
            refused=[
                Refusal(normal(grad=(3, 3)), "equal shapes"),
                Refusal(normal(l=(2, 3), grad=(2, 3)), "l must hold square matrices"),
            ],
            error_growth=GROWTH,
        )
    ),
    of_one_matrix(
        "Lu",
        variants=[
            dict(input=np.complex64([[3, 1], [2 + 2j, 5]]), output_idx_type=np.dtype(np.int64))
        ],
        refused=[singular("input"), Refusal(dict(output_idx_type=np.int8), "int32 or int64")],
    ),
    Entry(
        "Qr",
        normal(input=(2, 4, 2)),
        empty=normal(input=(3, 0), options=dict(full_matrices=True)),
        variants=[dict(full_matrices=True), normal(np.complex64, input=(2, 3))],
        refused=[Refusal(normal(input=(3,)), "rank 2 or more")],
        error_growth=GROWTH,
    ),
    *with_batch_twin(EIGH),
    EIGH.of_version("SelfAdjointEig", variants=[], reference=in_one_matrix),
    of_one_matrix(
        ops.linalg.eigvalsh,
        spread,
        name="tensor",
        reference=lambda tf, **a: tf.linalg.eigvalsh(**a),
    ),
    *with_batch_twin(
        Entry(
            "Svd",
            lambda d: dict(input=spread(d)[..., :2], full_matrices=True),
            empty=normal(input=(0, 2)),
            variants=[
                dict(compute_uv=False),
                lambda d: dict(input=spread(d, np.complex64)[0, :2], full_matrices=False),
                dict(input=np.float32([[1, 0], [0, np.inf]])),
            ],
            refused=[Refusal(normal(input=(3,)), "rank 2 or more")],
            reference=in_our_phases("Svd"),
            error_growth=GROWTH,
        )
    ),
    *with_batch_twin(
        of_one_matrix(
            "MatrixDeterminant",
            variants=[dict(input=SINGULAR), dict(input=np.diag([1e200, 1e200, 1e-200, 1e-200]))],
        )
    ),
    of_one_matrix("LogMatrixDeterminant", variants=[dict(input=SINGULAR)]),
    of_one_matrix(
        "MatrixSquareRoot",
        regular,
        variants=[lambda d: dict(input=-regular(d) * np.tri(3, dtype="f"))],
    ),
    *with_batch_twin(
        of_one_matrix(
            "MatrixInverse",
            variants=[lambda d: dict(input=shuffled(d, np.complex64), adjoint=True)],
            refused=[singular("input")],
        )
    ),
    *with_batch_twin(
        of_a_system(
            "MatrixSolve",
            shuffled,
            variants=[complex_system(shuffled, adjoint=True)],
            beyond=[normal(rhs=(3, 1))],
            refused=[singular("matrix"), Refusal(normal(matrix=(3, 2)), "square matrices")],
        )
    ),
    *with_batch_twin(
        of_a_system(
            "MatrixTriangularSolve",
            regular,
            variants=[complex_system(regular, lower=False, adjoint=True), normal(rhs=(2, 1, 3, 1))],
            refused=[Refusal(normal(matrix=(3, 2)), "square matrices")],
        )
    ),
    *with_batch_twin(
        of_a_system(
            "MatrixSolveLs",
            lambda d: shuffled(d)[..., :2],
            options=dict(l2_regularizer=np.float64(0.5)),
            variants=[
                normal(np.complex64, matrix=(2, 4), rhs=(2, 1)),
                dict(matrix=SINGULAR[..., :2], fast=False),
                normal(np.complex64, matrix=(2, 4), rhs=(2, 1), options=dict(fast=False)),
            ],
            refused=[
                Refusal(dict(l2_regularizer=np.float64(-1)), "must be at least 0", by_value=True),
                Refusal(
                    dict(matrix=0 * SINGULAR[..., :2], l2_regularizer=np.float64(0)),
                    "too close to losing rank",
                    by_value=True,
                ),
            ],
        )
    ),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "CholeskyGrad", "Lu")
