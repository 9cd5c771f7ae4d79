"""One of two processes, with two devices each: `python process.py PORT NUMBER LOGDIR`."""

import functools
import sys

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

import jaxops as ops


def attend(x, a):
    return (ops.sparse.sparse_softmax(a) @ x).var()


def main(port, number, logdir):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        int(number),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    sharding = ops.sparse.RowSharding(jax.sharding.Mesh(jax.devices(), ("devices",)), "devices")
    rng = np.random.default_rng(0)
    dense, table = rng.normal(size=(2, 16, 16)).astype(np.float32)
    a, ids = ops.sparse.SparseTensor.from_dense(dense * (dense > 0)), np.int32([15, 0, 15, 7])
    sharded = sharding.partition(a)
    assert sum(len(shard.data) for shard in sharded.values.addressable_shards) < 0.7 * a.nnz

    def step(table, a, gather, update):
        rounded = ops.quantization.quantize_and_dequantize(table, 0.0, 0.0, range_given=False)
        gradient = jax.grad(attend)(rounded, a)
        return gradient, update(table, indices=ids, updates=gather(rounded, ids))

    with ops.summary.SummaryWriter(logdir) as writer:

        @jax.jit
        def sharded_step(table, a):
            writer.histogram("table", table, 0)
            update = functools.partial(sharding.update, ops.scatter_add)
            return step(table, a, sharding.gather, update)

        spread = jax.make_array_from_callback(table.shape, sharding.named, table.__getitem__)
        got = process_allgather(sharded_step(spread, sharded), tiled=True)
    for actual, expected in zip(got, step(table, a, ops.gather, ops.scatter_add), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-7)
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
