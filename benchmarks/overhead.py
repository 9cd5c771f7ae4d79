"""What a small eager call costs beside `jax.numpy`'s, and what `import jaxops` costs."""

import functools
import inspect
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import jaxops as ops
from benchmarks.harness import median_seconds, print_header, print_row

CALLS = 200
ALL_OPS = 725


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


def import_seconds(statement: str, folder: str) -> float:
    """The time of `statement` in a new process that has JAX loaded, with bytecode cached."""
    program = f"import time, jax; t = time.time(); {statement}; print(time.time() - t)"
    environment = {"PYTHONPATH": f"{folder}:{Path(ops.__file__).parent.parent}"}
    runs = [
        subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(6)
    ]
    return statistics.median(map(float, runs[1:]))


def import_copies(folder: str) -> str:
    """Writes copies of a real op module up to `ALL_OPS` ops, and says how to load them."""
    source = inspect.getsource(
        sys.modules[ops.quantization.fake_quant_with_min_max_vars.__module__]
    )
    copies = range((ALL_OPS - len(ops.raw_ops.__all__)) // source.count("\n@op(") + 1)
    for number in copies:
        Path(folder, f"copy{number}.py").write_text(source.replace("FakeQuant", f"Copy{number}"))
    return "import jaxops.raw_ops, " + ", ".join(f"copy{number}" for number in copies)


def report(keyword: str) -> None:
    print_header("eager call", "jaxops", "JAX", "ratio")
    for name, calls in eager_pairs().items():
        if keyword in name:
            runs = {str(i): functools.partial(repeated, call) for i, call in enumerate(calls)}
            ours, theirs = (seconds / CALLS * 1e6 for seconds in median_seconds(runs).values())
            print_row(name, f"{ours:.1f} µs", f"{theirs:.1f} µs", f"{ours / theirs:.2f}")
    if keyword in "import":
        with tempfile.TemporaryDirectory() as folder:
            statements = {
                "`import jaxops`": "import jaxops",
                "with every namespace": "import jaxops.raw_ops",
                f"with every namespace, at {ALL_OPS} ops": import_copies(folder),
            }
            print()
            print_header("import, after JAX's", "time")
            for name, statement in statements.items():
                print_row(name, f"{import_seconds(statement, folder):.3f} s")
