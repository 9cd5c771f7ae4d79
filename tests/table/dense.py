import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal

ADD = Entry(
    "Add",
    lambda d: dict(x=d.normal(2, 3), y=d.normal(3)),
    empty=lambda d: dict(x=d.normal(0, 3)),
    variants=[
        lambda d, t=dtype: dict(x=d.normal(2, 1, dtype=t), y=d.normal(3, dtype=t))
        for dtype in (np.int8, np.int64, jnp.bfloat16, np.complex64)
    ],
    refused=[
        Refusal(dict(y=np.int32(1)), "one dtype, got x: float32 and y: int32"),
        Refusal(lambda d: dict(y=d.normal(2)), r"broadcast, got x: \(2, 3\) and y: \(2,\)"),
    ],
)

ENTRIES = [
    ADD,
    ADD.of_version("AddV2"),
    Entry(
        "Where",
        lambda d: dict(condition=d.normal(3, 4) > 0),
        empty=dict(condition=np.zeros((0, 2), bool)),
        variants=[dict(condition=np.float32([0, np.nan, -1]))],
        beyond=[dict(condition=np.bool_(True))],
        refused=[Refusal(dict(condition={}), "condition must be of a numeric type or bool")],
        differentiable=False,
    ),
    Entry(
        "SparseSoftmaxCrossEntropyWithLogits",
        lambda d: dict(features=d.normal(4, 5), labels=d.integers(0, 5, 4)),
        empty=lambda d: dict(features=d.normal(0, 5), labels=d.integers(0, 5, 0)),
        variants=[
            lambda d: dict(features=d.normal(4, 5) * 1000, labels=np.int32([0, 1, 2, 4])),
            lambda d: dict(features=d.normal(4, 5, dtype=np.float64)),
            lambda d: dict(features=d.normal(4, 5, dtype=jnp.bfloat16)),
        ],
        beyond=[lambda d: dict(features=d.normal(2, 3, 5), labels=d.integers(0, 5, 2, 3))],
        refused=[
            Refusal(dict(labels=np.int32([0, 1, 5, 2])), "label 5 is out of range", by_value=True),
            Refusal(dict(labels=np.int32([0, -1, 1, 2])), "label -1 is out of", by_value=True),
            Refusal(dict(labels=np.int32([0])), r"labels must have shape \(4,\)"),
            Refusal(lambda d: dict(labels=d.normal(4)), "labels must be of an integer type"),
            Refusal(lambda d: dict(features=d.normal(4, 0)), "at least one class"),
        ],
    ),
]
