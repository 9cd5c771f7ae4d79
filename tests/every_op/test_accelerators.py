"""What an accelerator would make of every op, as far as its program shows."""

from pathlib import Path

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from tests.every_op.support import TRACEABLE, retyped, traceable, with_gradient
from tests.every_op.test_symbolic import batches, resized
from tests.support import assert_close
from tests.table.entry import for_each

MANY, MOST_STEPS = 2**14, 200

SEQUENTIAL = {
    "array.shapes": "`unravel_index` takes a step for each axis",
    "nn.ctc": "each frame needs the one before",
    "nn.ctc_decoders": "each frame of a beam search needs the one before",
    "nn.recurrent": "each step of an LSTM needs the one before",
    "sparse.edit_distance": "each token needs the one before",
    "image.suppression": "each box that is kept decides on the later ones",
    "linalg.square_root": "the Schur form is found by iteration, and solved column by column",
}
"""The modules whose ops may take a step for each element along some axis."""

UNCOUNTED = {
    "state/rows.py": "the most repeats of an id",
    "state/key_index.py": "the longest probe in a hash table",
    "array/repeats.py": "rounds of hashing, each of which settles most rows",
    "image/random_crops.py": "crops that are rejected",
    "image/scaling.py": "how far a traced scale shrinks an image beyond the size of the result",
    "math/arithmetic.py": "the bits of an exponent",
    "math/tails.py": "the terms of a continued fraction",
    "random/counts.py": "the width of a distribution, up to a limit",
    "random/candidates.py": "draws that are rejected",
    "random/draws.py": "draws that are rejected",
    "random/rejection.py": "draws that are rejected",
}
"""The files with a loop whose length is traced, and what that length depends on."""

FOLLOW_MATMUL_PRECISION = ("linalg.einsum", "linalg.products", "convolution", "nn.depthwise")
"""The modules of the only ops whose results may depend on `jax.default_matmul_precision`."""

NEED_BITS = {"Bitcast", "NextAfter"}


def trips_of(equation):
    is_loop = equation.primitive.name == "scan"
    return equation.params["length"] // max(equation.params["unroll"], 1) if is_loop else 1


def equations_on_tpu(jaxpr, repeats=1):
    """Each equation, and how often the loops of a known length around it run it."""
    for equation in jaxpr.eqns:
        yield equation, repeats
        inner = list(jaxprs_in_params(equation.params))
        if platforms := equation.params.get("branches_platforms"):
            inner = [inner[[each is None or "tpu" in each for each in platforms].index(True)]]
        for part in inner:
            yield from equations_on_tpu(part, repeats * trips_of(equation))


def steps_of(jaxpr):
    loops = ((e, n) for e, n in equations_on_tpu(jaxpr) if e.primitive.name == "scan")
    return sum(trips_of(loop) * repeats for loop, repeats in loops)


def uncounted_loops(jaxpr):
    """The file that holds each loop whose length is traced."""
    for equation, _ in equations_on_tpu(jaxpr):
        if equation.primitive.name == "while":
            path = Path(equation.params["body_jaxpr"].jaxpr.debug_info.func_filename)
            yield f"{path.parent.name}/{path.name}"


def is_loose_product(equation):
    is_product = equation.primitive.name in ("dot_general", "conv_general_dilated")
    is_float = is_product and equation.invars[0].aval.dtype.kind not in "iub"
    return is_float and "HIGHEST" not in str(equation.params["precision"])


@for_each(TRACEABLE)
def test_a_large_call_has_no_long_loop_and_asks_for_full_precision(entry):
    function, arrays = traceable(entry)
    grown = {name: MANY for names in batches(function, arrays) for name in names}
    jaxpr = with_gradient(entry, function, resized(arrays, grown))
    module = entry.function.__module__
    if not module.endswith(tuple(SEQUENTIAL)):
        assert steps_of(jaxpr) <= MOST_STEPS
        assert set(uncounted_loops(jaxpr)) <= UNCOUNTED.keys()
    if not module.endswith(FOLLOW_MATMUL_PRECISION):
        assert [e for e, _ in equations_on_tpu(jaxpr) if is_loose_product(e)] == []


@for_each(entry for entry in TRACEABLE if entry.name not in NEED_BITS)
def test_a_tpu_reads_no_bits_of_float64(entry):
    with jax.enable_x64(True):
        function, arrays = traceable(entry)
        try:
            doubles = retyped(arrays, np.float32, lambda x: x.astype(np.float64))
            jaxpr = jax.make_jaxpr(function)(doubles)
        except TypeError:  # It takes no `float64`, but may calculate with it.
            jaxpr = jax.make_jaxpr(function)(arrays)
    read = [
        equation.invars[0].aval.dtype
        for equation, _ in equations_on_tpu(jaxpr.jaxpr)
        if equation.primitive.name in ("bitcast_convert_type", "nextafter")
    ]
    assert np.float64 not in read


@for_each(TRACEABLE if jax.default_backend() != "cpu" else [])
def test_the_default_device_agrees_with_the_cpu(entry):
    function, arrays = traceable(entry)
    with jax.default_device(jax.devices("cpu")[0]):
        want = function(traceable(entry)[1])
    # Factors have their signs from the library that computes them, and `view` removes those.
    got, want = (jax.tree.map(entry.view, side) for side in (function(arrays), want))
    assert_close(got, want, exact=entry.exact, error_growth=4 * entry.error_growth)
