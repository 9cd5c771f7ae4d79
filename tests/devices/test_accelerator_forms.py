"""Large inputs take other code on a CPU than elsewhere. Here the CPU runs both."""

import re

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import sparse
from jaxops._src.summary.histogram import histogram_of
from tests.support import assert_close
from tests.table.entry import Data

SHAPE, COUNT = (500, 600), 2**16
d = Data(0)
INDICES = [np.int32(d.pattern(SHAPE, COUNT)) for _ in range(2)]
VALUES, DENSE = d.integers(-3, 4, COUNT, dtype=np.float32), np.round(d.normal(600, 64))
IDS = d.integers(0, 600, COUNT, dtype=np.int32)


def matrix(indices, values):
    return sparse.SparseTensor(indices, values, SHAPE, canonical=True)


def with_gradients(function):
    def both(*args):
        result, backward = jax.vjp(function, *args)
        return result, backward(result.round())

    return both


def product(indices, values, dense):
    return with_gradients(lambda v, x: matrix(indices, v) @ x)(values, dense)


def softmax(indices, values):
    return jax.value_and_grad(lambda v: sparse.sparse_softmax(matrix(indices, v)).values[7])(values)


def bags(table, ids, segments):
    return with_gradients(lambda t: sparse.sparse_segment_sum(t, ids, segments, num_segments=500))(
        table
    )


def fake_quant(x):
    return with_gradients(ops.quantization.fake_quant_with_min_max_vars)(x, -1.0, 254.0)


def table(keys):
    filled = ops.state.HashTable(np.int32, np.int32, capacity=COUNT).insert(keys, -keys)
    return filled.size, filled.find(keys + 300, 1)


SPARSE = {
    "product": (product, INDICES[0], VALUES, DENSE),
    "sampled product": (
        lambda i, v, x: sparse.sampled_matmul(matrix(i, v), x[:500], x.T),
        *(INDICES[0], VALUES, DENSE),
    ),
    "bags": (bags, DENSE, IDS, INDICES[0][:, 0]),
    "softmax": (softmax, INDICES[0], VALUES),
    "sort": (lambda i, v: sparse.SparseTensor(i[::-1], v, SHAPE).T, INDICES[0], VALUES),
    "add": (lambda i, j, v: matrix(i, v) + matrix(j, v), *INDICES, VALUES),
    "from dense": (sparse.SparseTensor.from_dense, DENSE),
    "retain": (lambda i, v: matrix(i, v).retain(v > 0), INDICES[0], VALUES),
}
OTHERS = {
    "fake quant": (fake_quant, np.resize(VALUES, (1024, 512))),
    "histogram": (histogram_of, np.tile(VALUES, 2)),
    "cumsum": (ops.math.cumsum, IDS),
    "partition": (lambda x: ops.dynamic_partition(x, x % 3, 3, size=COUNT), IDS),
    "last write": (lambda x, i, v: ops.scatter_update(x[:, 0], i, v), DENSE, IDS, VALUES),
    "hash table": (table, IDS),
}


@pytest.mark.parametrize("name", SPARSE | OTHERS)
def test_the_form_for_accelerators_gives_the_same(name, monkeypatch):
    function, *arguments = (SPARSE | OTHERS)[name]
    want = jax.jit(function)(*arguments)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, default, **_: default(*args))
    jax.clear_caches()
    try:
        got = jax.jit(function)(*arguments)
    finally:
        jax.clear_caches()
    assert_close(got, want)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", SPARSE)
def test_sparse_kernels_have_no_long_loop_there(name, platform):
    function, *arguments = SPARSE[name]
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    trips = re.findall(r"stablehlo\.while.*\n\s*cond {\n.*constant dense<(\d+)>", text)
    assert len(trips) == text.count("stablehlo.while")
    assert sum(map(int, trips)) <= 64
    assert "callback" not in text
