import numpy as np

from jaxops.nn import Moments
from tests.table.entry import Refusal
from tests.table.python_api import composed

f32 = np.float32
NO_ROWS = np.zeros((0, 3), f32)
NOT_FLOAT = Refusal(dict(x=np.int32([[1]])), "x must be of a (real )?floating-point")

ENTRIES = [
    composed(
        "nn.moments",
        lambda d: dict(x=d.normal(2, 3), axes=[1]),
        dict(x=NO_ROWS),
        [NOT_FLOAT, Refusal(dict(axes=[1, -1]), "axes must not name an axis twice")],
        on_host=[lambda d: dict(x=d.normal(2, 3) + 1e4, axes=[0, -1], keepdims=True)],
        reference=lambda tf, **arguments: Moments(*tf.nn.moments(**arguments)),
    ),
    composed(
        "nn.l2_normalize",
        lambda d: dict(x=d.normal(2, 3), axis=1),
        dict(x=NO_ROWS),
        [NOT_FLOAT, Refusal(dict(axis=2), "axis 2 is out of range")],
        on_host=[
            dict(x=f32([[0, 0, 0], [1e-7, 0, 0]])),
            lambda d: dict(x=d.normal(2, 3, dtype=np.complex64), axis=None),
        ],
    ),
    composed(
        "nn.sigmoid_cross_entropy_with_logits",
        lambda d: dict(labels=d.uniform(0, 1, 2, 3), logits=d.normal(2, 3) * f32([0, 1, 4])),
        dict(labels=NO_ROWS, logits=NO_ROWS),
        [
            Refusal(dict(labels=f32([1, 0, 1])), "expected equal shapes"),
            Refusal(dict(labels=np.ones((2, 3), np.int32)), "labels must be of a real floating"),
        ],
        on_host=[dict(labels=f32([[0] * 3, [1] * 3]), logits=f32([[-200, 20, 200]] * 2))],
    ),
    composed(
        "sequence_mask",
        lambda d: dict(lengths=d.integers(-1, 5, 3, 2, dtype=np.int32), maxlen=3),
        dict(maxlen=0),
        [
            Refusal(dict(maxlen=-1), "maxlen must be at least 0"),
            Refusal(dict(lengths=f32([1])), "lengths must be of an integer type"),
        ],
        on_host=[dict(maxlen=None, dtype=np.dtype(f32)), dict(lengths=np.int32(-2), maxlen=None)],
        differentiable=False,
    ),
]
