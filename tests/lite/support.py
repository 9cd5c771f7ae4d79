"""The real runtimes, and random layers to hold against them."""

import numpy as np

from jaxops import lite
from tests.support import import_or_skip

RUNTIMES = ("xnnpack", "reference", "micro")


def interpreter(data, runtime, **options):
    module = import_or_skip("ai_edge_litert.interpreter")
    resolver = (
        module.OpResolverType.AUTO if runtime == "xnnpack" else module.OpResolverType.BUILTIN_REF
    )
    made = module.Interpreter(model_content=data, experimental_op_resolver_type=resolver, **options)
    made.allocate_tensors()
    return made


def run_in(runtime, data, *inputs):
    """The outputs of a model's bytes. Inputs with more examples than it takes are looped over."""
    litert = interpreter(data, "reference" if runtime == "micro" else runtime)
    starts, ends = litert.get_input_details(), litert.get_output_details()
    if runtime == "micro":
        micro = import_or_skip("tflite_micro.python.tflite_micro.runtime").Interpreter
        micro = micro.from_bytes(data, arena_size=2**25)

    def once(*arrays):
        if runtime == "micro":
            for place, array in enumerate(arrays):
                micro.set_input(array, place)
            micro.invoke()
            return [micro.get_output(place).copy() for place in range(len(ends))]
        for details, array in zip(starts, arrays, strict=True):
            litert.set_tensor(details["index"], array)
        litert.invoke()
        return [litert.get_tensor(details["index"]) for details in ends]

    inputs = [np.asarray(x) for x in inputs]
    if inputs[0].shape == tuple(starts[0]["shape"]):
        outputs = once(*inputs)
    else:
        results = [once(*(x[None] for x in example)) for example in zip(*inputs, strict=True)]
        outputs = [np.concatenate(parts) for parts in zip(*results, strict=True)]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def stored(result):
    """A layer's result as a model gives it."""
    return result.to_integers() if isinstance(result, lite.QuantizedTensor) else result
