"""What SciPy and PyTorch have, and TensorFlow lacks as an op. Its dense ops are the reference."""

import numpy as np

import jaxops as ops
from jaxops import sparse
from tests.table.entry import Entry, Refusal


def _tensor(d, shape=(4, 5), nnz=7, dtype=np.float32):
    return sparse.SparseTensor(d.pattern(shape, nnz), d.values(nnz, dtype), shape)


def _dense(tf, a):
    return tf.scatter_nd(a.indices, a.values, a.dense_shape)


def _mask(tf, a):
    return tf.scatter_nd(a.indices, tf.ones_like(a.indices[:, 0]), a.dense_shape)


def _leaves(tf, dense, mask):
    indices = tf.where(mask > 0)
    return indices, tf.gather_nd(dense, indices), tf.shape(indices, tf.int64)[0]


def _densely(function):
    """`function` of the dense tensors gives the values, and of their patterns the pattern."""

    def reference(tf, **arguments):
        def of(view):
            def seen(x):
                return view(tf, x) if isinstance(x, tf.SparseTensor) else x

            return function(tf, **tf.nest.map_structure(seen, arguments))

        return _leaves(tf, of(_dense), of(_mask))

    return reference


def _each(name, function):
    """A list of sparse tensors reaches the reference as it was."""

    def reference(tf, **arguments):
        def converted(a):
            return tf.SparseTensor(np.int64(a.indices), tf.convert_to_tensor(a.values), a.shape)

        return _densely(function)(tf, **arguments | {name: list(map(converted, arguments[name]))})

    return reference


def _block_diag(tf, matrices):
    widths = np.cumsum([0] + [x.shape[1] for x in matrices])
    pads = ([[0, 0], [widths[i], widths[-1] - widths[i + 1]]] for i in range(len(matrices)))
    return tf.concat(list(map(tf.pad, matrices, pads)), 0)


def _diags(tf, diagonals, offsets=0):
    dense, mask = (tf.linalg.diag(x, k=offsets) for x in (diagonals, tf.ones(len(diagonals))))
    return _leaves(tf, dense, mask)


def _aggregate(tf, a, x, reduce):
    terms = tf.gather(x, a.indices[:, 1]) * tf.reshape(a.values, [-1] + [1] * (x.ndim - 1))
    filled = getattr(tf.math, f"segment_{reduce}")(terms, a.indices[:, 0])
    return tf.concat([filled, tf.zeros((a.shape[0] - len(filled), *x.shape[1:]), x.dtype)], 0)


def _one_in_each_row(d):
    """No two scalar products share a place, so the result needs just the room of its entries."""
    indices = np.stack([np.arange(3), d.integers(0, 4, 3)], 1)
    return dict(a=sparse.SparseTensor(indices, d.normal(3), (3, 4)), b=_tensor(d, nnz=12))


def _messages(reduce, *row, dtype=np.float32):
    return lambda d: dict(
        a=_tensor(d, dtype=dtype), x=d.normal(5, *row, dtype=dtype), reduce=reduce
    )


ENTRIES = [
    Entry(
        sparse.matmul,
        _one_in_each_row,
        reference=_densely(lambda tf, a, b: tf.matmul(a, b)),
        empty=lambda d: dict(b=_tensor(d, nnz=0)),
        variants=[
            lambda d: dict(a=_tensor(d, (3, 4), 8, np.complex64), b=_tensor(d, dtype=np.complex64))
        ],
        refused=[
            Refusal(lambda d: dict(b=_tensor(d, (5, 5))), r"cannot multiply shapes \(3, 4\) and"),
            Refusal(lambda d: dict(b=_tensor(d, (2, 4, 5))), "must be matrices"),
            Refusal(lambda d: dict(b=_tensor(d, dtype=np.int32)), "one dtype"),
            Refusal(dict(b=np.ones((4, 5), "f")), "for a dense operand, use @"),
        ],
    ),
    Entry(
        sparse.aggregate,
        _messages("max", 3),
        reference=_aggregate,
        empty=lambda d: dict(a=_tensor(d, nnz=0)),
        variants=[_messages("mean"), _messages("sum", 2, 2), _messages("min", 2, dtype=np.int32)],
        refused=[
            Refusal(dict(reduce="prod"), "reduce must be one of"),
            Refusal(dict(x=np.ones((4, 3), "f")), "a row for each column"),
            Refusal(lambda d: dict(a=_tensor(d, (2, 4, 5))), "a must be a matrix"),
            Refusal(_messages("mean", 2, dtype=np.int32), "floating-point"),
        ],
    ),
    Entry(
        sparse.stack,
        lambda d: dict(tensors=[_tensor(d), _tensor(d, nnz=3)], axis=1),
        reference=_each("tensors", lambda tf, tensors, axis: tf.stack(tensors, axis)),
        empty=lambda d: dict(tensors=[_tensor(d, nnz=0)]),
        refused=[
            Refusal(lambda d: dict(tensors=[_tensor(d), _tensor(d, (5, 4))]), "equal shapes"),
            Refusal(dict(tensors=[]), "one or more SparseTensors"),
            Refusal(dict(axis=3), "axis 3 is out of range"),
        ],
        exact=True,
    ),
    Entry(
        sparse.block_diag,
        lambda d: dict(matrices=[_tensor(d), _tensor(d, (1, 3), 2)]),
        reference=_each("matrices", _block_diag),
        empty=lambda d: dict(matrices=[_tensor(d, nnz=0), _tensor(d)]),
        refused=[Refusal(lambda d: dict(matrices=[_tensor(d, (9,))]), "must be a matrix")],
        exact=True,
    ),
    Entry(
        sparse.diags,
        lambda d: dict(diagonals=d.normal(4), offsets=-1),
        reference=_diags,
        empty=dict(diagonals=np.float32([])),
        empty_differs=True,
        beyond=[lambda d: dict(diagonals=[d.normal(3), d.normal()], offsets=(1, 0))],
        refused=[
            Refusal(dict(shape=(3, 3)), r"diagonal -1 must have shape \(2,\)"),
            Refusal(dict(offsets=[0, 1]), "a list of 2, one for each offset"),
            Refusal(dict(offsets=[0, 0]), "different diagonals"),
            Refusal(dict(diagonals=1.0), "pass shape="),
        ],
        exact=True,
        exempt={"symbolic": "the dense shape, which is stored as JSON, would be symbolic too"},
    ),
    Entry(
        sparse.eye,
        lambda _: dict(num_rows=3, num_columns=2),
        reference=lambda tf, **sizes: _leaves(tf, tf.eye(**sizes), tf.eye(**sizes)),
        empty=dict(num_rows=0),
        refused=[Refusal(dict(num_rows=-1), "num_rows must be at least 0")],
        role="constant",
    ),
    Entry(
        ops.math.unsorted_segment_mean,
        lambda d: dict(data=d.normal(6, 2), segment_ids=d.integers(-1, 3, 6), num_segments=4),
        reference=lambda tf, **arguments: tf.math.unsorted_segment_mean(**arguments),
        empty=lambda d: dict(data=d.normal(0, 2), segment_ids=d.integers(0, 3, 0)),
        refused=[
            Refusal(dict(segment_ids=np.arange(6)), "4 is out of range", by_value=True),
            Refusal(dict(data=np.ones((6, 2), int)), "floating-point"),
        ],
    ),
]
