"""Ranges and summaries of an array that is spread over devices are those of the whole array."""

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import quantization
from tests.devices.meshes import on_both_axis_types, row_sharding
from tests.support import assert_close
from tests.table.entry import Data


def spread(x, axis_type, spec):
    mesh = row_sharding(axis_type).mesh
    return mesh, jax.device_put(x, jax.NamedSharding(mesh, jax.P(*spec)))


def ranges(x):
    def loss(x, limits):
        whole = quantization.fake_quant_with_min_max_vars(x, -limits[0], limits[0])
        return (
            quantization.fake_quant_with_min_max_vars_per_channel(whole, -limits, limits) * x
        ).sum()

    limits = np.linspace(2, 1, x.shape[1], dtype=np.float32)
    return (
        jax.grad(loss, (0, 1))(x, limits),
        quantization.quantize_and_dequantize(x, 0.0, 0.0, range_given=False),
        quantization.quantize_and_dequantize(x, limits, limits, axis=1, range_given=False),
        quantization.requantization_range((x * 1e8).astype(np.int32), -1.0, 1.0),
        ops.lite.QuantizationParams.from_range(x.min(), x.max()).quantize(x),
    )


cases = pytest.mark.parametrize("spec", [("devices",), (None, "devices")], ids=["rows", "columns"])


@on_both_axis_types
@cases
def test_quantization_ranges(axis_type, spec):
    x = Data(0).normal(1024, 512)
    mesh, sharded = spread(x, axis_type, spec)
    with jax.set_mesh(mesh):
        got = jax.jit(ranges)(sharded)
    assert_close(got, jax.jit(ranges)(x), error_growth=4)


@on_both_axis_types
@cases
def test_summaries(axis_type, spec, tmp_path, run):
    x = Data(0).normal(512, 256)
    mesh, sharded = spread(x, axis_type, spec)

    def log(x):
        writer.scalar("max", x.max(), 0)
        writer.histogram("x", x, 0)
        writer.tensor("all", x, 0)

    with jax.set_mesh(mesh), ops.summary.SummaryWriter(tmp_path / "four") as writer:
        run(log, sharded)
    with ops.summary.SummaryWriter(tmp_path / "one") as writer:
        log(x)
    four, one = (
        {event.tag: event.value for event in ops.summary.read_events(tmp_path / name)}
        for name in ("four", "one")
    )
    assert len(ops.summary.read_events(tmp_path / "four")) == 3
    assert four["max"] == one["max"]
    assert_close(four["all"], x, exact=True)
    assert (four["x"].min, four["x"].max) == (one["x"].min, one["x"].max)
    assert list(four["x"].bucket) == list(one["x"].bucket)


@on_both_axis_types
def test_printing_a_large_array_beside_a_collective(axis_type, capsys):
    x = Data(0).normal(512, 256)
    mesh, sharded = spread(x, axis_type, ("devices",))

    @jax.jit
    def show(x):
        ops.print(x, output_stream="stdout")
        return x.max()

    with jax.set_mesh(mesh):
        assert show(sharded) == x.max()
    jax.effects_barrier()
    assert capsys.readouterr().out == f"{x}\n"
