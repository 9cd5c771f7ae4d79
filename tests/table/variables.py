"""TensorFlow runs only the resource form of these ops eagerly, so that stands for both."""

import numpy as np

from jaxops import Counted
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal

NOTHING = np.zeros((0, 2), np.float32)
NO_VALUE = [[1], []]


def changing(resource_op, keyword="resource"):
    def reference(tf, **arguments):
        held = tf.Variable(arguments.pop("ref" if "ref" in arguments else "resource"))
        getattr(tf.raw_ops, resource_op)(**{keyword: held.handle}, **arguments)
        return tf.raw_ops.ReadVariableOp(resource=held.handle, dtype=held.dtype)

    return reference


def reading(resource_op, keyword="resource"):
    def reference(tf, **arguments):
        held = tf.Variable(arguments.pop(keyword))
        return getattr(tf.raw_ops, resource_op)(**{keyword: held.handle}, **arguments)

    return reference


def with_resource_form(entry, resource_op):
    """`entry`, and the same for the op that says `resource` for `ref`."""

    def renamed(changes):
        def made(data):
            given = changes(data) if callable(changes) else changes
            return {"resource" if name == "ref" else name: value for name, value in given.items()}

        return made

    refused = [Refusal(renamed(refusal.changes), refusal.message) for refusal in entry.refused]
    changes = dict(sample=renamed(entry.sample), empty=renamed(entry.empty), refused=refused)
    return entry, entry.of_version(resource_op, variants=(), on_host=(), **changes)


def scatter(name):
    def integers(data):
        return dict(ref=data.integers(-99, 99, 5, 2, dtype=np.int32), updates=np.int32(-2))

    refused = [
        Refusal(dict(indices=np.int32([[0, 1], [2, 5]])), "index 5 is out of range", by_value=True),
        Refusal(dict(updates=np.ones(2, np.float32)), "updates must have shape"),
    ]
    if name == "Div":
        refused.append(Refusal(lambda d: integers(d) | dict(updates=np.int32(0)), "by zero"))
    words = dict(ref=np.array([b"a"] * 5, object), updates=np.array(b"b", object))
    entry = Entry(
        f"Scatter{name}",
        lambda data: dict(
            ref=data.normal(5, 2),
            indices=np.int32([[3, 0], [1 if name == "Update" else 3, 4]]),
            updates=data.uniform(0.5, 2, 2, 2, 2),
        ),
        dict(indices=np.int32([]), updates=NOTHING),
        refused,
        on_host=[integers, *[words, dict(indices=np.int32([[1, 1], [0, 1]]))] * (name == "Update")],
        reference=changing(f"ResourceScatter{name}"),
        exempt=NO_TENSORFLOW_GRADIENT,
    )
    return with_resource_form(entry, f"ResourceScatter{name}")


def scatter_nd(name):
    entry = Entry(
        f"ScatterNd{name}",
        lambda data: dict(
            ref=data.normal(3, 2),
            indices=np.int32([[2], [0], [1 if name == "Update" else 2]]),
            updates=data.normal(3, 2),
        ),
        dict(indices=np.zeros((0, 1), np.int32), updates=NOTHING),
        [Refusal(dict(indices=np.int32([[2], [0], [3]])), "index 3 is out of range")],
        on_host=[dict(indices=np.int32([[2], [0], [2]]))] * (name == "Update"),
        reference=changing(f"ResourceScatterNd{name}", "ref"),
        exempt=NO_TENSORFLOW_GRADIENT,
    )
    return entry, entry.of_version(f"ResourceScatterNd{name}")


def assignment(name, refusal):
    return Entry(
        name,
        lambda data: dict(ref=data.normal(3, 2), value=data.normal(3, 2)),
        dict(ref=NOTHING, value=NOTHING),
        [Refusal(dict(value=np.ones((3, 2), np.int32)), "one dtype"), *refusal],
        reference=changing(f"{name}VariableOp"),
        exempt=NO_TENSORFLOW_GRADIENT,
    )


def counted(tf, limit, ref=None, resource=None, **_):
    held = tf.Variable(resource if ref is None else ref)
    output = tf.raw_ops.ResourceCountUpTo(resource=held.handle, limit=int(limit), T=held.dtype)
    return Counted(held.read_value(), output)


def query(tf_op, keyword, reference, **more):
    return Entry(
        tf_op,
        lambda data: {keyword: data.normal(3, 2)} | more,
        {keyword: np.zeros((3, 0), np.float32) if "indices" in more else NOTHING},
        [Refusal({keyword: NO_VALUE}, "rectangular")],
        reference=reference,
        exempt=NO_TENSORFLOW_GRADIENT,
        empty_differs="indices" in more,
        differentiable=bool(more),
    )


def declaration(tf_op):
    refusal = Refusal(dict(shape=[-2]), "at least -1")
    return Entry(
        tf_op, lambda _: dict(shape=[2], dtype=np.int32), {}, [refusal], role="constructor"
    )


def is_initialized(tf, **given):
    return tf.raw_ops.VarIsInitializedOp(resource=tf.Variable(*given.values()).handle)


WRONG_SHAPE = [Refusal(dict(value=np.ones(2, np.float32)), "shape")]
FLOAT32 = np.dtype(np.float32)
COUNTER = Entry(
    "CountUpTo",
    lambda data: dict(ref=data.integers(0, 5, dtype=np.int32), limit=5),
    {},
    [Refusal(dict(ref=np.int32(5)), "count 5 has reached its limit of 5", by_value=True)],
    reference=counted,
    differentiable=False,
)
SLICE = Entry(
    "StridedSliceAssign",
    lambda data: dict(
        ref=data.normal(5, 2), begin=[1], end=[0], strides=[2], value=data.normal(2), end_mask=1
    ),
    dict(end_mask=0),
    [Refusal(dict(strides=[0]), "stride")],
    reference=changing("ResourceStridedSliceAssign", "ref"),
    exempt=NO_TENSORFLOW_GRADIENT,
)

ENTRIES = [
    *(e for name in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max") for e in scatter(name)),
    *(e for name in ("Update", "Add", "Sub") for e in scatter_nd(name)),
    assignment("Assign", WRONG_SHAPE),
    with_resource_form(assignment("Assign", []), "AssignVariableOp")[1],
    *with_resource_form(assignment("AssignAdd", WRONG_SHAPE), "AssignAddVariableOp"),
    *with_resource_form(assignment("AssignSub", WRONG_SHAPE), "AssignSubVariableOp"),
    COUNTER,
    COUNTER.of_version(
        "ResourceCountUpTo",
        sample=lambda _: dict(resource=np.int32(2), limit=5, T=np.dtype(np.int32)),
        refused=[Refusal(dict(limit=2), "reached its limit")],
    ),
    SLICE,
    SLICE.of_version("ResourceStridedSliceAssign"),
    *map(declaration, ("VariableV2", "TemporaryVariable", "VarHandleOp")),
    query("IsVariableInitialized", "ref", is_initialized),
    query("VarIsInitializedOp", "resource", is_initialized),
    query("VariableShape", "input", reading("VariableShape", "input")),
    query("ReadVariableOp", "resource", reading("ReadVariableOp"), dtype=FLOAT32),
    query("DestroyTemporaryVariable", "ref", lambda tf, ref, **_: tf.identity(ref), var_name="v"),
    query(
        "ResourceGather",
        "resource",
        reading("ResourceGather"),
        dtype=FLOAT32,
        indices=np.int32([2, 0]),
    ),
    query(
        "ResourceGatherNd",
        "resource",
        reading("ResourceGatherNd"),
        dtype=FLOAT32,
        indices=np.int32([[2]]),
    ),
    Entry(
        "DestroyResourceOp",
        lambda data: dict(resource=data.normal(2)),
        {},
        [Refusal(dict(resource=NO_VALUE), "rectangular")],
        role="constructor",
    ),
]
