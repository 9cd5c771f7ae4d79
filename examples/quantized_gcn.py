"""Trains a graph convolutional network with fake quantization, then runs it on real integers."""

import argparse
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from graph_data import Graph, parse_arguments
from tqdm import trange
from training import accuracy, dropout, logging_to

import jaxops as ops
from jaxops.quantization import (
    dequantize,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_per_channel,
    quantize,
)
from jaxops.sparse import PlannedMatrix, RowSharding, ShardedSparseTensor, SparseTensor

HIDDEN = 64
DROPOUT = 0.5
WEIGHT_DECAY = 5e-4
LEARNING_RATE = 0.01
RANGE_PULL = 1e-3

Matrix = SparseTensor | PlannedMatrix | ShardedSparseTensor
Rounding = Callable[[str, jax.Array], jax.Array]


class Inputs(NamedTuple):
    adjacency: Matrix
    features: Matrix


class Params(NamedTuple):
    """Each quantized tensor has the range `[-limit, limit]`: a weight has one for each column."""

    weights: dict[str, jax.Array]
    log_limits: dict[str, jax.Array]

    def limit(self, name: str) -> jax.Array:
        return jnp.exp(self.log_limits[name])


def network(
    weights: dict[str, jax.Array], inputs: Inputs, rounding: Rounding, key: jax.Array | None = None
) -> jax.Array:
    """The logits. `rounding` sees each tensor that will be int8; a `key` turns dropout on."""
    adjacency, features = inputs
    keys = (None, None) if key is None else jax.random.split(key)
    features = features.with_values(dropout(features.values, DROPOUT, keys[0]))
    projected = rounding("projected", features @ rounding("w1", weights["w1"]))
    hidden = rounding("hidden", jax.nn.relu(adjacency @ projected))
    scores = rounding("scores", dropout(hidden, DROPOUT, keys[1]) @ rounding("w2", weights["w2"]))
    return adjacency @ scores


def fake_quant(x: jax.Array, limit: jax.Array) -> jax.Array:
    op = fake_quant_with_min_max_vars_per_channel if limit.ndim else fake_quant_with_min_max_vars
    return op(x, -limit, limit, narrow_range=True)


@jax.jit
def rounded_inputs(inputs: Inputs) -> Inputs:
    """They are the same in every step, so they are rounded once."""
    return Inputs(*(a.with_values(fake_quant(a.values, abs(a.values).max())) for a in inputs))


def fake_quant_network(params: Params, rounded: Inputs, key: jax.Array | None = None) -> jax.Array:
    return network(params.weights, rounded, lambda name, x: fake_quant(x, params.limit(name)), key)


class Int8(NamedTuple):
    """int8 levels, dense or sparse, and the real value of the level 1."""

    levels: Any
    step: jax.Array

    @classmethod
    def of(cls, x: jax.Array, limit: jax.Array) -> "Int8":
        axis = -1 if limit.ndim else None
        options: dict[str, Any] = dict(mode="SCALED", narrow_range=True)
        levels, low, high = quantize(
            x, -limit, limit, jnp.int8, axis, ensure_minimum_range=0, **options
        )
        return cls(levels, dequantize(jnp.ones(limit.shape, jnp.int8), low, high, axis, **options))

    @classmethod
    def of_sparse(cls, a: Matrix) -> "Int8":
        levels, step = cls.of(a.values, abs(a.values).max())
        return cls(a.with_values(levels), step)

    def __matmul__(self, other: "Int8") -> jax.Array:
        """Sums in int32. Only the finished sums are scaled."""
        sums = self.levels.astype(jnp.int32) @ other.levels.astype(jnp.int32)
        return sums.astype(jnp.float32) * jnp.atleast_2d(self.step * other.step)


def int8_network(params: Params, inputs: Inputs) -> jax.Array:
    def int8(name: str, x: jax.Array) -> Int8:
        return Int8.of(x, params.limit(name))

    adjacency, features = map(Int8.of_sparse, inputs)
    projected = int8("projected", features @ int8("w1", params.weights["w1"]))
    hidden = int8("hidden", jax.nn.relu(adjacency @ projected))
    return adjacency @ int8("scores", hidden @ int8("w2", params.weights["w2"]))


def normalized_inputs(graph: Graph) -> Inputs:
    scaling = scipy.sparse.diags_array(graph.adjacency.sum(axis=1) ** -0.5)
    adjacency = (scaling @ graph.adjacency @ scaling).astype(np.float32)
    return Inputs(SparseTensor.from_scipy(adjacency), SparseTensor.from_scipy(graph.features))


def initial_params(graph: Graph, key: jax.Array) -> Params:
    shapes = {"w1": (graph.features.shape[1], HIDDEN), "w2": (HIDDEN, graph.num_classes)}
    glorot, keys = jax.nn.initializers.glorot_uniform(), jax.random.split(key)
    weights = {
        name: glorot(k, shape) for (name, shape), k in zip(shapes.items(), keys, strict=True)
    }
    limits = {name: jnp.full(shape[1], 0.5) for name, shape in shapes.items()}
    limits |= {
        "projected": jnp.asarray(0.5),
        "hidden": jnp.asarray(0.5),
        "scores": jnp.asarray(2.0),
    }
    return Params(
        weights, {name: jnp.log(limit).astype(jnp.float32) for name, limit in limits.items()}
    )


def train(
    graph: Graph, inputs: Inputs, writer: ops.summary.SummaryWriter, steps: int, seed: int
) -> Params:
    initial_key, dropout_key = jax.random.split(jax.random.key(seed))
    optimizer = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, steps, alpha=0.1))

    def loss(params: Params, inputs: Inputs, key: jax.Array) -> jax.Array:
        logits = fake_quant_network(params, inputs, key)[graph.train]
        losses = ops.nn.sparse_softmax_cross_entropy_with_logits(logits, graph.labels[graph.train])
        # Clamped values push a range outwards. This small pull keeps it from staying too wide.
        widths = sum(limit.mean() for limit in params.log_limits.values())
        decay = optax.l2_loss(params.weights["w1"]).sum()
        return losses.loss.mean() + WEIGHT_DECAY * decay + RANGE_PULL * widths

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params: Params, state: Any, inputs: Inputs, i: int) -> tuple[Params, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(
            params, inputs, jax.random.fold_in(dropout_key, i)
        )
        validation = accuracy(fake_quant_network(params, inputs), graph, graph.val)
        limits = {name: params.limit(name).mean() for name in params.log_limits}
        writer.scalar("train", {"loss": value, "validation accuracy": validation}, i)
        writer.scalar("range", limits, i, every=5)
        writer.histogram("weights", params.weights, i, every=10)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    params = initial_params(graph, initial_key)
    state = optimizer.init(params)
    with trange(steps, desc="training", unit="step") as progress:
        for i in progress:
            params, state, value = step(params, state, inputs, i)
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    return params


def row_sharding(count: int) -> RowSharding:
    """It must come before any computation, which would fix the CPU's number of devices."""
    if count < 1:
        raise ValueError(f"expected at least 1, got {count}")
    jax.config.update("jax_num_cpu_devices", count)
    if count > jax.device_count():
        raise ValueError(f"there are only {jax.device_count()}")
    return RowSharding(jax.sharding.Mesh(jax.devices()[:count], ("devices",)), "devices")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--devices",
        type=int,
        default=1,
        metavar="N",
        help="spread the graph's rows over N devices, which are virtual on a CPU (default: 1)",
    )
    options, graph = parse_arguments(parser, steps=300)
    try:
        sharding = row_sharding(options.devices) if options.devices != 1 else None
    except ValueError as error:
        parser.error(f"--devices: {error}")
    print(graph)
    inputs = normalized_inputs(graph)
    if sharding:
        inputs = Inputs(*map(sharding.partition, inputs))
        print(f"adjacency entries on each device: {inputs.adjacency.nnz}")
    else:
        inputs = Inputs(*map(ops.sparse.plan, inputs))
    with logging_to(options.logdir) as writer:
        params = train(graph, rounded_inputs(inputs), writer, options.steps, options.seed)
    networks = {
        "float": lambda params, inputs: network(params.weights, inputs, lambda _, x: x),
        "fake-quant": lambda params, inputs: fake_quant_network(params, rounded_inputs(inputs)),
        "int8": int8_network,
    }
    for name, forward in networks.items():
        logits = jax.jit(forward)(params, inputs)
        print(f"{name} test accuracy {accuracy(logits, graph, graph.test):.3f}")


if __name__ == "__main__":
    main()
