import jax.numpy as jnp
import numpy as np

from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

f32 = np.float32
EXPLICIT = dict(padding="EXPLICIT", explicit_paddings=[0, 0, 2, 0, 0, 1, 0, 0])
BAD_WINDOW = [
    Refusal(dict(strides=[1, 1]), "strides must be an integer or have . entries"),
    Refusal(dict(strides=0), "strides must be at least 1"),
    Refusal(dict(padding="same"), "padding must be one of SAME, VALID"),
]


def normal(dtype=f32, **shapes):
    return lambda d: {name: d.normal(*shape, dtype=dtype) for name, shape in shapes.items()}


def also(arrays, **others):
    return lambda d: arrays(d) | others


def _convolution(op, shapes, options, *, suffix="", refused=(), **fields):
    """The entries of a convolution and of its two gradients."""
    x, weights, grad = shapes
    no_x, no_grad = [0, *x[1:]], [0, *grad[1:]]
    bad_grad = [Refusal(normal(out_backprop=no_grad), "out_backprop must have shape"), *BAD_WINDOW]
    return [
        Entry(
            op,
            also(normal(input=x, filter=weights), **options),
            normal(input=no_x),
            [
                Refusal(normal(input=x[1:]), "must have rank"),
                Refusal(normal(np.float16, input=x), "operands of one dtype"),
                Refusal(normal(filter=[0, *weights[1:]]), "must cover at least one element"),
                Refusal(dict(data_format="HWC"), "data_format must be one of"),
                *BAD_WINDOW,
                *refused,
            ],
            **fields,
        ),
        Entry(
            f"{op}BackpropInput{suffix}",
            also(normal(filter=weights, out_backprop=grad), input_sizes=x, **options),
            also(normal(out_backprop=no_grad), input_sizes=no_x),
            bad_grad,
            batch=("out_backprop", "input_sizes"),
        ),
        Entry(
            f"{op}BackpropFilter{suffix}",
            also(normal(input=x, out_backprop=grad), filter_sizes=weights, **options),
            normal(input=no_x, out_backprop=no_grad),
            bad_grad,
            empty_differs=op == "DepthwiseConv2dNative",
        ),
    ]


def _with_operand(entry, op, name):
    """The version that takes an operand in place of its shape. TensorFlow runs none of these."""
    sizes = f"{name}_sizes"

    def with_array(changes):
        def arguments(d):
            given = changes(d)
            return ({name: d.normal(*given.pop(sizes))} if sizes in given else {}) | given

        return arguments

    def reference(tf, **given):
        return entry.call_tensorflow(tf, {sizes: given.pop(name).shape} | given)

    return entry.of_version(
        op,
        sample=with_array(entry.sample),
        empty=with_array(entry.empty),
        refused=[Refusal(normal(**{name: [2, 2]}), f"{name} must have rank")],
        reference=reference,
    )


def _dilation(op, **grad):
    def tied(dtype):
        shapes = dict(input=[2, 4, 3, 2], filter=[2, 2, 2], **grad)
        return lambda d: {name: d.integers(0, 2, *s, dtype=dtype) for name, s in shapes.items()}

    options = dict(strides=[1, 2, 1, 1], rates=[1, 1, 2, 1], padding="SAME")
    return Entry(
        op,
        also(normal(input=[2, 4, 3, 2], filter=[2, 2, 2], **grad), **options),
        normal(input=[0, 4, 3, 2], **{name: [0, *shape[1:]] for name, shape in grad.items()}),
        [
            Refusal(normal(filter=[2, 2, 3]), "filter must have shape"),
            Refusal(dict(rates=[2, 1, 1, 1]), "rates must be 1 for the batch"),
            *(Refusal(normal(**{name: [1]}), f"{name} must have shape") for name in grad),
        ],
        on_host=[tied(np.uint8)],
        batch=("input", *grad),
    )


def quantized_images(d):
    levels = d.integers(0, 256, 2, 5, 4, 2, dtype=np.uint8)
    return dict(input=levels, min_input=d.uniform(-2, -1), max_input=d.uniform(1, 2))


ENTRIES = [
    *_convolution(
        "Conv2D",
        ([2, 5, 4, 2], [3, 2, 2, 3], [2, 3, 4, 3]),
        dict(strides=[1, 2, 1, 1], padding="SAME"),
        variants=[also(normal(input=[2, 5, 4, 6]), dilations=[1, 1, 2, 1], **EXPLICIT)],
        on_host=[
            normal(np.int32, input=[1, 3, 3, 4], filter=[2, 2, 2, 2]),
            normal(jnp.bfloat16, input=[1, 3, 3, 2], filter=[1, 1, 2, 2]),
            also(normal(input=[1, 2, 4, 2]), padding="VALID"),
        ],
        refused=[
            Refusal(normal(input=[2, 5, 4, 3]), "2 inputs must divide the 3 channels"),
            Refusal(normal(input=[2, 5, 4, 4]), "2 groups must divide the filter's 3 outputs"),
            Refusal(dict(padding="VALID", dilations=[1, 4, 1, 1]), "does not fit"),
            Refusal(dict(strides=[1, 1, 1, 2]), "must be 1 for the batch and the channels"),
            Refusal(dict(padding="EXPLICIT"), "explicit_paddings must have 8 entries"),
            Refusal(EXPLICIT | dict(padding="SAME"), "needs padding EXPLICIT"),
            Refusal(EXPLICIT | dict(explicit_paddings=[1] * 8), "must be 0 for the batch"),
        ],
    ),
    *_convolution(
        "Conv3D",
        ([1, 3, 4, 3, 2], [2, 3, 1, 2, 2], [1, 3, 2, 3, 2]),
        dict(strides=[1, 1, 2, 1, 1], padding="SAME"),
        suffix="V2",
        refused=[Refusal(dict(padding="EXPLICIT"), "must be one of SAME, VALID, got")],
    ),
    *_convolution(
        "DepthwiseConv2dNative",
        ([2, 5, 4, 2], [3, 2, 2, 2], [2, 3, 2, 4]),
        dict(strides=[1, 2, 2, 1], **EXPLICIT),
        refused=[Refusal(normal(filter=[3, 2, 1, 2]), "the filter must have 2 inputs")],
    ),
    Entry(
        "FusedPadConv2D",
        also(
            normal(input=[1, 3, 4, 2], filter=[2, 2, 2, 3]),
            paddings=[[0, 0], [2, 1], [0, 3], [0, 0]],
            mode="REFLECT",
            strides=[1, 1, 2, 1],
            padding="SAME",
        ),
        normal(input=[0, 3, 4, 2]),
        [
            Refusal(dict(paddings=[[0, 1]] * 4), "paddings must be 0 for the batch"),
            Refusal(dict(mode="CONSTANT"), "mode must be one of"),
            Refusal(normal(filter=[2, 2, 1, 2]), "the filter must have 2 inputs"),
        ],
        on_host=[
            dict(mode="SYMMETRIC", strides=[1, 6, 6, 1], padding=p) for p in ("SAME", "VALID")
        ],
        empty_differs=True,
    ),
    Entry(
        "FusedResizeAndPadConv2D",
        also(
            normal(input=[1, 3, 4, 2], filter=[2, 2, 2, 3]),
            size=[5, 3],
            paddings=[[0, 0], [2, 1], [0, 2], [0, 0]],
            mode="REFLECT",
            strides=[1, 1, 2, 1],
            padding="SAME",
        ),
        normal(input=[0, 3, 4, 2]),
        [
            Refusal(dict(size=[0, 3]), "size"),
            Refusal(dict(paddings=[[0, 1]] * 4), "paddings must be 0 for the batch"),
        ],
        on_host=[
            dict(mode="SYMMETRIC", resize_align_corners=True, padding="VALID"),
            lambda d: dict(
                input=d.normal(1, 3, 4, 2, dtype=np.float64),
                filter=d.normal(2, 2, 2, 3, dtype=np.float64),
            ),
        ],
        empty_differs=True,
    ),
    Entry(
        "QuantizedConv2D",
        lambda d: dict(
            quantized_images(d),
            filter=d.integers(0, 256, 3, 2, 2, 3, dtype=np.uint8),
            min_filter=f32(-1),
            max_filter=d.uniform(0.5, 1),
            strides=[1, 2, 2, 1],
            padding="SAME",
        ),
        dict(input=np.zeros((0, 5, 4, 2), np.uint8)),
        [
            Refusal(dict(min_filter=f32(3)), "min_filter must be less than", by_value=True),
            Refusal(normal(input=[2, 5, 4, 2]), "must be of uint8 or int8"),
            Refusal(dict(out_type=np.dtype(np.uint8)), "dtype must be int32"),
        ],
        on_host=[dict(min_input=f32(0.5))],
        empty_differs=True,
        exact=True,
        quantized=True,
        differentiable=False,
    ),
    Entry(
        "Conv",
        also(
            normal(input=[2, 1, 5, 4, 2], filter=[3, 2, 2, 3]),
            strides=[1, 2, 1, 1],
            padding="SAME",
            batch_dims=2,
        ),
        also(normal(input=[0, 5, 4, 2]), batch_dims=1),
        [
            Refusal(dict(batch_dims=1), "input must have rank 4"),
            Refusal(normal(filter=[2, 2, 3]), "filter must have rank 4 or 5"),
            Refusal(dict(data_format="NHWC"), "data_format must be one of CHANNELS_LAST"),
            Refusal(dict(groups=2), "2 groups of 2 inputs do not make 2 channels"),
        ],
        on_host=[also(normal(filter=[1, 3, 2, 2, 3]), strides=[1, 1, 2, 1, 1], batch_dims=1)],
    ),
    _dilation("Dilation2D"),
    _dilation("Dilation2DBackpropInput", out_backprop=[2, 2, 3, 2]),
    _dilation("Dilation2DBackpropFilter", out_backprop=[2, 2, 3, 2]),
    Entry(
        "ExtractImagePatches",
        also(
            normal(images=[2, 4, 5, 2]),
            ksizes=[1, 2, 3, 1],
            strides=[1, 1, 2, 1],
            rates=[1, 2, 1, 1],
            padding="SAME",
        ),
        normal(images=[0, 4, 5, 2]),
        [Refusal(dict(ksizes=[2, 1, 1, 1]), "ksizes must be 1 for the batch"), *BAD_WINDOW],
        on_host=[also(normal(np.int8, images=[1, 4, 5, 1]), rates=[1, 1, 2, 1], padding="VALID")],
    ),
    Entry(
        "ExtractVolumePatches",
        also(
            normal(input=[2, 3, 4, 3, 2]),
            ksizes=[1, 2, 3, 2, 1],
            strides=[1, 1, 2, 1, 1],
            padding="SAME",
        ),
        normal(input=[0, 3, 4, 3, 2]),
        [Refusal(normal(input=[3, 4, 3, 2]), "input must have rank 5"), *BAD_WINDOW],
    ),
]
_NAMED = {entry.op: entry for entry in ENTRIES}
ENTRIES += [
    _with_operand(_NAMED["Conv2DBackpropInput"], "Conv2DBackpropInputV2", "input"),
    _with_operand(_NAMED["Conv2DBackpropFilter"], "Conv2DBackpropFilterV2", "filter"),
    _with_operand(_NAMED["Conv3DBackpropInputV2"], "Conv3DBackpropInput", "input"),
    _with_operand(_NAMED["Conv3DBackpropFilterV2"], "Conv3DBackpropFilter", "filter"),
]
ENTRIES = without_tensorflow_gradient(
    ENTRIES,
    "Conv",
    "FusedPadConv2D",
    "FusedResizeAndPadConv2D",
    "Dilation2DBackpropInput",
    "Dilation2DBackpropFilter",
)
