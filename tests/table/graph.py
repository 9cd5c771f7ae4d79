"""TensorFlow 1's plumbing."""

import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal

INDEX = [[7, 0, 1], [9, 1, 3]]


def plumbing(op, sample, changes, message, untransformed=None, **options):
    if untransformed:
        options["exempt"] = {"transformed": untransformed}
    sampler = sample if callable(sample) else lambda _: sample
    return Entry(op, sampler, {}, [Refusal(changes, message)], role="graph", **options)


def passing(op, name, sample, refusal, **options):
    return Entry(op, lambda data: {name: sample(data)}, {}, [refusal], **options)


def first_live(tf, inputs):
    return ops.Merged(inputs[0], tf.constant(0))


def unbatched(tf, batched_tensor, **_):
    """TensorFlow's op keeps the other request's rows in a global store."""
    return tf.gather(batched_tensor, [1, 2])


SWITCH = Entry(
    "Switch",
    lambda data: dict(data=data.normal(2), pred=np.bool_(data.integers(0, 2))),
    dict(data=np.zeros(0, np.float32)),
    [Refusal(dict(pred=[True]), "pred must be a scalar")],
    role="state",
)
NEXT = passing(
    "NextIteration",
    "data",
    lambda data: data.normal(2),
    Refusal(dict(data=[[1], []]), "rectangular"),
    reference=lambda tf, data: tf.identity(data),
)

ENTRIES = [
    SWITCH,
    SWITCH.of_version("RefSwitch"),
    NEXT,
    NEXT.of_version("RefNextIteration"),
    passing(
        "Merge",
        "inputs",
        lambda data: [data.normal(2), data.normal(2)],
        Refusal(dict(inputs=[[1], [1, 2]]), "equal shapes"),
        reference=first_live,
    ),
    passing(
        "LoopCond",
        "input",
        lambda _: np.True_,
        Refusal(dict(input=1), "input must be of bool"),
        differentiable=False,
    ),
    Entry(
        "RefSelect",
        lambda d: dict(index=d.integers(0, 2, dtype=np.int32), inputs=[d.normal(2), d.normal(2)]),
        dict(inputs=[np.zeros(0, np.float32)] * 2),
        [Refusal(dict(index=np.int32(-1)), "index -1 is out of range", by_value=True)],
        reference=lambda tf, index, inputs: tf.gather(tf.stack(inputs), index),
    ),
    Entry(
        "PlaceholderWithDefault",
        lambda data: dict(input=data.normal(2), shape=[None]),
        dict(input=np.zeros(0, np.float32)),
        [Refusal(dict(shape=[3]), "input must have shape")],
    ),
    Entry(
        "Unbatch",
        lambda d: dict(batched_tensor=d.normal(4, 2), batch_index=INDEX, id=9, timeout_micros=0),
        dict(batched_tensor=np.zeros((4, 0), np.float32)),
        [Refusal(dict(id=8), "id 8 needs one range")],
        reference=unbatched,
    ),
    plumbing(
        "UnbatchGrad",
        lambda d: dict(original_input=d.normal(3), batch_index=INDEX, grad=d.normal(1), id=7),
        dict(id=9),
        "grad must have shape",
    ),
    plumbing(
        "Batch",
        lambda d: dict(
            in_tensors=[d.normal(2)],
            num_batch_threads=1,
            max_batch_size=2,
            batch_timeout_micros=0,
            grad_timeout_micros=0,
        ),
        dict(max_batch_size=1),
        "from 1 to 1 rows, got 2",
        "its index must stay concrete for unbatch, so it cannot leave a trace",
    ),
    plumbing(
        "Placeholder",
        dict(dtype=np.float32),
        {},
        "shape is needed",
        "it makes a type, and takes no array",
    ),
    plumbing("GetSessionHandleV2", dict(value=1), dict(value="a"), "value must be of"),
    plumbing("GetSessionTensor", dict(handle=1, dtype=np.int32), {}, "from get_session_handle"),
    plumbing("DeleteSessionTensor", dict(handle=1), {}, "from get_session_handle"),
    plumbing(
        "Assert",
        dict(condition=False, data=["{x}"]),
        {},
        r"failed: \[{x}\]",
        "it has no result; tests/graph traces its check",
    ),
    plumbing("PrintV2", dict(input="a"), dict(output_stream="tty"), "output_stream must be one"),
    plumbing("Abort", {}, dict(error_msg=1), "error_msg"),
    plumbing("Timestamp", {}, dict(unit="ms"), "unknown arguments"),
    plumbing(
        ops.gradients,
        dict(function=1.0, xs=1.0),
        {},
        "function must be callable",
        "it is a transformation itself, and takes a function",
    ),
]
