"""The cases of arithmetic, arrays, linear algebra and random numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.check.case import Case, Data


def in_full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """For the ops that follow `jax.default_matmul_precision`."""
    return jax.default_matmul_precision("highest")(function)


def arithmetic(ops: Any, d: Data) -> Iterator[Case]:
    m, n = ops.math, np.arange(1, 4097, dtype=np.float32)
    x, y = d.normal(2**14), d.uniform(0.1, 3, 2**14)
    yield Case("divide", m.divide, (x, y), np.divide, exact=True)
    yield Case("divide by a number", lambda x: m.divide(x, 7.0), (x,), lambda x: x / 7, exact=True)
    yield Case("divide in float16", m.divide, (np.float16(x), np.float16(y)), np.divide, exact=True)
    yield Case("floor_div", m.floor_div, (3 * n, n), np.floor_divide, exact=True)
    yield Case("floor_mod", m.floor_mod, (x, y), np.mod, exact=True)
    yield Case("reciprocal", m.reciprocal, (y,), np.reciprocal, exact=True)
    yield Case("sqrt", m.sqrt, (y,), np.sqrt, exact=True)
    yield Case("round", m.round, (n / 2,), np.rint, exact=True)
    for half in (np.float16, jnp.bfloat16):
        yield Case(
            f"cast to {np.dtype(half)} and back",
            lambda x, half=half: ops.cast(ops.cast(x, half), np.float32),
            (x,),
            lambda x, half=half: x.astype(half).astype(np.float32),
            exact=True,
        )
    a, b = d.integers(-(2**31), 2**31, 2**12), d.integers(1, 1000, 2**12)
    yield Case("floor_div of integers", m.floor_div, (a, b), np.floor_divide, exact=True)
    yield Case("pow of integers", m.pow, (b, b % 4), np.power, exact=True)
    curves = ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sinh")
    for name in curves:
        yield Case(name, getattr(m, name), (y,), getattr(np, name))
    yield Case("rsqrt", m.rsqrt, (y,), lambda y: y**-0.5)
    yield Case("pow", m.pow, (y, x), np.power)
    yield Case("atan2", m.atan2, (x, y), np.arctan2)
    yield Case("lgamma and erf", lambda y: (m.lgamma(y), m.erf(y)), (y,))
    yield Case("igamma", m.igamma, (y[:256], y[256:512]))


def arrays(ops: Any, d: Data) -> Iterator[Case]:
    m, x, ids = ops.math, d.normal(5000, 8), d.integers(0, 50, 5000)
    yield Case("reduce_sum", lambda x: m.reduce_sum(x, 0), (x,), lambda x: x.sum(0))
    yield Case("reduce_max", lambda x: m.reduce_max(x, 1), (x,), lambda x: x.max(1))
    yield Case("argmax", m.argmax, (ids,), np.argmax, exact=True)
    yield Case("cumsum", m.cumsum, (x,), lambda x: x.cumsum(0))
    yield Case("gather", ops.gather, (x, ids), lambda x, ids: x[ids])
    yield Case(
        "unsorted_segment_sum",
        lambda x, ids: m.unsorted_segment_sum(x, ids, 50),
        (x, ids),
        lambda x, ids: np.eye(50)[ids].T @ x,
    )
    yield Case("bincount", lambda ids: m.bincount(ids, 50), (ids,), np.bincount, exact=True)
    yield Case(
        "histogram_fixed_width",
        lambda x: m.histogram_fixed_width(x, [-4.0, 4.0], 24),
        (x,),
        lambda x: np.bincount(((x.astype(float) + 4) * 3).astype(int).clip(0, 23).ravel()),
        exact=True,
    )
    yield Case(
        "unique",
        lambda ids: ops.unique(ids, size=50).value[0],
        (ids,),
        lambda ids: np.array(list(dict.fromkeys(ids.tolist()))),
        exact=True,
    )
    yield Case(
        "where",
        lambda ids: ops.where(ids > 40, size=100).value,
        (np.int32(np.arange(5000) % 50 == 7) * 50,),
        np.argwhere,
        exact=True,
    )
    yield Case(
        "top_k",
        lambda ids: ops.nn.top_k(ids, 300).indices,
        (ids,),
        lambda ids: np.argsort(-ids, kind="stable")[:300],
        exact=True,
    )
    yield Case(
        "dynamic_partition",
        lambda x, ids: ops.dynamic_partition(x, ids % 3, 3, size=2000),
        (x, ids),
        exact=True,
    )


def linalg(ops: Any, d: Data) -> Iterator[Case]:
    la, a, b = ops.linalg, d.normal(32, 32) + 12 * np.eye(32, dtype=np.float32), d.normal(32, 8)
    definite = a @ a.T / 144

    def symmetric(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a: function((a + a.T) / 2)

    yield Case("matmul", in_full_precision(la.matmul), (a, b), np.matmul)
    yield Case("matmul of integers", la.matmul, (np.int32(99 * a), np.int32(99 * b)), np.matmul)
    yield Case("solve", la.solve, (a, b), np.linalg.solve)
    yield Case("inv", la.inv, (a,), np.linalg.inv)
    yield Case("slogdet", lambda a: la.slogdet(a)[1], (a,), lambda a: np.linalg.slogdet(a)[1])
    yield Case("cholesky", symmetric(la.cholesky), (definite,), symmetric(np.linalg.cholesky))
    yield Case("eigvalsh", symmetric(la.eigvalsh), (definite,), symmetric(np.linalg.eigvalsh))
    yield Case("svd", lambda b: la.svd(b).s, (b,), np.linalg.svdvals)
    yield Case("qr", lambda b: abs(la.qr(b).r), (b,), lambda b: abs(np.linalg.qr(b).R))
    yield Case("sqrtm", lambda a: la.sqrtm(jnp.dot(a, a, precision="highest")), (a,), lambda a: a)
    yield Case("rfft", ops.signal.rfft, (d.normal(8, 400),), np.fft.rfft)


def random(ops: Any, d: Data) -> Iterator[Case]:
    r, seed, shape = ops.random, d.integers(0, 99, 2), (4096,)
    yield Case(
        "stateless_uniform", lambda s: r.stateless_uniform(shape, s, -2, 3), (seed,), exact=True
    )
    yield Case(
        "stateless_random_uniform_int",
        lambda seed: r.stateless_random_uniform_int(shape, seed, -5, 1000),
        (seed,),
        exact=True,
    )
    yield Case("stateless_normal", lambda seed: r.stateless_normal(shape, seed), (seed,))
    yield Case(
        "shuffle",
        lambda x: r.shuffle(jax.random.key(0), x),
        (d.integers(0, 999, 999),),
        exact=True,
    )
