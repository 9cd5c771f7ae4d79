import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops as ops
from tests.summary.loading import logged, scalars


@pytest.fixture
def written(writer, tmp_path):
    def read():
        writer.flush()
        return scalars(tmp_path)

    return read


def test_each_call_of_a_jitted_function_logs(writer, written, x64):
    step = jax.jit(lambda x, i: writer.scalar("x", {"a": x, "b": [2 * x, 7]}, i))
    for i in range(2):
        step(float(i) + x64, i)
    expected = {"x/a": lambda x: x, "x/b/0": lambda x: 2 * x, "x/b/1": lambda _: 7}
    assert written() == [(tag, i, f(i + x64)) for tag, f in expected.items() for i in range(2)]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["plain", "checkpoint"])
def test_a_scan_under_grad_logs_each_step_once(writer, tmp_path, wrap, run):
    def body(x, i):
        writer.scalar("x", x, i)
        writer.histogram("h", x * jnp.arange(3.0), i)
        return x * x, None

    assert run(jax.grad(wrap(lambda x: lax.scan(wrap(body), x, jnp.arange(3))[0])), 2.0) == 8 * 2**7
    writer.flush()
    steps = sorted((value.tag, step) for step, value in logged(tmp_path))
    assert steps == [(tag, step) for tag in "hx" for step in range(3)]


def test_equal_values_are_all_recorded(writer, written):
    jax.vmap(lambda x: writer.scalar("vmap", x, 0))(jnp.array([1.0] * 9 + [0.0]))
    step = jax.jit(lambda x: writer.scalar("jit", x, 0))
    for x in (1.0, 1.0, 1.0, 0.5):
        step(x)
    lax.scan(lambda *_: (None, writer.scalar("scan", 1, 0)), None, length=3)
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",))
    on_shards = jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=None)
    jax.jit(on_shards(lambda x: writer.scalar("shards", x, 0)))(jnp.ones(2))
    expected = {"jit": [0.5, 1, 1, 1], "scan": [1] * 3, "shards": [1, 1], "vmap": [0] + [1] * 9}
    assert written() == [(tag, 0, x) for tag, values in expected.items() for x in values]


def thrice(f):
    return lambda x: lax.scan(lambda x, _: (f(x), None), x, length=3)[0]


def batched(f):
    return lambda x: jax.vmap(jax.vmap(f))(jnp.full((2, 2), x)).sum()


RECOMPUTED = {
    "nested": (lambda f: jax.grad(jax.checkpoint(jax.jit(jax.checkpoint(f)))), 1),
    "second order": (lambda f: jax.hessian(jax.checkpoint(f)), 1),
    "around a gradient": (lambda f: jax.grad(jax.checkpoint(jax.grad(thrice(f)))), 3),
    "around vmap": (lambda f: jax.grad(jax.checkpoint(batched(f))), 4),
    "in vmap": (lambda f: jax.grad(batched(jax.checkpoint(f))), 4),
}


@pytest.mark.parametrize("case", RECOMPUTED)
def test_only_a_recomputation_is_dropped(writer, written, case):
    def f(x):
        writer.scalar("x", x, x.astype(int), every=2)
        return jnp.sin(x)

    transformed, count = RECOMPUTED[case]
    function = jax.jit(transformed(f))
    function(0.0), function(0.0)
    assert written() == [("x", 0, 0)] * 2 * count


@pytest.mark.parametrize("every", [1, 3])
def test_a_traced_step_keeps_its_value(writer, written, every):
    log = jax.jit(lambda step: writer.scalar("x", 1, step, every=every))
    for step in (np.uint32(3e9), np.int8(-3), ops.wide(3 * 2**40), ops.wide(-6), ops.wide(2**32)):
        log(step)
    expected = [-6, -3, 3 * 10**9, 2**32, 3 * 2**40]
    assert [step for _, step, _ in written()] == [step for step in expected if step % every == 0]


@pytest.mark.parametrize("method", ["flush", "close"])
def test_what_would_happen_only_once_refuses_a_trace(writer, method):
    with pytest.raises(TypeError, match=f"SummaryWriter.{method}: it changes something"):
        jax.jit(getattr(writer, method))()


def test_loops_and_branches_log_only_what_runs(writer, written):
    def body(i):
        lax.cond(i == 1, lambda: writer.scalar("constant", 5, 0), lambda: writer.scalar("i", i, i))
        lax.cond(i == 9, lambda: writer.scalar("never", 5, 0), lambda: None)
        return i + 1

    lax.while_loop(lambda i: i < 3, body, 0)
    assert written() == [("constant", 0, 5), ("i", 0, 0), ("i", 2, 2)]


def test_vmap_logs_each_element(writer, written):
    jax.vmap(lambda x: writer.scalar("x", x, 0))(jnp.arange(2.0))
    jax.vmap(lambda i: writer.scalar("y", 1, i, every=2))(jnp.arange(4))
    assert written() == [("x", 0, 0), ("x", 0, 1), ("y", 0, 1), ("y", 2, 1)]


def test_a_sharded_array_is_logged_whole_and_shard_map_logs_each_shard(writer, tmp_path):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",))
    x = jax.device_put(np.arange(200_000.0), jax.NamedSharding(mesh, jax.P("x")))
    jax.jit(lambda x: writer.histogram("whole", x, 0))(x)
    per_shard = jax.shard_map(
        lambda x: writer.histogram("shard", x, 0), mesh=mesh, in_specs=jax.P("x"), out_specs=None
    )
    jax.jit(per_shard)(x)
    writer.flush()
    found = sorted((value.tag, value.histo.min, value.histo.num) for _, value in logged(tmp_path))
    assert found == [("shard", 0, 100_000), ("shard", 100_000, 100_000), ("whole", 0, 200_000)]


def test_every_skips_steps(writer, written, run):
    for i in range(5):
        run(lambda i: writer.scalar("i", i, i, every=2), i)
    assert [step for _, step, _ in written()] == [0, 2, 4]


def test_a_skipped_step_computes_nothing_and_calls_no_host(writer):
    program = jax.make_jaxpr(lambda x, i: writer.histogram("x", x, i, every=5))(jnp.ones(9), 0)
    *before, branch = program.eqns
    assert branch.primitive.name == "cond"
    assert not branch.params["branches"][0].eqns
    assert not any(equation.effects or "histogram" in str(equation) for equation in before)
    assert not jax.make_jaxpr(lambda x: writer.scalar("x", x, 1, every=5))(1.0).effects
