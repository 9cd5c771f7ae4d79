"""What logging adds to a training step, and whether memory grows with the number of events."""

import contextlib
import functools
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import installed, print_header, print_row, tf
from jaxops.summary import SummaryWriter

STEP_SECONDS = 0.01
SCALARS, STEPS, ROUNDS = 20, 25, 60
EVENTS = 1_000_000
IN_SCAN = f", in a `scan` of {STEPS} steps"

Loop = Callable[[int], None]
Step = Callable[[jax.Array, int], jax.Array]


def training_step(repeats: int) -> Callable[[jax.Array], tuple[jax.Array, dict[str, jax.Array]]]:
    def step(x: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        x = jax.lax.fori_loop(0, repeats, lambda _, x: jnp.tanh(x @ x.T), x)
        return x, {f"metric {n}": x[n].mean() for n in range(SCALARS)}

    return step


def repeats_for_one_step(x: jax.Array) -> int:
    step, times = jax.jit(training_step(50)), []
    for _ in range(200):
        start = time.perf_counter()
        jax.block_until_ready(step(x))
        times.append(time.perf_counter() - start)
    return max(round(50 * STEP_SECONDS / statistics.median(times)), 1)


@contextlib.contextmanager
def loops(folder: str) -> Iterator[dict[str, Loop]]:
    """Each runs `STEPS` steps from a given one, and flushes."""
    start = jnp.asarray(np.random.default_rng(0).standard_normal((256, 256), np.float32))
    step = training_step(repeats_for_one_step(start))
    plain = jax.jit(step)

    def loop(one_step: Step, flush: Callable[[], Any]) -> Loop:
        def run(first: int) -> None:
            x = start
            for i in range(first, first + STEPS):
                x = one_step(x, i).block_until_ready()
            flush()

        return run

    def outside(log: Callable[[dict[str, Any], int], Any]) -> Step:
        def one_step(x: jax.Array, i: int) -> jax.Array:
            x, metrics = plain(x)
            log(metrics, i)
            return x

        return one_step

    def one_by_one(log: Callable[[str, Any, int], Any]) -> Step:
        return outside(
            lambda metrics, i: [log(*item, i) for item in jax.device_get(metrics).items()]
        )

    def scanned(one_step: Step, flush: Callable[[], Any]) -> Loop:
        @jax.jit
        def steps(x: jax.Array, first: int) -> jax.Array:
            numbers = first + jnp.arange(STEPS)
            return jax.lax.scan(lambda x, i: (one_step(x, i), None), x, numbers)[0]

        def run(first: int) -> None:
            steps(start, first).block_until_ready()
            flush()

        return run

    with contextlib.ExitStack() as stack:
        writer = stack.enter_context(SummaryWriter(Path(folder, "jaxops")))

        @jax.jit
        def inside(x: jax.Array, i: int) -> jax.Array:
            x, metrics = step(x)
            writer.scalar("train", metrics, i)
            return x

        @jax.jit
        def empty_callback(x: jax.Array, _: int) -> jax.Array:
            x, metrics = step(x)
            jax.debug.callback(lambda _: None, jnp.stack(list(metrics.values())))
            return x

        sides = {
            "no logging": loop(lambda x, _: plain(x)[0], lambda: None),
            "jaxops": loop(outside(functools.partial(writer.scalar, "eager")), writer.flush),
        }
        if tf:
            theirs = tf.summary.create_file_writer(str(Path(folder, "tensorflow")))
            stack.enter_context(theirs.as_default())
            sides["TensorFlow"] = loop(one_by_one(tf.summary.scalar), theirs.flush)
        if tensorboardx := installed("tensorboardX"):
            other = stack.enter_context(
                tensorboardx.SummaryWriter(str(Path(folder, "tensorboardX")))
            )
            sides["tensorboardX"] = loop(one_by_one(other.add_scalar), other.flush)
        yield sides | {
            "jaxops, inside `jit`": loop(inside, writer.flush),
            "an empty `jax.debug.callback`, inside `jit`": loop(
                empty_callback, jax.effects_barrier
            ),
            f"no logging{IN_SCAN}": scanned(lambda x, _: plain(x)[0], lambda: None),
            # Other steps, or the events would be taken for recomputations of those above.
            f"jaxops{IN_SCAN}": scanned(lambda x, i: inside(x, -1 - i), writer.flush),
        }


def report_step_cost() -> None:
    with tempfile.TemporaryDirectory() as folder, loops(folder) as sides:
        times: dict[str, list[float]] = {name: [] for name in sides}
        for first in range(0, (ROUNDS + 1) * STEPS, STEPS):
            for name, run in sides.items():
                start = time.perf_counter()
                run(first)
                times[name].append((time.perf_counter() - start) / STEPS)
    print_header(f"{SCALARS} scalars on each step", "step", "added")
    for name, seconds in times.items():
        unlogged = times["no logging" + IN_SCAN * name.endswith(IN_SCAN)]
        added = np.median(np.divide(seconds, unlogged)[1:]) - 1
        print_row(name, f"{np.median(seconds[1:]) * 1e3:.2f} ms", f"{added:.1%}")


def report_memory() -> None:
    def resident_mib() -> float:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * resource.getpagesize() / 2**20

    print_header("events logged", "growth of resident memory")
    with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        part = EVENTS // 4

        @jax.jit
        def log(first: int, end: int) -> None:
            jax.lax.fori_loop(first, end, lambda i, _: writer.scalar("i", i, i), None)

        log(0, 1)
        writer.flush()
        before = resident_mib()
        for first in range(0, EVENTS, part):
            log(first, first + part)
            writer.flush()
            print_row(f"{first + part:,}", f"{resident_mib() - before:.1f} MiB")


def report(keyword: str) -> None:
    if keyword in "step":
        report_step_cost()
    if keyword in "memory":
        print()
        report_memory()
