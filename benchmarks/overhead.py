"""What a small eager call costs beside `jax.numpy`'s, and what `import jaxops` costs."""

import functools
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import jaxops as ops
from benchmarks.harness import Side, print_header, print_row

CALLS = 200


def eager_pairs() -> dict[str, tuple[Callable[[], Any], Callable[[], Any]]]:
    x, low, high = jnp.ones((4, 4)), jnp.float32(-1), jnp.float32(1)
    labels, fake_quant = jnp.zeros(4, int), ops.quantization.fake_quant_with_min_max_vars
    a = ops.sparse.SparseTensor.from_dense(x)
    return {
        "`math.add`, `jnp.add`": (lambda: ops.math.add(x, x), lambda: jnp.add(x, x)),
        "the same with a Python number": (lambda: ops.math.add(x, 1.0), lambda: jnp.add(x, 1.0)),
        "fake quant, `jnp.clip`": (
            lambda: fake_quant(x, low, high),
            lambda: jnp.clip(x, low, high),
        ),
        "the same with Python numbers": (
            lambda: fake_quant(x, -1.0, 1.0),
            lambda: jnp.clip(x, -1.0, 1.0),
        ),
        "sparse @ dense, `jnp.matmul`": (lambda: a @ x, lambda: jnp.matmul(x, x)),
        "cross entropy, `jnp.take_along_axis` of `log_softmax`": (
            lambda: ops.nn.sparse_softmax_cross_entropy_with_logits(x, labels),
            lambda labels=labels[:, None]: jnp.take_along_axis(jax.nn.log_softmax(x), labels, 1),
        ),
    }


def repeated(call: Callable[[], Any]) -> None:
    for _ in range(CALLS):
        result = call()
    jax.block_until_ready(result)


def eager_calls(name: str) -> Iterator[Side]:
    for side, call in zip(("jaxops", "JAX"), eager_pairs()[name], strict=True):
        yield Side(side, functools.partial(repeated, call))


WORKLOADS = {
    f"{CALLS} eager calls: {name}": functools.partial(eager_calls, name) for name in eager_pairs()
}


def import_seconds(statement: str) -> float:
    """The time of `statement` in a new process that has JAX loaded, with bytecode cached."""
    program = f"import time, jax; t = time.time(); {statement}; print(time.time() - t)"
    environment = {"PYTHONPATH": str(Path(ops.__file__).parent.parent)}
    runs = [
        subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(6)
    ]
    return statistics.median(map(float, runs[1:]))


def report(keyword: str) -> None:
    if keyword in "import":
        print_header("after JAX's import", "time")
        for module in ("jaxops", "jaxops.sparse", "jaxops.raw_ops"):
            print_row(f"`import {module}`", f"{import_seconds(f'import {module}'):.3f} s")
