"""The real runtimes, and random layers to hold against them."""

import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from jaxops import lite
from tests.lite.networks import unpacked
from tests.support import import_or_skip

RUNTIMES = ("xnnpack", "reference", "micro")


def interpreter(data, runtime, shapes=(), **options):
    module = import_or_skip("ai_edge_litert.interpreter")
    resolver = (
        module.OpResolverType.AUTO if runtime == "xnnpack" else module.OpResolverType.BUILTIN_REF
    )
    made = module.Interpreter(model_content=data, experimental_op_resolver_type=resolver, **options)
    for details, shape in zip(made.get_input_details(), shapes, strict=False):
        made.resize_tensor_input(details["index"], shape)
    made.allocate_tensors()
    return made


def session(runtime, data):
    """A function that runs a model's bytes, and keeps its state from call to call."""
    if runtime == "micro":
        micro = import_or_skip("tflite_micro.python.tflite_micro.runtime").Interpreter
        micro = micro.from_bytes(data, arena_size=2**25)
        count = len(unpacked(data).subgraphs[0].outputs)
    else:
        litert = interpreter(data, runtime)

    def call(*arrays):
        if runtime == "micro":
            for place, array in enumerate(arrays):
                micro.set_input(array, place)
            micro.invoke()
            return [micro.get_output(place).copy() for place in range(count)]
        for details, array in zip(litert.get_input_details(), arrays, strict=True):
            litert.set_tensor(details["index"], array)
        litert.invoke()
        return [litert.get_tensor(details["index"]) for details in litert.get_output_details()]

    return call


def run_in(runtime, data, *inputs):
    """The outputs of a model's bytes. Inputs with more examples than it takes are looped over."""
    main, once = unpacked(data).subgraphs[0], session(runtime, data)
    inputs = [np.asarray(x) for x in inputs]
    if inputs[0].shape == tuple(main.tensors[main.inputs[0]].shape):
        outputs = once(*inputs)
    else:
        results = [once(*(x[None] for x in example)) for example in zip(*inputs, strict=True)]
        outputs = [np.concatenate(parts) for parts in zip(*results, strict=True)]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def listed(outputs):
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def assert_agree(got, want):
    """Integers are equal, and floats agree to the rounding of the largest of them."""
    for place, (ours, theirs) in enumerate(zip(listed(got), listed(want), strict=True)):
        theirs, label = np.asarray(theirs), f"output {place}"
        assert (ours.shape, ours.dtype) == (
            theirs.shape,
            jax.dtypes.canonicalize_dtype(theirs.dtype),
        )
        if theirs.dtype.kind in "fc":
            noise = 2e-5 * abs(theirs[np.isfinite(theirs)]).max(initial=0)
            assert_allclose(ours, theirs, rtol=0, atol=noise, err_msg=label)
        else:
            assert_array_equal(ours, theirs, err_msg=label)


def as_real(values, params):
    return [
        x if each is None else each.dequantize(x)
        for x, each in zip(listed(values), params, strict=True)
    ]


def stored(result):
    """A layer's result as a model gives it."""
    return result.to_integers() if isinstance(result, lite.QuantizedTensor) else result
