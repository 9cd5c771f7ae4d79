import numpy as np

from jaxops import sparse
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal


def _members(d, count, dtype):
    return d.values(count, dtype) if dtype is object else d.integers(-3, 4, count).astype(dtype)


def _sets(kinds, batch=(3,), nnz=7, dtype=np.int32, set_operation="union"):
    def sample(d):
        arguments = dict(set_operation=set_operation)
        for name, kind, width in zip(("set1", "set2"), kinds, (4, 3), strict=True):
            shape = (*batch, width)
            if kind == "Dense":
                arguments[name] = _members(d, np.prod(shape), dtype).reshape(shape)
            else:
                arguments |= d.sparse(name, shape, nnz) | {
                    f"{name}_values": _members(d, nnz, dtype)
                }
        return arguments

    return sample


def _set_entry(*kinds):
    other_batch = (
        {"set2": np.ones((5, 2), np.int32)} if kinds[1] == "Dense" else {"set2_shape": (5, 3)}
    )
    return Entry(
        "{}To{}SetOperation".format(*kinds),
        _sets(kinds),
        empty=_sets(kinds, (0,), 0),
        variants=[_sets(kinds, (2, 2), dtype=np.uint8, set_operation="intersection")],
        on_host=[
            _sets(kinds, dtype=object, set_operation="a-b"),
            _sets(kinds, dtype=np.int16, set_operation="B-A"),
        ],
        refused=[
            Refusal(dict(set_operation="xor"), "set_operation must be one of"),
            Refusal(other_batch, "shapes may differ only in the last axis"),
            Refusal(_sets(kinds, dtype=np.float32), "integer type"),
            Refusal(_sets(kinds, (), 2), "rank 2 or more"),
        ],
        differentiable=False,
        widens=True,
        exempt={} if "Sparse" in kinds else dict(symbolic="the batch is in a static dense_shape"),
    )


def _sized(shape=(3, 5), nnz=9, dtype=np.int32):
    return lambda d: d.sparse("set", shape, nnz) | dict(set_values=_members(d, nnz, dtype))


def _crossed(counts=(5, 6), dtype=np.int64, widths=(2,), hashed=True, num_buckets=1000):
    def sample(d):
        return dict(
            indices=[d.pattern((3, 4), count) for count in counts],
            values=[d.values(count, dtype) for count in counts],
            shapes=[(3, 4)] * len(counts),
            dense_inputs=[d.values(3 * width, dtype).reshape(3, width) for width in widths],
            hashed_output=hashed,
            num_buckets=num_buckets * hashed,
            hash_key=956888297470,
            out_type=np.dtype(np.int64 if hashed else object),
            internal_type=np.dtype(dtype),
        )

    return sample


def _cross_inputs(counts=(5, 6), dtype=object, **options):
    def sample(d):
        given = _crossed(counts, dtype)(d)
        return {
            name: given[name] for name in ("indices", "values", "shapes", "dense_inputs")
        } | options

    return sample


def _binned(shape=(3, 4), nnz=5):
    return lambda d: dict(
        indices=d.pattern(shape, nnz),
        values=d.integers(0, 4, nnz),
        dense_shape=shape,
        size=3,
        weights=d.normal(nnz),
    )


def _bags(d, nnz=7):
    """TensorFlow leaves out empty rows at the end, so the last row has an entry."""
    indices = np.concatenate([d.pattern((3, 4), max(nnz - 1, 0)), [[3, 0]]])[:nnz]
    ids = sparse.SparseTensor(indices, d.integers(0, 5, nnz, dtype=np.int32), (4, 4))
    weights = ids.with_values(d.uniform(0.5, 2, nnz))
    return dict(params=d.normal(5, 3), ids=ids, weights=weights, combiner="sqrtn", max_norm=1.5)


def _lookup_in_tensorflow(tf, params, ids, weights, **options):
    return tf.nn.embedding_lookup_sparse(params, ids, weights, **options)


def _sampled(shape=(4, 5), x=(4, 3), y=(3, 5), nnz=7, dtype=np.float32):
    return lambda d: dict(
        pattern=sparse.SparseTensor(d.pattern(shape, nnz), np.ones(nnz, bool), shape),
        x=d.normal(*x, dtype=dtype),
        y=d.normal(*y, dtype=dtype),
    )


def _sampled_in_tensorflow(tf, pattern, x, y):
    return pattern.indices, tf.gather_nd(x @ y, pattern.indices), tf.size(pattern.values, tf.int64)


ENTRIES = [
    _set_entry("Dense", "Dense"),
    _set_entry("Dense", "Sparse"),
    _set_entry("Sparse", "Sparse"),
    Entry(
        "SetSize",
        _sized(),
        empty=_sized(nnz=0),
        variants=[_sized((2, 2, 4), dtype=np.int8)],
        on_host=[_sized(dtype=object)],
        refused=[Refusal(_sized((20,)), "a must have rank 2 or more")],
        differentiable=False,
    ),
    Entry(
        "SparseCross",
        _crossed(),
        empty=_crossed((0, 6)),
        variants=[_crossed((), widths=(2, 3), num_buckets=0)],
        on_host=[
            _crossed(dtype=object),
            _crossed(dtype=object, hashed=False),
            _crossed(hashed=False),
            _crossed(num_buckets=2**40 + 1),
        ],
        refused=[
            Refusal(dict(dense_inputs=[np.ones((2, 2), int)]), "one number of rows"),
            Refusal(dict(dense_inputs=[np.ones(3, int)]), "each input must have rank 2"),
            Refusal(dict(dense_inputs=[np.ones((3, 2))]), "integer type"),
            Refusal(dict(num_buckets=-1), "num_buckets must be from 0"),
            Refusal(dict(hashed_output=False), "needs out_type=object"),
        ],
        differentiable=False,
        widens=True,
    ),
    Entry(
        "SparseCrossV2",
        _cross_inputs(sep="/"),
        empty=_cross_inputs((0, 6)),
        variants=[_cross_inputs(dtype=np.int64)],
        refused=[Refusal(dict(sep=["a", "b"]), "sep must be a single string")],
    ),
    Entry(
        "SparseCrossHashed",
        _cross_inputs(num_buckets=1000, strong_hash=True, salt=[7, -8]),
        empty=_cross_inputs((0, 6)),
        variants=[
            _cross_inputs(strong_hash=False),
            _cross_inputs(dtype=np.int64, strong_hash=False),
            dict(values=[np.arange(5) * 2**31, -np.arange(6)], num_buckets=0),
        ],
        refused=[
            Refusal(dict(salt=[1]), "salt must be two integers"),
            Refusal(_cross_inputs(dtype=np.int64), "a dense input must hold strings"),
            Refusal(dict(num_buckets=-1), "num_buckets must be from 0"),
        ],
    ),
    Entry(
        "SparseBincount",
        _binned(),
        empty=_binned(nnz=0),
        on_host=[
            _binned((9,)),
            _binned((3, 2, 2)),
            dict(values=np.int64([1, 1, -1, 2, 9]), weights=np.int64([]), binary_output=True),
        ],
        refused=[
            Refusal(dict(values=np.ones(5)), "integer type"),
            Refusal(dict(size=-1), "size must be at least 0"),
            Refusal(dict(dense_shape=(1, 4)), "out of range for an axis of size 1", by_value=True),
        ],
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
    Entry(
        sparse.embedding_lookup_sparse,
        _bags,
        reference=_lookup_in_tensorflow,
        empty=lambda d: _bags(d, 0),
        empty_differs=True,
        variants=[
            dict(combiner="mean", max_norm=None),
            lambda d: dict(params=d.normal(5, 2, 2), weights=None, combiner="sum"),
        ],
        beyond=[dict(combiner="max")],
        refused=[
            Refusal(dict(params=np.ones((1, 3))), "out of range for a table of 1", by_value=True),
            Refusal(lambda d: dict(weights=_bags(d)["weights"]), "pattern of ids", by_value=True),
            Refusal(dict(max_norm=np.float32(-1)), "must not be negative", by_value=True),
            Refusal(dict(combiner="min"), "combiner must be one of"),
            Refusal(dict(ids=np.ones((4, 4), int)), "ids must be a SparseTensor"),
        ],
    ),
    Entry(
        sparse.sampled_matmul,
        _sampled(),
        reference=_sampled_in_tensorflow,
        empty=_sampled(nnz=0),
        variants=[
            _sampled((2, 4, 5), (2, 4, 3), dtype=np.complex64),
            _sampled((2, 4, 5), (1, 4, 0), (2, 0, 5)),
        ],
        refused=[Refusal(_sampled(y=(2, 5)), "must have the shape of pattern")],
    ),
]
