"""Runs the sides of a workload in turns, and prints a Markdown table."""

import importlib
import importlib.util
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxops

SECONDS_PER_WORKLOAD = 4
LEAST_ROUNDS = 5
COPIED_BYTES = 2**27


def installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


tf, torch = installed("tensorflow"), installed("torch")


class Side(NamedTuple):
    """One library's way to run a workload. `view` turns its result into what is compared.

    Where memory is the limit, `moved_bytes` is the least that must be read and written.
    """

    name: str
    run: Callable[[], Any]
    temporary_mib: float | None = None
    view: Callable[[Any], Any] = lambda result: result
    compile: Callable[[], Any] = lambda: None
    moved_bytes: int = 0


Workload = Callable[[], Iterator[Side]]


def jitted(name: str, function: Callable[..., Any], *args: Any, **side: Any) -> Side:
    """The inputs are arguments of the compiled program, so that XLA cannot fold them."""
    args = jax.device_put(args)

    def compile() -> Any:
        return jax.jit(function).lower(*args).compile()

    compiled = compile()
    memory = compiled.memory_analysis().temp_size_in_bytes / 2**20
    return Side(
        name, lambda: jax.block_until_ready(compiled(*args)), memory, compile=compile, **side
    )


def in_tensorflow(function: Callable[..., Any], *args: Any, **side: Any) -> Iterator[Side]:
    if tf:
        # Its CPU kernels are the reference, and it takes its indices as int64.
        with tf.device("CPU"):
            tensors = jax.tree.map(tf.constant, args)

        def run() -> Any:
            with tf.device("CPU"):
                return function(*tensors)

        yield Side("TensorFlow", run, **side)


def raw_op(tf_op: str, static: Mapping[str, Any], **arrays: Any) -> Iterator[Side]:
    """One op of `raw_ops`, in jaxops and in TensorFlow."""
    yield jitted("jaxops", lambda given: getattr(jaxops.raw_ops, tf_op)(**given, **static), arrays)
    yield from in_tensorflow(lambda given: getattr(tf.raw_ops, tf_op)(**given, **static), arrays)


def with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`'s result and its gradients, given a cotangent and then its arguments."""

    def both_passes(cotangent: jax.Array, *args: Any) -> Any:
        result, backward = jax.vjp(function, *args)
        return result, *backward(cotangent)

    return both_passes


def median_seconds(runs: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    deadline, rounds = time.perf_counter() + SECONDS_PER_WORKLOAD, 0
    while rounds < LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, run in runs.items():
            # A short call would otherwise pay for the side before it, whose threads still spin.
            if not times[name] or times[name][-1] < 0.1:
                run()
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def plain_copy() -> Callable[[], Any]:
    """A pass on all cores over an array that no cache holds."""
    return jitted("copy", lambda x: -x, np.ones(COPIED_BYTES // 4, np.float32)).run


def require_agreement(workload: str, sides: list[Side]) -> None:
    """Allows for the order of sums, and for a rare value that is rounded the other way."""
    ours, *peers = ([*map(_to_numpy, jax.tree.leaves(s.view(s.run())))] for s in sides)
    for side, theirs in zip(sides[1:], peers, strict=True):
        for got, want in zip(ours, theirs, strict=False):
            if got.shape != want.shape:
                raise SystemExit(f"{workload}: {side.name} gives {want.shape}, jaxops {got.shape}")
            scale = abs(want).mean() if want.dtype.kind == "f" and want.size else 0
            close = np.isclose(got, want, 1e-3, 1e-3 * scale) if scale else got == want
            if close.size and close.mean() < (0.999 if scale else 1):
                raise SystemExit(f"{workload}: {side.name} differs on {1 - close.mean():.2%}")


def report_workloads(workloads: Mapping[str, Workload], keyword: str) -> None:
    for name, workload in workloads.items():
        if keyword not in name or not (sides := list(workload())):
            continue
        require_agreement(name, sides)
        runs = {side.name: side.run for side in sides}
        seconds = median_seconds(runs | ({"copy": plain_copy()} if sides[0].moved_bytes else {}))
        cells = {
            side.name: _ratio(side, seconds[side.name] / seconds["jaxops"]) for side in sides[1:]
        }
        if moved := sides[0].moved_bytes:
            share = moved / seconds["jaxops"] / (2 * COPIED_BYTES / seconds["copy"])
            cells["share of the copy bandwidth"] = f"{share:.0%}"
        milliseconds, memory = seconds["jaxops"] * 1e3, sides[0].temporary_mib
        print_row(
            name,
            f"{milliseconds:.{1 if milliseconds >= 1 else 2}f} ms",
            "" if memory is None else f"{memory:.1f} MiB",
            cells.pop("TensorFlow", ""),
            "; ".join(f"{peer} {cell}" for peer, cell in cells.items()),
        )


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def describe_machine() -> str:
    libraries: Iterable[Any] = filter(None, (jax, tf, torch))
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in libraries)
    device = jax.devices()[0].device_kind
    return f"{platform.machine()}, {os.cpu_count()} cores, JAX on {device}; {versions}"


def _ratio(side: Side, ratio: float) -> str:
    memory = "" if side.temporary_mib is None else f" ({side.temporary_mib:.0f} MiB)"
    return f"{ratio:.{2 if ratio < 2 else 1}f}x{memory}"


def _to_numpy(value: Any) -> np.ndarray:
    return np.asarray(value.detach() if hasattr(value, "detach") else value)
