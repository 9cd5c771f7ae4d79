import inspect

import numpy as np

import jaxops as ops
from jaxops._src.base.declaration import DECLARATIONS
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal

SETTINGS = dict(
    alpha=0.1,
    beta=0.9,
    beta1=0.9,
    beta1_power=0.81,
    beta2=0.99,
    beta2_power=0.9801,
    epsilon=1e-3,
    l1=0.2,
    l2=0.1,
    l2_shrinkage=0.02,
    logbase=0.7,
    lr=0.5,
    lr_power=-0.5,
    momentum=0.8,
    rho=0.9,
    sign_decay=0.5,
)
SQUARES = ("accum", "accum_update", "gradient_squared_accumulator", "ms", "v", "vhat")
FLAGS = dict(use_nesterov=True, update_slots=False, multiply_linear_by_lr=True)
RULES = [name for name in ops.raw_ops.__all__ if "Apply" in name and "Accumulator" not in name]
# The other rules share their checks with these.
CHECKED = ("ApplyAdam", "ApplyFtrlV2", "SparseApplyAdagrad")


def parameters(tf_op):
    return inspect.signature(getattr(ops.raw_ops, tf_op)).parameters


def variables(tf_op):
    result = inspect.signature(DECLARATIONS[tf_op].function, eval_str=True).return_annotation
    return getattr(result, "_fields", ("var",))


def sample(tf_op, data):
    def argument(name):
        if name in variables(tf_op):
            return data.uniform(1, 2, 5, 2) if name in SQUARES else data.uniform(-0.5, 0.5, 5, 2)
        if name == "indices":
            return np.int32([3, 0, 3, 4, 3, 0])
        if name in ("grad", "delta"):
            return data.normal(6 if "Sparse" in tf_op else 5, 2)
        return np.int64(3) if name == "global_step" else np.float32(SETTINGS[name])

    required = [name for name, p in parameters(tf_op).items() if p.default is p.empty]
    return {name: argument(name) for name in required}


def on_variables(tf, tf_op, arguments):
    """Only the resource form of a rule runs eagerly."""
    held = {name: tf.Variable(arguments[name]) for name in variables(tf_op)}
    handles = {name: variable.handle for name, variable in held.items()}
    getattr(tf.raw_ops, "Resource" + tf_op.removeprefix("Resource"))(**arguments | handles)
    values = [variable.read_value() for variable in held.values()]
    result = inspect.signature(DECLARATIONS[tf_op].function, eval_str=True).return_annotation
    return result(*values) if len(values) > 1 else values[0]


def entry(tf_op):
    names = parameters(tf_op)
    gradient = "delta" if "delta" in names else "grad"
    rate = "lr" if "lr" in names else "alpha"
    refused = [
        Refusal({gradient: np.zeros((5, 3), np.float32)}, "grad must have shape"),
        Refusal({rate: np.ones(2, np.float32)}, f"{rate} must be a scalar"),
        Refusal({rate: np.float16(1)}, "one dtype"),
    ]
    empty = dict.fromkeys([*variables(tf_op), gradient], np.zeros((0, 2), np.float32))
    if "indices" in names:
        empty = dict(grad=empty["grad"], indices=np.int32([]))
        beyond = dict(indices=np.int32([0, 1, 2, 3, 4, -1]))
        refused.append(Refusal(beyond, "index -1 is out of range", by_value=tf_op in CHECKED))
    variants = [{flag: value} for flag, value in FLAGS.items() if flag in names]
    if "Ftrl" in tf_op:
        variants.append(dict(lr_power=np.float32(-0.3)))
        refused.append(Refusal(dict(lr=np.float32(0)), "lr must be positive", tf_op in CHECKED))
        refused.append(Refusal(dict(lr_power=np.float32(1)), "lr_power must not be positive"))
    return Entry(
        tf_op,
        lambda data: sample(tf_op, data),
        empty,
        refused,
        variants=variants,
        reference=lambda tf, **arguments: on_variables(tf, tf_op, arguments),
        exempt=NO_TENSORFLOW_GRADIENT,
        is_version=tf_op.startswith("Resource"),
    )


def shrunk_in_place(tf, weights, l1, l2):
    """The op takes only reference variables, so this is its formula."""
    return [tf.sign(part) * tf.maximum(abs(part) - l1 / l2, 0) for part in weights]


def tiles_summed(tf, input, multiples):
    source = tf.zeros(np.array(input.shape) // multiples)
    with tf.GradientTape() as tape:
        tape.watch(source)
        tiled = tf.tile(source, multiples)
    return tape.gradient(tiled, source, input)


ENTRIES = [
    *map(entry, RULES),
    Entry(
        "SdcaShrinkL1",
        lambda data: dict(weights=[data.normal(4), data.normal(2, 2)], l1=0.3, l2=0.5),
        dict(weights=[np.float32([])]),
        [Refusal(dict(l2=0.0), "l2 must be positive")],
        reference=shrunk_in_place,
    ),
    Entry(
        "TileGrad",
        lambda data: dict(input=data.normal(4, 6), multiples=[2, 3]),
        dict(input=np.zeros((0, 6), np.float32)),
        [Refusal(dict(multiples=[3, 3]), "must divide")],
        reference=tiles_summed,
    ),
    Entry(
        "PreventGradient",
        lambda data: dict(input=data.normal(3)),
        dict(input=np.float32([])),
        [Refusal(dict(input=[[1], []]), "rectangular")],
        differentiable=False,
    ),
    Entry(
        ops.train.as_optax,
        lambda _: dict(rule=ops.train.apply_adagrad, lr=0.1),
        {},
        [
            Refusal(dict(rule=ops.math.add), "must be an optimizer rule"),
            Refusal(dict(initial=dict(m=0)), r"the slots are \['accum'\]"),
            Refusal(dict(rule=ops.train.apply_momentum), "missing a required argument: 'momentum'"),
            Refusal(dict(rho=0.9), "unexpected keyword argument 'rho'"),
        ],
        role="constructor",
    ),
]
