"""Comparisons, and TensorFlow as the oracle."""

import functools
import warnings

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops.sparse import SparseTensor

_TOLERANCES = {"bfloat16": 2e-2, "float16": 4e-3, "float32": 2e-6, "float64": 1e-13}
_QUANTIZED = {
    "int8": "qint8",
    "uint8": "quint8",
    "int16": "qint16",
    "uint16": "quint16",
    "int32": "qint32",
}


def import_or_skip(name, failure=ModuleNotFoundError):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip(name, exc_type=failure)


@functools.cache
def tensorflow():
    """Skips the test where TensorFlow is not installed."""
    tf = import_or_skip("tensorflow")
    tf.config.set_visible_devices([], "GPU")
    return tf


def to_tensorflow(value, quantized=False):
    """An argument for `tf.raw_ops`. With `quantized`, integer arrays and dtypes become `qint`."""
    tf = tensorflow()
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return [to_tensorflow(item, quantized) for item in value]
    if is_sparse(value):
        values = value.values if tf.is_tensor(value.values) else np.asarray(value.values)
        return tf.SparseTensor(np.asarray(value.indices, np.int64), values, value.shape)
    if isinstance(value, np.dtype):
        return tf.as_dtype(_QUANTIZED.get(value.name, value) if quantized else value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if quantized and value.dtype.name in _QUANTIZED:
        return tf.bitcast(value, tf.as_dtype(_QUANTIZED[value.dtype.name]))
    return tf.constant(value, tf.as_dtype(value.dtype))


def from_tensorflow(tensor):
    tf = tensorflow()
    if tensor.dtype.is_quantized:
        tensor = tf.bitcast(tensor, tf.as_dtype(tensor.dtype.name[1:]))
    value = tf.convert_to_tensor(tensor).numpy()
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)


def call_tensorflow(tf_op, arguments, quantized=False):
    """The outputs of `tf.raw_ops.<tf_op>` as a flat list of NumPy arrays."""
    tf = tensorflow()
    converted = {name: to_tensorflow(value, quantized) for name, value in arguments.items()}
    return [from_tensorflow(t) for t in tf.nest.flatten(getattr(tf.raw_ops, tf_op)(**converted))]


def is_inexact(array):
    return (
        hasattr(array, "dtype")
        and array.dtype != object
        and jnp.issubdtype(array.dtype, jnp.inexact)
    )


def assert_close(got, want, *, exact=False, error_growth=1):
    """Holds two pytrees to the same shapes, dtypes and values. Padding does not count."""
    got, want = (jax.tree.map(_trimmed, tree, is_leaf=is_sparse) for tree in (got, want))
    chex.assert_trees_all_equal_structs(got, want)
    for actual, expected in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if not is_inexact(expected):
            np.testing.assert_array_equal(actual, expected)
            continue
        tolerance = 0 if exact else _TOLERANCES[jnp.finfo(expected.dtype).dtype.name]
        tolerance *= error_growth
        actual, expected = actual.astype(complex), expected.astype(complex)
        scale = abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


def assert_canonical(a):
    indices, nnz = np.asarray(a.indices), int(a.nnz)
    assert indices.shape == (a.capacity, a.ndim)
    assert indices.dtype == jax.dtypes.canonicalize_dtype(np.int64) == a.nnz.dtype
    assert nnz <= a.capacity
    stored = [tuple(index) for index in indices[:nnz].tolist()]
    assert stored == sorted(set(stored))
    assert ((indices[:nnz] >= 0) & (indices[:nnz] < np.array(a.dense_shape))).all()
    assert (indices[nnz:] == np.array(a.dense_shape)).all()
    assert not any(np.asarray(a.values)[nnz:])


def is_sparse(value):
    return isinstance(value, SparseTensor)


def temporary_mib(function, *args):
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = jax.jit(function).lower(*args).compile()
    return compiled.memory_analysis().temp_size_in_bytes / 2**20


def _trimmed(value):
    if not is_sparse(value):
        return value
    assert_canonical(value)
    return value.trim()
