"""The cost of summaries."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Side, in_tensorflow, jitted, tf
from jaxops._src.summary.histogram import bucket_limits, histogram_of


def histogram() -> Iterator[Side]:
    values = np.random.default_rng(0).standard_normal(4_000_000, np.float32)

    def filled(counts: Any) -> np.ndarray:
        return np.array([count for count in np.asarray(counts) if count], int)

    def filled_in_proto(serialized: Any) -> np.ndarray:
        return filled(tf.compat.v1.Summary.FromString(serialized.numpy()).value[0].histo.bucket)

    def plain(x: Any) -> Any:
        limits = jnp.asarray(bucket_limits()[1:-1])
        return jnp.bincount(jnp.searchsorted(limits, x, "right"), length=len(limits) + 1)

    yield jitted("jaxops", histogram_of, values, view=lambda found: filled(found.counts))
    yield from in_tensorflow(
        lambda x: tf.raw_ops.HistogramSummary(tag="h", values=x), values, view=filled_in_proto
    )
    # Its limits are rounded to float32, which moves a value or two, so it is only timed.
    yield jitted("`jax.numpy`", plain, values, view=lambda _: [])


WORKLOADS = {"histogram of 4 million values": histogram}
