import jax.numpy as jnp
import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

FLOAT32, INT32, INT64 = map(np.dtype, ("float32", "int32", "int64"))
TEXT = np.array([[b"b", b"", b"\xff"], [b"a", b"b", b"a\0"]], object)
NOTHING = np.zeros((0, 3), np.float32)


def on_matrix(tf_op, name, options=None, variants=(), refused=(), **entry):
    """An op that takes a 2 x 3 matrix of any type under `name`, and static `options`."""
    defaults = dict(empty={name: NOTHING}, on_host=[{name: TEXT}])
    return Entry(
        tf_op,
        lambda d: {name: d.normal(2, 3), **(options or {})},
        variants=[{name: TEXT > b"a"}, *variants],
        refused=[Refusal({name: {}}, "must be of a numeric type or bool"), *refused],
        **defaults | entry,
    )


def on_list(tf_op, name, options=None, shape=(2, 3), refused=(), **entry):
    return Entry(
        tf_op,
        lambda d: {name: [d.normal(*shape), d.normal(*shape)], **(options or {})},
        refused=[Refusal({name: [{}]}, "must be of a numeric type or bool"), *refused],
        **dict(empty={name: [NOTHING] * 2}, on_host=[{name: [TEXT, TEXT[::-1]]}]) | entry,
    )


def of_shape(op, reference=None, **entry):
    return Entry(
        op,
        lambda _: dict(shape=[2, 3], dtype=INT32),
        empty=dict(shape=[0]),
        refused=[Refusal(dict(shape=[-1]), "at least 0"), Refusal(dict(dtype=None), "dtype must")],
        reference=reference,
        role="constant",
        **entry,
    )


PAD = Entry(
    "PadV2",
    lambda d: dict(input=d.normal(2, 3), paddings=[[1, 0], [2, 3]], constant_values=d.normal()),
    empty=dict(input=NOTHING),
    on_host=[dict(input=TEXT, constant_values=np.array(b"x", object))],
    refused=[
        Refusal(dict(paddings=[[1, 1]]), r"paddings must have shape \(2, 2\)"),
        Refusal(dict(paddings=[[0, 0], [-1, 0]]), "at least 0"),
    ],
)
CONCAT = on_list(
    "ConcatV2",
    "values",
    dict(axis=-1),
    variants=[lambda d: dict(values=[d.normal(1, 3), NOTHING, d.normal(2, 3)], axis=0)],
    on_host=[dict(values=[TEXT, TEXT[:, :1]])],
    refused=[
        Refusal(dict(values=[]), "one array or more"),
        Refusal(dict(values=[NOTHING, NOTHING.T]), "may differ only along axis 1"),
        Refusal(dict(values=[NOTHING, np.int32(NOTHING)]), "one dtype"),
        Refusal(dict(axis=2), "axis 2 is out of range"),
    ],
)
REVERSE = on_matrix(
    "ReverseV2", "tensor", dict(axis=[-1, 0]), refused=[Refusal(dict(axis=[1, -1]), "twice")]
)

ENTRIES = [
    Entry(
        ops.constant,
        lambda _: dict(value=[1, 2, 3, 4], dtype=FLOAT32, shape=[2, 2]),
        empty=dict(value=[], shape=[0, 2]),
        variants=[dict(value=7), dict(value=[b"a", "é"], dtype=None, shape=None)],
        refused=[
            Refusal(dict(shape=[3]), "4 elements does not fit"),
            Refusal(dict(value=0.5, dtype=INT32), "int32 cannot hold"),
            Refusal(dict(value=np.int32(300), dtype=np.int8), "int8 cannot hold"),
        ],
        reference=lambda tf, **arguments: tf.constant(**arguments),
        role="constant",
    ),
    of_shape(ops.zeros, lambda tf, **given: tf.zeros(**given), on_host=[dict(dtype=TEXT.dtype)]),
    of_shape(ops.ones, lambda tf, **given: tf.ones(**given)),
    of_shape("Empty", lambda tf, **given: tf.raw_ops.Empty(**given, init=True)),
    Entry(
        "Range",
        lambda _: dict(start=np.int32(9), limit=np.int32(-3), delta=np.int32(-4)),
        empty=dict(limit=np.int32(9)),
        variants=[
            dict(zip(("start", "limit", "delta"), np.array(numbers, dtype), strict=True))
            for numbers in [(0, 0.3, 0.1), (0.3, 1000, 0.1)]
            for dtype in ("float32", "float64")
        ]
        + [dict(start=np.int32(2**31 - 1), limit=np.int32(-(2**31)), delta=np.int32(-(2**30)))],
        refused=[
            Refusal(dict(delta=0), "other than 0"),
            Refusal(dict(delta=1), "away from limit"),
            Refusal(dict(limit=[1, 2]), "limit must be a scalar"),
        ],
        role="constant",
        exact=True,
    ),
    on_matrix("ZerosLike", "x", differentiable=False),
    on_matrix("OnesLike", "x", differentiable=False, on_host=[]),
    Entry(
        "Fill",
        lambda d: dict(dims=[2, 3], value=d.normal()),
        empty=dict(dims=[0]),
        on_host=[dict(value=np.array(b"a", object))],
        refused=[Refusal(dict(value=[1, 2]), "a scalar"), Refusal(dict(dims=[-1]), "at least 0")],
    ),
    Entry(
        "LinSpace",
        lambda d: dict(start=d.normal(), stop=d.normal(), num=23),
        empty=dict(num=1),
        beyond=[lambda d: dict(stop=d.normal(2))],
        refused=[Refusal(dict(num=0), "num must be at least 1")],
        exact=True,
    ),
    Entry(
        "OneHot",
        lambda d: dict(
            indices=d.integers(-1, 5, 2, 3), depth=4, on_value=d.normal(), off_value=d.normal()
        ),
        empty=dict(depth=0),
        variants=[dict(axis=1, indices=np.uint8([[1, 255]]), depth=300)],
        on_host=[dict(on_value=np.array(b"y", object), off_value=np.array(b"n", object))],
        refused=[
            Refusal(dict(on_value=np.int32(1)), "one dtype"),
            Refusal(dict(depth=-1), "at least 0"),
            Refusal(dict(axis=3), "out of range"),
        ],
    ),
    on_matrix("Identity", "input"),
    on_list("IdentityN", "input", variants=[dict(input=[np.int8(1), np.ones(2, np.float32)])]),
    on_matrix("DeepCopy", "x"),
    on_matrix("Snapshot", "input", on_host=[]),
    on_matrix("GuaranteeConst", "input"),
    on_matrix("StopGradient", "input", differentiable=False),
    on_matrix(
        "EnsureShape",
        "input",
        dict(shape=[None, 3]),
        variants=[dict(shape=None)],
        refused=[Refusal(dict(shape=shape), "must have shape") for shape in ([2, 2], [-1])],
    ),
    *(on_matrix(tf_op, "input", differentiable=False) for tf_op in ("Shape", "Size", "Rank")),
    on_list(
        "ShapeN",
        "input",
        variants=[dict(input=[np.zeros(3)], out_type=INT64)],
        refused=[Refusal(dict(out_type=FLOAT32), "int32 or int64")],
        differentiable=False,
    ),
    Entry(
        "BroadcastArgs",
        lambda _: dict(s0=np.int32([1, 0, 1]), s1=np.int32([2, 3, 1, 1])),
        empty=dict(s0=np.int32([])),
        refused=[
            Refusal(dict(s0=np.int32([2, 1, 1])), "sizes 2 and 3 do not", by_value=True),
            Refusal(dict(s0=np.int32(1)), "must be vectors"),
        ],
        batch=(),
        differentiable=False,
    ),
    Entry(
        "BroadcastGradientArgs",
        lambda _: dict(s0=[1, 0, 1], s1=[2, 3, 1, 1]),
        empty=dict(s0=np.int32([])),
        variants=[dict(s0=np.int32([2, 3, 1, 1])), dict(s0=[3, 1, 1])],
        refused=[
            Refusal(dict(s0=[2, 1, 1]), "shapes that broadcast"),
            Refusal(dict(s0=[-1]), "at least 0"),
        ],
        role="constant",
    ),
    Entry(
        "ConcatOffset",
        lambda _: dict(concat_dim=-2, shape=[[2, 3, 1], [2, 0, 1], [2, 4, 1]]),
        empty=dict(concat_dim=np.array(0, np.int32), shape=[np.int32([0, 2])] * 2),
        refused=[
            Refusal(dict(concat_dim=0), "may differ only along axis 0"),
            Refusal(dict(concat_dim=3), "concat_dim 3 is out of range"),
            Refusal(dict(shape=[]), "one shape or more"),
        ],
        role="constant",
    ),
    Entry(
        "UnravelIndex",
        lambda d: dict(indices=d.integers(0, 24, 5), dims=np.int64([2, 3, 4])),
        empty=dict(indices=np.int64([])),
        empty_differs=True,
        variants=[dict(indices=np.int64(23))],
        beyond=[dict(indices=np.int32([[2**31 - 1]]), dims=np.int32([2**20, 2**20]))],
        refused=[
            *(
                Refusal(dict(indices=np.int64([bad])), f"index {bad} is out", by_value=True)
                for bad in (-1, 24)
            ),
            Refusal(dict(dims=np.int64([2, 0])), "must be positive", by_value=True),
        ],
        differentiable=False,
    ),
    on_matrix(
        "Reshape",
        "tensor",
        dict(shape=[-1, 1, 2]),
        variants=[dict(tensor=NOTHING, shape=[0, -1])],
        refused=[
            Refusal(dict(shape=[4, -1]), "6 elements"),
            Refusal(dict(shape=[0, -1]), "6 elements"),
            Refusal(dict(shape=[-1, -1]), "at most once"),
        ],
    ),
    on_matrix(
        "ExpandDims", "input", dict(axis=-2), refused=[Refusal(dict(axis=3), "out of range")]
    ),
    on_matrix(
        "Squeeze",
        "input",
        variants=[dict(input=np.ones((1, 2, 1), np.int32), axis=axis) for axis in ([], [-1, 2])],
        refused=[Refusal(dict(axis=[0]), "must have size 1")],
        batch=(),  # Without an axis, the rank of the result would depend on the open size.
    ),
    on_matrix(
        "BroadcastTo",
        "input",
        dict(shape=[2, 2, 3]),
        empty=dict(shape=[0, 2, 3]),
        refused=[Refusal(dict(shape=shape), "broadcast") for shape in ([3], [2, 2])],
    ),
    on_matrix(
        "Tile",
        "input",
        dict(multiples=[2, 3]),
        variants=[dict(multiples=[0, 1]), dict(input=jnp.bfloat16.dtype.type(1), multiples=[])],
        refused=[Refusal(dict(multiples=[2]), "one entry for each axis")],
    ),
    CONCAT,
    CONCAT.of_version(
        "Concat",
        sample=lambda d: dict(concat_dim=np.array(1, np.int32), values=[d.normal(2, 3)] * 2),
        variants=[],
        refused=CONCAT.refused[:-1],
    ),
    on_list(
        "Pack",
        "values",
        dict(axis=-2),
        on_host=[dict(values=[np.array(b"a", object)] * 2, axis=0)],
        refused=[Refusal(dict(values=[NOTHING, NOTHING.T]), "one shape")],
    ),
    on_list(
        "ParallelConcat",
        "values",
        dict(shape=[2, 3]),
        shape=(1, 3),
        empty=dict(values=[np.zeros((1, 0), np.float32)] * 2, shape=[2, 0]),
        on_host=[],
        refused=[Refusal(dict(shape=[3, 3]), "single rows")],
    ),
    on_matrix(
        "Split",
        "value",
        dict(axis=-1, num_split=3),
        refused=[Refusal(dict(num_split=2), "does not divide")],
    ),
    on_matrix(
        "SplitV",
        "value",
        dict(size_splits=[1, 0, -1], axis=1, num_split=3),
        refused=[
            Refusal(dict(num_split=2), "num_split=2 entries"),
            *(Refusal(dict(size_splits=s), "add up") for s in ([1, 1, 0], [4, 0, -1], [1, -1, -1])),
        ],
    ),
    on_matrix(
        "Unpack", "value", dict(num=3, axis=-1), refused=[Refusal(dict(num=2), "another size")]
    ),
    REVERSE,
    REVERSE.of_version(
        "Reverse",
        sample=lambda d: dict(tensor=d.normal(2, 3), dims=np.bool_([0, 1])),
        variants=[],
        empty_differs=True,
        refused=[Refusal(dict(dims=[True]), r"dims must have shape \(2,\)")],
    ),
    Entry(
        "ReverseSequence",
        lambda d: dict(
            input=d.normal(4, 2, 3), seq_lengths=d.integers(0, 5, 3), seq_dim=0, batch_dim=2
        ),
        empty=lambda d: dict(input=d.normal(4, 0, 3)),
        refused=[
            Refusal(dict(seq_lengths=np.int32([0, 5, 1])), "from 0 to 4, got 5", by_value=True),
            Refusal(dict(seq_lengths=np.int32([0])), "as long as axis 2"),
            Refusal(dict(seq_dim=2), "must differ"),
        ],
    ),
    Entry(
        "Roll",
        lambda d: dict(input=d.normal(3, 4), shift=d.integers(-9, 9, 3), axis=[1, 0, -1]),
        empty=dict(input=NOTHING),
        variants=[dict(shift=np.int32(-(2**31)), axis=0)],
        refused=[Refusal(dict(axis=[0]), "one entry for each")],
    ),
    Entry(
        "InvertPermutation",
        lambda d: dict(x=d.rng.permutation(5)),
        empty=dict(x=np.int32([])),
        refused=[
            Refusal(dict(x=np.int32([0, 0, 1])), "lacks 2", by_value=True),
            Refusal(dict(x=np.int32([0, -1])), "index -1 is out of range", by_value=True),
        ],
        differentiable=False,
    ),
    PAD,
    PAD.of_version(
        "Pad",
        sample=lambda d: dict(input=d.normal(2, 3), paddings=[[1, 0], [2, 3]]),
        on_host=[dict(input=TEXT)],
    ),
    on_matrix(
        "MirrorPad",
        "input",
        dict(paddings=[[1, 0], [2, 2]], mode="REFLECT"),
        empty=dict(input=NOTHING, paddings=[[0, 0], [1, 1]], mode="SYMMETRIC"),
        variants=[dict(input=np.int32([1, 2]), paddings=[[2, 1]], mode="SYMMETRIC")],
        refused=[
            Refusal(dict(paddings=[[2, 0], [0, 0]]), "can pad axis 0 of .* by 1"),
            Refusal(dict(mode="WRAP"), "mode must be one of"),
        ],
        on_host=[dict(input=TEXT)],
    ),
    Entry(
        "MirrorPadGrad",
        lambda d: dict(input=d.normal(3, 7), paddings=[[1, 0], [2, 2]], mode="REFLECT"),
        empty=dict(input=NOTHING, paddings=[[0, 0], [1, 0]]),
        empty_differs=True,
        variants=[dict(input=np.int32([1, 2, 4, 8, 16]), paddings=[[2, 1]], mode="SYMMETRIC")],
        refused=[
            Refusal(dict(paddings=[[1, 1], [0, 0]]), "can pad axis 0 of .* by 0"),
            Refusal(dict(paddings=[[2, 2], [0, 0]]), "exceed the shape of input"),
        ],
    ),
    Entry(
        "SpaceToBatchND",
        lambda d: dict(input=d.normal(2, 3, 5, 2), block_shape=[2, 3], paddings=[[1, 0], [2, 2]]),
        empty=lambda d: dict(input=d.normal(0, 3, 5)),
        refused=[Refusal(dict(block_shape=[3, 3]), "does not divide")],
    ),
    Entry(
        "BatchToSpaceND",
        lambda d: dict(input=d.normal(12, 2, 3, 2), block_shape=[2, 3], crops=[[1, 0], [2, 2]]),
        empty=dict(crops=[[2, 2], [0, 0]]),
        refused=[
            Refusal(dict(block_shape=[5, 1]), "do not divide"),
            Refusal(dict(crops=[[5, 0], [0, 0]]), "exceed"),
        ],
    ),
    Entry(
        "SpaceToBatch",
        lambda d: dict(input=d.normal(2, 3, 4, 1), paddings=[[1, 0], [0, 0]], block_size=2),
        empty=lambda d: dict(input=d.normal(0, 3, 4, 1)),
        refused=[Refusal(dict(block_size=1), "at least 2")],
    ),
    Entry(
        "BatchToSpace",
        lambda d: dict(input=d.normal(8, 2, 2, 1), crops=[[1, 0], [0, 0]], block_size=2),
        empty=lambda d: dict(input=d.normal(0, 2, 2, 1)),
        refused=[Refusal(lambda d: dict(input=d.normal(4, 2, 2)), "rank 4")],
    ),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES, "LinSpace", "OneHot", "DeepCopy", "Snapshot", "GuaranteeConst", "ParallelConcat"
)
