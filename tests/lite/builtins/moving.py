"""Cases of the builtins that move data, which they do alike in every runtime."""

import numpy as np

from tests.lite.builtins.drawing import case, ints, operator

_USUAL = "float32 int32 qint8"
_QUANTIZED = "float32 quint8 qint8 qint16"


def _moving(names, kinds=_USUAL):
    """Registers a function that gives the shape of the data, the other inputs and the options."""

    def register(function):
        def drawn(draw, kind):
            shape, others, options = function(draw)
            x = draw.input(shape, kind)
            return operator(
                [x, *(each if hasattr(each, "info") else ints(each) for each in others)],
                x.like(),
                **options,
            )

        return case(names, kinds, alike=True)(drawn)

    return register


def _computed(draw, values):
    return draw.input((), "int32").replaced(np.asarray(values))


_moving("reshape", f"{_USUAL} bool")(
    lambda d: ((2, 3, 10), [d.choice([-1], [5, -1, 2], [6, 10])], {})
)
_moving("reshape", "float32")(lambda _: ((2, 3, 10), [], dict(new_shape=[3, -1])))
_moving("squeeze")(lambda d: ((1, 3, 1, 2), [], dict(squeeze_dims=d.choice(None, [0], [-2, 0]))))
_moving("expand_dims")(lambda d: ((3, 2), [d.size(-3, 2)], {}))
_moving("zeros_like", "float32 int32 int64")(lambda _: ((3, 2), [], {}))
_moving("broadcast_to", f"{_USUAL} qint16")(lambda _: ((3, 1), [[2, 3, 4]], {}))
_moving("tile", f"{_USUAL} bool")(lambda d: ((3, 2, 2), [d.sizes(3, 1, 3)], {}))
_moving("reverse_v2", f"{_USUAL} bool")(lambda d: ((3, 2, 4), [[d.size(-3, 2)]], {}))
_moving("matrix_diag")(lambda _: ((2, 3), [], {}))
_moving("space_to_depth depth_to_space")(
    lambda d: ((2, 6, 12, 36), [], dict(block_size=d.size(2, 3)))
)
_moving("space_to_batch_nd", _QUANTIZED)(lambda _: ((2, 5, 4, 3), [[2, 3], [[0, 1], [2, 0]]], {}))
_moving("space_to_batch_nd", "float32")(lambda _: ((2, 5, 3), [[3], [[1, 0]]], {}))
_moving("batch_to_space_nd", _QUANTIZED)(lambda _: ((12, 3, 2, 3), [[2, 3], [[0, 1], [2, 0]]], {}))


@_moving("transpose", f"{_USUAL} bool qint16")
def transpose(draw):
    rank = draw.size(2, 6)
    return draw.sizes(rank, 1, 3), [draw.rng.permutation(rank)], {}


@_moving("pad", f"{_QUANTIZED} int64")
def pad(draw):
    rank = draw.size(1, 5)
    return draw.sizes(rank, 1, 3), [[draw.sizes(2, 0, 2) for _ in range(rank)]], {}


@case("padv2", _QUANTIZED, alike=True)
def padv2(draw, kind):
    x = draw.input((2, 3, 4), kind)
    widths = ints([draw.sizes(2, 0, 2) for _ in range(3)], draw.choice(np.int32, np.int64))
    return operator([x, widths, draw.input((), kind, like=x).constant()], x.like())


@_moving("mirror_pad", _QUANTIZED)
def mirror_pad(draw):
    return (
        (3, 4, 5),
        [[draw.sizes(2, 0, 2) for _ in range(3)]],
        dict(mode=draw.choice("REFLECT", "SYMMETRIC")),
    )


@_moving("reverse_sequence", "float32 int32")
def reverse_sequence(draw):
    return (4, 3, 2), [_computed(draw, [4, 0, 2])], dict(seq_dim=0, batch_dim=1)


@_moving("slice", f"{_USUAL} qint16 float32")
def sliced(draw):
    return (
        (4, 5, 6),
        draw.choice([[1, 0, 2], [2, -1, 3]], [_computed(draw, [1, 3, 0]), [2, 2, 6]]),
        {},
    )


@_moving("strided_slice", f"{_USUAL} bool float32 float32")
def strided_slice(draw):
    place = _computed(draw, [0, draw.size(-6, 5)])
    return (5, 6, 7), *draw.choice(
        ([[1, 0, -2], [4, 9, 0], [2, 1, -1]], {}),
        ([[0, 3], [0, 0], [-1, -2]], dict(begin_mask=1, end_mask=3)),
        ([[0, 2], [0, 3], [1, 1]], dict(ellipsis_mask=1, shrink_axis_mask=2)),
        ([[1, 0, 1], [3, 0, -1], [1, 1, 1]], dict(new_axis_mask=2)),
        ([[1, 2, 3], [2, 2, 2], [1, 1, 1]], dict(offset=True)),
        (
            [place, place.replaced(place.values + 1), [1, 1]],
            dict(begin_mask=1, end_mask=1, shrink_axis_mask=2),
        ),
    )


@_moving("gather", f"{_USUAL} bool qint16")
def gather(draw):
    indices = _computed(draw, draw.rng.integers(4, size=(4, 2)))
    return (
        (4, 5, 6),
        [indices],
        draw.choice(dict(axis=0), dict(axis=-1), dict(axis=2, batch_dims=1)),
    )


@_moving("gather_nd", f"{_USUAL} bool")
def gather_nd(draw):
    return (4, 5, 6), [_computed(draw, draw.rng.integers(4, size=(3, 2, draw.size(1, 3))))], {}


@case("gather", "float32")
@case("embedding_lookup", "float32 qint8 qint8/float32 qint8/float32 qint4/float32", alike=True)
def embeddings(draw, kind):
    kind, _, result = kind.partition("/")
    table = draw.weights((9, 6), kind, 0 if result and draw.flag() else None)
    operands = [_computed(draw, [3, 8, 0, 3]), table][:: -1 if draw.name == "gather" else 1]
    return operator(operands, draw.output(result) if result else table.like())


@case("concatenation", f"{_QUANTIZED} int32 bool", alike=True)
@case("pack", f"{_QUANTIZED} int32", alike=True)
@case("matrix_set_diag", _USUAL, alike=True)
def joining(draw, kind):
    first, axis, count = draw.input((3, 4, 4), kind), draw.size(-3, 2), draw.size(1, 6)
    if draw.name == "matrix_set_diag":
        return operator([first, draw.input((3, 4), kind, like=first)], first.like())
    parts = [first] + [draw.input(first.shape, kind, like=first) for _ in range(count - 1)]
    return operator(
        parts, first.like(), axis=axis, **dict(values_count=count) if draw.name == "pack" else {}
    )


@case("concatenation", "quint8")
def scaled_concatenation(draw, kind):
    return operator([draw.input((9, n), kind) for n in (20, 31)], draw.output(kind), axis=1)


@case("unpack split split_v", f"{_QUANTIZED} int32", alike=True)
def parting(draw, kind):
    x, axis = draw.input((3, 3, 3), kind), draw.size(-3, 2)
    operands = {
        "unpack": [x],
        "split": [ints(axis), x],
        "split_v": [x, ints([1, -1, 0]), ints(axis)],
    }
    options = dict(num=3, axis=axis) if draw.name == "unpack" else dict(num_splits=3)
    return operator(operands[draw.name], [x.like()] * 3, **options)


@case("shape", "int32 int64")
@case("rank", "int32")
def shape(draw, kind):
    options = dict(out_type=kind.upper()) if draw.name == "shape" else {}
    return operator([draw.input((2, 3, 1), "float32")], draw.output(kind), **options)


@case("fill", "float32 int32 bool qint8", alike=True)
def fill(draw, kind):
    value = draw.input((), kind)
    return operator([ints([2, 3]), value], value.like())


@case("one_hot", "float32 int32 bool")
def one_hot(draw, kind):
    operands = [
        _computed(draw, [[0, 3, -1], [4, 1, 1]]),
        ints(4),
        *(draw.input((), kind) for _ in range(2)),
    ]
    return operator(operands, draw.output(kind), axis=draw.size(-1, 2))


@case("scatter_nd", "float32 int32")
def scatter_nd(draw, kind):
    operands = [_computed(draw, [[1], [3], [1]]), draw.input((3, 2), kind), ints([5, 2])]
    return operator(operands, draw.output(kind))


@case("sparse_to_dense", "float32 int64 int8")
def sparse_to_dense(draw, kind):
    values = draw.input(draw.choice((), (3,)), kind)
    operands = [
        _computed(draw, [[0, 1], [1, 0], [3, 1]]),
        ints([4, 2]),
        values,
        draw.input((), kind),
    ]
    return operator(operands, draw.output(kind))


@case("dynamic_update_slice", _USUAL, alike=True)
def dynamic_update_slice(draw, kind):
    x = draw.input((4, 5), kind)
    return operator(
        [x, draw.input((2, 3), kind, like=x), _computed(draw, draw.sizes(2, -1, 4))], x.like()
    )
