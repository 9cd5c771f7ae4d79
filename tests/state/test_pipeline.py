import jax
import numpy as np

import jaxops as ops
from jaxops.state import Queue, StagingArea, StagingMap
from tests.state.sequences import assert_same


def test_a_pipeline_of_containers_can_be_sharded_mapped_and_exported():
    def pipeline(containers, pair):
        ranked, shuffled, area, keyed, barrier = containers
        ranked, (_, x) = ranked.enqueue_many([pair, pair]).dequeue()
        shuffled, x = shuffled.enqueue(x).dequeue()
        area, x = area.stage(x).unstage()
        keyed, x = keyed.stage(3, x).unstage(3)
        barrier = ops.barrier_insert_many(barrier, [5], x[None], 0)
        barrier, _, _, (x,) = ops.barrier_take_many(barrier, 1)
        return x[0], (ranked, shuffled, area, keyed, barrier)

    containers = (
        Queue([0.0, 0.0], capacity=2, order="priority"),
        Queue(0.0, capacity=2, order="random", key=jax.random.key(0)),
        StagingArea(0.0, capacity=2),
        StagingMap(0.0, capacity=2),
        ops.barrier([np.float32], [()], capacity=2, key_type=np.int32),
    )
    pairs = np.float32([[2, 1], [3, 4]])
    exported = jax.export.export(jax.jit(pipeline), platforms=["cpu", "cuda", "tpu"])
    restored = jax.export.deserialize(exported(containers, pairs[0]).serialize())
    assert restored.call(containers, pairs[0])[0] == 1

    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("devices",))
    least = jax.vmap(jax.value_and_grad(lambda pair: pipeline(containers, pair)[0]))
    sharded = jax.shard_map(least, mesh=mesh, in_specs=jax.P("devices"), out_specs=jax.P("devices"))
    assert_same(jax.jit(sharded)(pairs), ([1, 3], [[0, 1], [1, 0]]))
