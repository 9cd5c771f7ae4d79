"""The ops inside the models of Flax and Equinox, and the pytrees in Orbax's checkpoints."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxops as ops
from jaxops.sparse import SparseTensor
from tests.support import assert_close, import_or_skip
from tests.table.entry import Data

LABELS = np.arange(12, dtype=np.int32) % 3
FEATURES = Data(0).normal(12, 3) + 2 * np.eye(3, dtype=np.float32)[LABELS]
NEIGHBOURS = np.eye(12, dtype=np.float32) + np.eye(12, k=3, dtype=np.float32)


def loss_of(scores, limit, adjacency):
    rounded = ops.quantization.fake_quant_with_min_max_vars(scores, -limit, limit)
    logits = ops.sparse.sparse_softmax(adjacency) @ rounded
    return ops.nn.sparse_softmax_cross_entropy_with_logits(logits, LABELS).loss.mean()


def adagrad():
    return ops.train.as_optax(ops.train.apply_adagrad, lr=0.5)


def test_a_flax_model_learns_its_weights_and_its_range():
    nnx = import_or_skip("flax.nnx", ImportError)  # Flax imports only beside the JAX of its time.

    class Model(nnx.Module):
        def __init__(self):
            self.linear = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
            self.limit = nnx.Param(jnp.float32(1))
            self.adjacency = nnx.Variable(SparseTensor.from_dense(NEIGHBOURS))

        def __call__(self):
            return loss_of(self.linear(FEATURES), self.limit[...], self.adjacency.get_value())

    @nnx.jit
    def step(model, optimizer):
        loss, gradients = nnx.value_and_grad(Model.__call__)(model)
        optimizer.update(model, gradients)
        return loss

    model = Model()
    optimizer = nnx.Optimizer(model, adagrad(), wrt=nnx.Param)
    losses = [step(model, optimizer) for _ in range(40)]
    assert losses[-1] < losses[0] / 4
    assert model.limit[...] > 1.5


def test_an_equinox_model_learns_its_weights_and_its_edges():
    eqx = import_or_skip("equinox")

    class Model(eqx.Module):
        linear: eqx.nn.Linear
        adjacency: SparseTensor

        def __call__(self):
            return loss_of(jax.vmap(self.linear)(FEATURES), 4.0, self.adjacency)

    @eqx.filter_jit
    def step(model, state):
        loss, gradients = eqx.filter_value_and_grad(Model.__call__)(model)
        updates, state = optimizer.update(gradients, state)
        return eqx.apply_updates(model, updates), state, loss

    model = Model(eqx.nn.Linear(3, 3, key=jax.random.key(0)), SparseTensor.from_dense(NEIGHBOURS))
    optimizer, first = optax.sgd(0.5, 0.9), model()
    state = optimizer.init(eqx.filter(model, eqx.is_inexact_array))
    for _ in range(40):
        model, state, loss = step(model, state)
    assert loss < first / 4
    assert_close(model.adjacency.indices, np.int32(np.argwhere(NEIGHBOURS)))
    assert (model.adjacency.values != 1).any()


def test_pytrees_come_back_from_orbax(tmp_path):
    ocp = import_or_skip("orbax.checkpoint")
    a, ids = SparseTensor.from_dense(NEIGHBOURS), ops.wide([2**40, -1])
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("devices",))
    rounding = ops.lite.QuantizationParams.from_range(-1.0, 3.0)
    state = dict(
        sparse=a.pad_to(30),
        sharded=ops.sparse.RowSharding(mesh, "devices").partition(a),
        ids=ids,
        table=ops.state.HashTable(np.int64, np.float32, capacity=8).insert(ids, [1.0, 2.0]),
        queue=ops.state.Queue({"reward": 0.0}, capacity=3).enqueue({"reward": 5.0}),
        rounding=rounding,
        optimizer=adagrad().init(jnp.ones(2)),
    )
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        back = checkpointer.restore(tmp_path / "state", jax.tree.map(jnp.zeros_like, state))
    assert_close(back, state, exact=True)
    assert back["table"].find(ids, 0).tolist() == [1, 2]
    assert_close(back["sharded"] @ FEATURES, a @ FEATURES)
