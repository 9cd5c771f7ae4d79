"""The tests that every op gets from its entry in `tests/table`: values, errors and sizes."""

import inspect
import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops as ops
from jaxops._src.base.declaration import ALIASES, DECLARATIONS
from tests.every_op.support import quick_jit
from tests.support import (
    assert_canonical,
    assert_close,
    from_tensorflow,
    is_inexact,
    is_sparse,
    tensorflow,
    to_tensorflow,
)
from tests.table import ENTRIES
from tests.table.entry import for_each, in_each_mode, of_kind, split_arrays

NOT_OPS = {
    ops.checks,
    ops.wide,
    ops.summary.read_events,
    ops.lite.load,
    ops.lite.export,
    ops.lite.convert,
    ops.saved_model.load,
    ops.saved_model.load_graph,
}
NOT_OPS |= {ops.sparse.grad, ops.sparse.value_and_grad, ops.sparse.plan, ops.train.by_rows}


@pytest.mark.quick
def test_every_public_op_has_an_entry():
    namespaces = [getattr(ops, name) for name in ops.__all__ if name != "raw_ops"]
    modules = [ops, *(member for member in namespaces if isinstance(member, types.ModuleType))]
    members = {getattr(module, name) for module in modules for name in module.__all__}
    functions = {member for member in members if isinstance(member, types.FunctionType)}
    assert functions - NOT_OPS - set(ALIASES) == {entry.function for entry in ENTRIES}
    assert set(DECLARATIONS) == {entry.op for entry in ENTRIES if entry.has_twin}


@pytest.mark.quick
@for_each(entry for entry in ENTRIES if entry.has_twin)
def test_twin_has_tensorflows_signature(entry):
    tf = tensorflow()
    ours = inspect.signature(entry.raw).parameters
    theirs = inspect.signature(getattr(tf.raw_ops, entry.op)).parameters
    if entry.kind == "random" or entry.op == "RandomShuffleQueueV2":
        assert "key" in ours
        ours = {name: ours[name] for name in ours.keys() - {"key"}}
        theirs = {name: theirs[name] for name in theirs.keys() - {"seed", "seed2", "resource"}}
    # TensorFlow finds some containers by their names, and lets some grow without a limit.
    extra = {"tensors_map", "staging_area", "staging_map", "capacity"} - theirs.keys()
    assert ours.keys() - extra == theirs.keys()
    for name, parameter in theirs.items():
        if isinstance(parameter.default, tf.DType):
            assert to_tensorflow(np.dtype(ours[name].default), entry.quantized) == parameter.default
        elif hasattr(parameter.default, "tensor_shape"):
            assert list(ours[name].default) == tf.make_ndarray(parameter.default).tolist()
        elif parameter.default is not parameter.empty:
            assert ours[name].default == parameter.default


EAGER_IN_TENSORFLOW = of_kind(ENTRIES, "device", "host", "constant", "random")


@pytest.mark.quick
@for_each(EAGER_IN_TENSORFLOW)
def test_matches_tensorflow(entry):
    assert_matches_tensorflow(entry, [(None, False)])


@for_each(EAGER_IN_TENSORFLOW)
def test_variants_match_tensorflow(entry):
    variants = [*entry.variants, *entry.on_host, *[entry.empty] * (not entry.empty_differs)]
    _, *other_cases = in_each_mode(entry, variants)
    assert_matches_tensorflow(entry, other_cases)


def assert_matches_tensorflow(entry, cases):
    tf = tensorflow()
    for changes, x64 in cases:
        with jax.enable_x64(x64):
            arguments = entry.arguments(changes)
            converted = {name: to_tensorflow(v, entry.quantized) for name, v in arguments.items()}
            theirs = entry.call_tensorflow(tf, converted)
            ours = entry.raw(**arguments)
            got, want = jax.tree.leaves(ours), list(map(from_tensorflow, tf.nest.flatten(theirs)))
            for index, output in enumerate(got):
                if isinstance(output, jax.Array):
                    want[index] = want[index].astype(
                        jax.dtypes.canonicalize_dtype(want[index].dtype)
                    )
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
        view = np.zeros_like if entry.kind == "random" else entry.view
        entry.assert_close(*(list(map(view, side)) for side in (got, want)))


@pytest.mark.quick
@for_each(ENTRIES)
def test_refuses(entry):
    assert entry.refused
    for refusal in entry.refused:
        arguments = entry.arguments(refusal.changes)
        pattern = rf"(?s)^(\w+ \()?{entry.function.__name__}\)?: .*{refusal.message}"
        with pytest.raises((TypeError, ValueError), match=pattern):
            entry.raw(**arguments)


@pytest.mark.quick
@for_each(of_kind(ENTRIES, "host"))
def test_a_host_op_refuses_tracers(entry):
    arrays, static = split_arrays(entry.arguments())
    for name in arrays:
        with pytest.raises(TypeError, match=r"runs on the host|changes something on the host"):
            jax.jit(lambda x, name=name: entry.raw(**arrays | static | {name: x}))(jnp.ones(1))


@for_each(entry for entry in ENTRIES if any(refusal.by_value for refusal in entry.refused))
def test_checks_catch_traced_values(entry):
    def first_error(changes):
        arrays, static = split_arrays(entry.arguments(changes))

        def call(arrays):
            return entry.function(**entry.traced_arguments(arrays | static))

        with ops.checks():
            return quick_jit(lambda arrays: checkify.checkify(call)(arrays)[0])(arrays).get()

    assert first_error(None) is None
    for refusal in entry.refused:
        if refusal.by_value:
            assert re.search(refusal.message, first_error(refusal.changes))


@for_each(entry for entry in ENTRIES if entry.takes_size)
def test_size(entry):
    arrays, static = split_arrays(entry.function_arguments(entry.arguments()))

    def call(size, traced):
        def function(arrays):
            return entry.function(**arrays, **static | dict(size=size))

        return (jax.jit(function) if traced else function)(arrays)

    exact = call(None, traced=False)
    check = _check_sparse_size if _sparse_parts(exact) else _check_dense_size
    needed = check(entry, exact, call)
    with pytest.raises(ValueError, match=f"{needed} entries, more than size={needed - 1}"):
        call(needed - 1, traced=False)
    with ops.checks():
        error, _ = checkify.checkify(lambda: call(needed - 1, traced=True))()
    assert f"{entry.function.__name__}: the result has {needed} entries" in error.get()
    if entry.has_twin and entry.kind == "device":
        raw_arrays, raw_static = split_arrays(entry.arguments())
        refusal = pytest.raises(ValueError, match=f"call {entry.function.__name__} with size=")
        with jax.enable_x64(True), refusal:  # Else `jit` cuts the ids, which is refused first.
            jax.jit(lambda arrays: entry.raw(**arrays, **raw_static))(raw_arrays)


def _sparse_parts(result):
    return [part for part in jax.tree.leaves(result, is_sparse) if is_sparse(part)]


def _check_sparse_size(entry, exact, call):
    def assert_same(result):
        for got, want in zip(_sparse_parts(result), _sparse_parts(exact), strict=True):
            if entry.widens:
                assert_canonical(got)
                assert np.greater_equal(got.shape, want.shape).all()
                got = ops.sparse.sparse_slice(got, [0] * got.ndim, want.shape)
            assert_close(got, want)

    assert all(part.capacity == part.nnz for part in _sparse_parts(exact))
    needed = max(part.capacity for part in _sparse_parts(exact))
    for size, traced in [(needed, True), (needed + 3, False), (needed + 3, True)]:
        result = call(size, traced)
        assert all(part.capacity == size for part in _sparse_parts(result))
        assert_same(result)
    largest = max(_sparse_parts(call(needed - 1, True)), key=lambda part: int(part.nnz))
    assert (largest.nnz, largest.capacity) == (needed, needed - 1)
    assert not is_inexact(largest.values) or np.isnan(largest.values).all()
    if entry.op == "SparseCross":
        with pytest.raises(ValueError, match="with size="):
            call(None, True)
    else:
        assert_same(call(None, True))
    return needed


def _check_dense_size(_, exact, call):
    """The first output has the size. Others have it too, or do not depend on it."""
    parts = jax.tree.leaves(exact)
    needed = len(parts[0])
    for size, traced in [(needed, True), (needed + 3, False), (needed + 3, True)]:
        value, count = call(size, traced)
        assert (count, len(jax.tree.leaves(value)[0])) == (needed, size)
        for got, want in zip(jax.tree.leaves(value), parts, strict=True):
            assert_close(got[: len(want)], want)
            assert set(np.ravel(got[len(want) :])) in ({0}, {-1}, set())
    value, count = call(needed - 1, True)
    first = jax.tree.leaves(value)[0]
    assert (count, len(first)) == (needed, needed - 1)
    assert not is_inexact(first) or np.isnan(first).all()
    with pytest.raises(ValueError, match="with size="):
        call(None, True)
    return needed
