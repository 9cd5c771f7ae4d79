"""A name that TensorFlow's Python API has too gives TensorFlow's answer, or says how to call it."""

import functools
import inspect
import operator
import types

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.same_name import arrays, networks, preprocessing, texts
from tests.same_name.call import X
from tests.same_name.programs import PROGRAMS
from tests.support import assert_close, from_tensorflow, is_sparse, tensorflow, to_tensorflow

CALLS = arrays.CALLS | networks.CALLS | preprocessing.CALLS | texts.CALLS

ELSEWHERE = {
    "dtypes.as_string": "strings.as_string",
    "math.check_numerics": "debugging.check_numerics",
    "quantized_concat": "quantization.quantized_concat",
    "sparse.embedding_lookup_sparse": "nn.embedding_lookup_sparse",
}
"""The names that TensorFlow keeps in another namespace."""

ABSTRACT = {"Iterator", "SummaryWriter"}
"""TensorFlow's classes of these names cannot be called."""

QUANTIZED = {"dequantize", "quantize", "quantized_concat"}


@functools.cache
def shared_names():
    """For each name, its pairs of functions: one for each namespace that has it."""
    tf, paths = tensorflow(), dict(ELSEWHERE)
    for outer in set(ops.__all__) - {"raw_ops"}:
        if not isinstance(member := getattr(ops, outer), types.ModuleType):
            paths |= {outer: outer} if hasattr(tf, outer) else {}
        elif hasattr(tf, outer):
            names = (name for name in member.__all__ if hasattr(getattr(tf, outer), name))
            paths |= {f"{outer}.{name}": f"{outer}.{name}" for name in names}
    pairs = {}
    for ours, theirs in paths.items():
        pair = operator.attrgetter(ours)(ops), operator.attrgetter(theirs)(tf)
        pairs.setdefault(ours.rpartition(".")[2], set()).add(pair)
    return pairs


def arrays_in(result):
    """A result of either library as a flat list of arrays, in the types that a device has."""
    tf = tensorflow()
    if isinstance(result, dict):
        return arrays_in(sorted(result.items()))
    if isinstance(result, list | tuple):
        return [array for part in result for array in arrays_in(part)]
    if is_sparse(result) or isinstance(result, tf.SparseTensor):
        a = result.trim() if is_sparse(result) else result
        return arrays_in([a.indices, a.values, np.asarray(a.dense_shape)])
    if isinstance(result, bytes | str):
        return [np.array(result, object)]
    array = from_tensorflow(result) if tf.is_tensor(result) else np.asarray(result)
    is_text = array.dtype == object
    return [array if is_text else array.astype(jax.dtypes.canonicalize_dtype(array.dtype))]


def by_position(function):
    """The names of the parameters that take a position, up to TensorFlow's `name`."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return names[: names.index("name")] if "name" in names else names


def test_no_shared_name_lacks_a_case():
    in_programs = " ".join(PROGRAMS.values()).split()
    alone = {"ResizeMethod", "gradients", "print", "load"}  # `tests/saved_model` has `load`.
    assert set(shared_names()) == {*CALLS, *in_programs, *ABSTRACT, *alone}


@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    for ours, theirs in shared_names()[name]:
        for call in CALLS[name]:
            convert = functools.partial(to_tensorflow, quantized=name in QUANTIZED)
            keywords = {keyword: convert(value) for keyword, value in call.kwargs.items()}
            want = theirs(*map(convert, call.args), **keywords)
            if call.message:
                with pytest.raises((TypeError, ValueError), match=f"^{name}: .*{call.message}"):
                    ours(*call.args, **call.kwargs)
                continue
            got = ours(*call.args, **call.kwargs)
            got = getattr(got, call.field) if call.field else got
            assert_close(*(arrays_in(call.view(each)) for each in (got, want)), error_growth=5)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_program(program, tmp_path):
    got, want = (arrays_in(program(library, tmp_path)) for library in (ops, tensorflow()))
    assert_close(got, want, exact=True)


def test_resize_methods_have_tensorflows_names():
    theirs = vars(tensorflow().image.ResizeMethod)
    assert vars(ops.image.ResizeMethod()) == {k: v for k, v in theirs.items() if k.isupper()}


def test_gradients_asks_for_a_function():
    with pytest.raises(TypeError, match="function must be callable"):
        ops.gradients(X * 2, X)


def test_print_writes_a_line_to_stderr(capfd):
    for library in (ops, tensorflow()):
        library.print("text")
        jax.effects_barrier()
        assert capfd.readouterr() == ("", "text\n")


def test_each_position_that_both_take_has_a_case():
    untried = []
    for name, calls in CALLS.items():
        for ours, theirs in shared_names()[name]:
            if by_position(ours)[:1] != ["key"]:
                pairs = list(zip(by_position(ours), by_position(theirs), strict=False))
                tried = max(len(call.args) for call in calls)
                untried += [(name, *pair) for pair in pairs[tried:]]
    assert untried == []


def test_a_position_that_only_tensorflow_takes_is_answered_with_the_signature():
    for name in CALLS:
        for ours, theirs in shared_names()[name]:
            if len(by_position(theirs)) > len(names := by_position(ours)) and name != "einsum":
                with pytest.raises(TypeError, match=f"^{name}: .*{'.*'.join(names)}"):
                    ours(*[None] * (len(names) + 1))


def test_options_of_one_name_have_one_default():
    """TensorFlow's `None` stands for a value, which the calls without that option compare."""
    differences = []
    for name, pairs in shared_names().items():
        for pair in pairs:
            ours, theirs = (inspect.signature(function).parameters for function in pair)
            for option in ours.keys() & theirs.keys():
                defaults = [each[option].default for each in (ours, theirs)]
                if not any(
                    default is None or default is inspect.Parameter.empty for default in defaults
                ):
                    defaults = [x.__name__ if inspect.isfunction(x) else x for x in defaults]
                    differences += [(name, option)] * (defaults[1] != defaults[0])
    assert differences == []
