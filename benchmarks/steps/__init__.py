"""Whole training steps. The first two sides of each are jaxops and plain JAX."""

import itertools
import statistics
import time

import jax

from benchmarks.harness import Side, print_header, print_row
from benchmarks.steps import gcn, keyword_spotter, quantized_cnn, recommender

WORKLOADS = {
    "a 3-layer GCN": gcn.sides,
    "a recommender with embedding bags": recommender.sides,
    "a CNN with fake quantization": quantized_cnn.sides,
    "a keyword spotter, from samples": keyword_spotter.sides,
}


def seconds_to_compile(side: Side) -> float:
    times = []
    for _ in range(3):
        jax.clear_caches()
        start = time.perf_counter()
        side.compile()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(keyword: str) -> None:
    print_header("to trace and compile", "jaxops", "plain JAX")
    for name, sides in WORKLOADS.items():
        if keyword in name:
            times = map(seconds_to_compile, itertools.islice(sides(), 2))
            print_row(name, *(f"{seconds:.2f} s" for seconds in times))
