"""Memory and traffic per device, read from programs that are compiled and never run.

`python -m benchmarks.devices` makes its own virtual devices, and so runs alone.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jaxops as ops
from jaxops.sparse import RowSharding, ShardedSparseTensor

COUNTS = (8, 64)
EDGES, NODES, WIDTH = 2**30, 2**24, 64
ROWS, BATCH = 2**30, 2**16


def programs(sharding: RowSharding) -> Iterator[tuple[str, Any]]:
    def spread(*shape: int, dtype: Any = np.float32) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding.named)

    def loss(values: jax.Array, x: jax.Array, a: ShardedSparseTensor) -> jax.Array:
        return (ops.sparse.sparse_softmax(a.with_values(values)) @ x).var()

    def update(table: jax.Array, accum: jax.Array, ids: jax.Array, grad: jax.Array) -> Any:
        rule = ops.train.sparse_apply_adagrad
        return sharding.update(rule, table, accum, indices=ids, lr=0.1, grad=grad)

    indices, nnz = spread(EDGES, 2, dtype=np.int32), spread(sharding.count, dtype=np.int32)
    a, x = (
        ShardedSparseTensor(indices, spread(EDGES), nnz, (NODES, NODES), sharding),
        spread(NODES, WIDTH),
    )
    table, ids = spread(ROWS, WIDTH), spread(BATCH, dtype=np.int32)
    yield "`sparse_softmax(a)`", jax.jit(ops.sparse.sparse_softmax).lower(a)
    yield "`a @ x`", jax.jit(lambda a, x: a @ x).lower(a, x)
    yield "both, with gradients", jax.jit(jax.grad(loss, (0, 1))).lower(a.values, x, a)
    sampled = jax.jit(lambda a, x, y: ops.sparse.sampled_matmul(a, x, y.T))
    yield "`sampled_matmul`", sampled.lower(a, x, x)
    squares = jax.grad(lambda a, x, y: (sampled(a, x, y).values ** 2).sum(), (1, 2))
    yield "the same, with gradients", jax.jit(squares).lower(a, x, x)
    yield "`gather`", jax.jit(sharding.gather).lower(table, ids)
    donating = jax.jit(update, donate_argnums=(0, 1))
    yield "`update` by Adagrad", donating.lower(table, table, ids, spread(BATCH, WIDTH))


def traffic(text: str, count: int) -> float:
    """The bytes that a device receives if each collective goes round a ring. Elements have four.

    A permutation is one of the `count` steps of a ring of our own.
    """
    shares = {"all-gather": 1 - 1 / count, "all-reduce": 2 - 2 / count, "reduce-scatter": count - 1}
    return sum(
        4 * math.prod(map(int, re.findall(r"\d+", shape))) * shares.get(kind, count)
        for result, kind in re.findall(
            r"= (.*) (all-gather|all-reduce|reduce-scatter|collective-permute)\(", text
        )
        for shape in re.findall(r"\[([\d,]*)]", result)
    )


def main() -> None:
    jax.config.update("jax_num_cpu_devices", max(COUNTS))
    print("| program | devices | arguments | temporary | received |\n|---|---|---|---|---|")
    for count in COUNTS:
        mesh = jax.sharding.Mesh(jax.devices("cpu")[:count], ("devices",))
        for name, lowered in programs(RowSharding(mesh, "devices")):
            compiled = lowered.compile()
            memory, received = compiled.memory_analysis(), traffic(compiled.as_text(), count)
            sizes = memory.argument_size_in_bytes, memory.temp_size_in_bytes, received
            print(f"| {name} | {count} |", *(f"{size / 2**20:,.0f} MiB |" for size in sizes))


if __name__ == "__main__":
    main()
