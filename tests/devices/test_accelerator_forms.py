"""Large inputs take other code on a CPU than elsewhere. Here the CPU runs both."""

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import sparse
from jaxops._src.state.rows import changed_in_turn
from jaxops._src.summary.histogram import histogram_of
from tests import accelerator
from tests.every_op.test_accelerators import steps_of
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


def pools(x):
    volumes = x[..., None]
    largest = ops.nn.max_pool(x, 9, 2, "SAME")
    return (
        with_gradients(lambda x: ops.nn.max_pool(x, 9, 2, "SAME"))(x),
        ops.nn.max_pool_with_argmax(x, 9, 3, "VALID"),
        ops.nn.max_pool_grad_grad(x, largest, x, 9, 2, "SAME"),
        with_gradients(lambda x: ops.nn.max_pool3d(x, 5, 2, "SAME"))(volumes),
        with_gradients(lambda *given: ops.nn.dilation2d(*given, 2, 1, "SAME"))(x, x[1, :9, :9]),
    )


def adagrad(table, gradient, ids):
    def step(table, gradient, lr):
        return ops.train.sparse_apply_adagrad(table, table**2, lr, gradient, ids).var

    return with_gradients(step)(table, gradient, 0.1)


def queues(priorities, **options):
    queue = ops.state.Queue((priorities[0], np.int32(0)), capacity=700, **options)
    elements, taken = (priorities, np.arange(len(priorities), dtype=np.int32)), []
    for count in (250, 1, 349, 100):  # The last `enqueue_many` finds too little room.
        queue, some = queue.enqueue_many(elements).clear_failed().dequeue_many(count)
        taken.append(some)
    return taken, queue.enqueue_many(elements).enqueue_many(elements).dequeue_many(600)[1]


IMAGES = np.round(d.normal(2, 20, 21, 3))
IMAGES[0, :3, :7], IMAGES[0, 8:] = np.nan, -np.inf
CORNERS = d.uniform(0, 1, 300, 2)
OTHERS |= {
    "large pools": (pools, IMAGES),
    "adagrad": (adagrad, DENSE[:, :4] + 0.5, d.normal(2000, 4), IDS[:2000] % 400 - 1),
    "priority queue": (lambda x: queues(x, order="priority"), IDS[:300] % 9),
    "shuffle queue": (lambda x: queues(x, order="random", key=jax.random.key(0)), IDS[:300]),
    "resize by area": (lambda x: ops.image.resize_area(x, (1, 2)), np.tile(IMAGES, (1, 15, 15, 1))),
    "antialias": (lambda x: ops.scale_and_translate(x, (2, 3), [0.1, 0.1], [0, 0]), IMAGES),
    "grouped integers": (
        lambda x, filter: ops.nn.conv2d(x, filter, 1, "SAME"),
        *(d.integers(-9, 9, *shape, dtype=np.int32) for shape in [(1, 5, 5, 600), (2, 2, 2, 300)]),
    ),
    "soft suppression": (
        lambda *given: ops.image.non_max_suppression_v5(
            *given, 200, soft_nms_sigma=0.5, pad_to_max_output_size=True
        ),
        *(np.hstack([CORNERS, CORNERS + 0.2]), d.uniform(0, 1, 300)),
    ),
}
CASES = SPARSE | OTHERS


@pytest.fixture(scope="module")
def elsewhere():
    with accelerator.forms():
        return {name: jax.jit(call)(*arguments) for name, (call, *arguments) in CASES.items()}


@pytest.mark.xdist_group("accelerator forms")
@pytest.mark.parametrize("name", CASES)
def test_the_form_for_accelerators_gives_the_same(name, elsewhere):
    function, *arguments = CASES[name]
    assert_close(elsewhere[name], jax.jit(function)(*arguments))


@pytest.mark.parametrize("name", CASES)
def test_it_has_no_long_loop(name):
    function, *arguments = CASES[name]
    assert steps_of(jax.make_jaxpr(function)(*arguments).jaxpr) <= 64


def test_an_optimizer_takes_a_step_for_each_repeat_and_not_for_each_id():
    steps = []

    def counted(rows, operands):
        jax.debug.callback(lambda: steps.append(None))
        return (rows[0] + operands,)

    ids = np.arange(COUNT, dtype=np.int32) % 2**14
    with accelerator.forms():
        (totals,) = jax.jit(changed_in_turn, static_argnums=0)(counted, (0 * ids,), ids, ids)
    assert_close(totals[: 2**14], 4 * ids[: 2**14])
    jax.effects_barrier()
    assert len(steps) == 4
