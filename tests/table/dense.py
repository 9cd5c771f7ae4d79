import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal

ENTRIES = [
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
