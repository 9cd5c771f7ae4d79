import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.compat.proto.summary_pb2 import Summary

from jaxops._src.summary.histogram import bucket_limits, histogram_of
from jaxops.summary import SummaryWriter
from tests.summary.loading import logged
from tests.support import call_tensorflow


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_device_agrees_with_the_host_on_both_sides_of_every_limit(dtype):
    limits = bucket_limits()[1:-1].astype(dtype)
    limits = limits[limits != 0]
    around = [np.nextafter(limits, dtype(side)) for side in (-np.inf, np.inf)]
    rest = dtype([0, -0.0, 1e-30, -1e-30, 3e38, -3e38, np.nan, np.inf, -np.inf])
    values = np.tile(np.concatenate([limits, *around, rest]), 15)
    with jax.enable_x64(dtype == np.float64):
        device, host = histogram_of(jnp.asarray(values)), histogram_of(values)
    np.testing.assert_array_equal(device.counts, host.counts)
    assert (device.min.item(), device.max.item(), host.counts[-1]) == (host.min, host.max, 45)


@pytest.mark.parametrize("size", [0, 7, 100_001])
def test_the_writer_logs_tensorflows_buckets(size, tmp_path, run):
    values = np.random.default_rng(0).standard_normal(size, np.float32) + 1
    with SummaryWriter(tmp_path) as writer:
        run(lambda x: writer.histogram("h", x, 0), jnp.asarray(values))
    ((_, ours),) = logged(tmp_path)
    (serialized,) = call_tensorflow("HistogramSummary", dict(tag="h", values=values))
    (theirs,) = Summary.FromString(serialized.item()).value
    for field in ("sum", "sum_squares"):
        assert getattr(ours.histo, field) == pytest.approx(getattr(theirs.histo, field), rel=1e-5)
        for value in (ours, theirs):
            value.histo.ClearField(field)
    assert ours == theirs


def test_values_that_are_not_finite_are_left_out_with_one_warning(tmp_path, run):
    def train():
        with SummaryWriter(tmp_path) as writer:
            for step in range(3):
                run(lambda x, i: writer.histogram("h", x, i), jnp.array([1, 2, np.nan]), step)

    with pytest.warns(RuntimeWarning, match=r"NaN and infinities out of \['h'\]") as caught:
        train()
    assert len(caught) == 1
    assert [(value.histo.num, value.histo.max) for _, value in logged(tmp_path)] == [(2, 2)] * 3
