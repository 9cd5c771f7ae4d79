import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

f32 = np.float32


def _levels(dtype=np.uint8, **shapes):
    limits = np.iinfo(dtype)
    return lambda d: {
        name: d.integers(limits.min, limits.max + 1, *shape, dtype=dtype)
        for name, shape in shapes.items()
    }


def _entry(op, sample, empty, refused, **fields):
    return Entry(op, sample, empty, refused, exact=True, quantized=True, **fields)


def _arithmetic(op, shapes, empty, refused, **fields):
    first, _ = shapes

    def sample(d):
        lows = {f"min_{name}": d.uniform(-2, -0.5) for name in shapes}
        return _levels(**shapes)(d) | lows | {f"max_{name}": d.uniform(0.5, 2) for name in shapes}

    no_width = {f"min_{first}": f32(1), f"max_{first}": f32(1)}
    refused = [
        Refusal(no_width, f"min_{first} must be less than max_{first}", by_value=True),
        Refusal({f"min_{first}": f32([0, 0])}, "must be a scalar"),
        Refusal(_levels(np.int32, **shapes), "must be of uint8 or int8"),
        Refusal(dict(Toutput=np.dtype(np.uint8)), "dtype must be int32"),
        *refused,
    ]
    return _entry(op, sample, empty, refused, differentiable=False, **fields)


def _elementwise(op):
    refused = [Refusal(_levels(y=[2]), "expected shapes that broadcast")]
    return _arithmetic(op, dict(x=[2, 3], y=[3]), _levels(x=[0], y=[0]), refused)


def _parts(*shapes, dtype=np.uint8):
    return lambda d: dict(values=[_levels(dtype, part=shape)(d)["part"] for shape in shapes])


ENTRIES = [
    _elementwise("QuantizedAdd"),
    _elementwise("QuantizedMul"),
    _arithmetic(
        "QuantizedMatMul",
        dict(a=[2, 3], b=[3, 4]),
        _levels(a=[0, 3]),
        [
            Refusal(dict(transpose_a=True), "the inner sizes of a and b differ: 2 and 3"),
            Refusal(_levels(a=[3]), "a and b must be matrices"),
        ],
        on_host=[
            lambda d: _levels(a=[3, 2], b=[4, 3])(d) | dict(transpose_a=True, transpose_b=True)
        ],
    ),
    _entry(
        "QuantizedConcat",
        lambda d: dict(
            _parts([2, 3], [2, 1])(d),
            concat_dim=1,
            input_mins=list(d.uniform(-2, -0.5, 2)),
            input_maxes=list(d.uniform(0.5, 2, 2)),
        ),
        _parts([2, 0], [2, 1]),
        [
            Refusal(dict(concat_dim=0), "may differ only along axis 0"),
            Refusal(dict(concat_dim=2), "concat_dim 2 is out of range"),
            Refusal(dict(input_mins=[0.0]), "must be equally long"),
            Refusal(dict(input_mins=list(f32([0, 9]))), "must not exceed", by_value=True),
        ],
        empty_differs=True,
        float32_inside=True,
    ),
    _entry(
        "QuantizedReshape",
        lambda d: dict(
            _levels(tensor=[2, 3])(d), shape=[-1, 2], input_min=f32(-1), input_max=d.uniform(1, 2)
        ),
        lambda d: dict(_levels(tensor=[0, 3])(d), shape=[-1, 0]),
        [
            Refusal(dict(shape=[-1, 4]), "do not fit shape"),
            Refusal(dict(shape=[-1, -1]), "at most once"),
            Refusal(dict(input_min=f32(9)), "must not exceed", by_value=True),
        ],
        float32_inside=True,
    ),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "QuantizedConcat", "QuantizedReshape")
