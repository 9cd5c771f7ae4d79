"""The step and the run of an event, and whether `every=` skips it."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, host, static, strings
from jaxops._src.base.convert import Tensor
from jaxops._src.base.tracing import is_traced
from jaxops._src.base.wide import Wide

Step = int | np.integer | Tensor | Wide
Run = int | np.integer | Tensor | str | None


def checked_step(step: Any) -> Any:
    """An `int`, or a traced step in a type that holds all its values."""
    if is_traced(step):
        step = convert.tensor(step, "step", dtypes.INTEGER, rank=0)
        is_unsigned = jnp.issubdtype(step.dtype, np.unsignedinteger)
        return step.astype(jax.dtypes.canonicalize_dtype(np.uint64 if is_unsigned else np.int64))
    if isinstance(step, Wide):
        if step.shape:
            raise ValueError(f"step must be a scalar, got shape {step.shape}")
        return step if is_traced(step.high, step.low) else step.to_numpy().item()
    return static.integer(step, "step", -(2**63), 2**63 - 1)


def checked_run(run: Any) -> Any:
    """A folder below the writer's, which is `""` for none, or a traced number."""
    if run is None:
        return ""
    if is_traced(run):
        return convert.tensor(run, "run", dtypes.INTEGER, rank=0)
    if not strings.holds_text(run):
        return str(static.integer(run, "run"))
    name = host.string(run, "run").decode()
    parts = name.replace("\\", "/").split("/")
    if any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts) or "\0" in name:
        raise ValueError(f"run must be a number, or the name of a folder in logdir, got {name!r}")
    return name


def may_be_due(step: jax.Array | Wide, every: int) -> jax.Array:
    if not isinstance(step, Wide):
        return step % np.array(every, step.dtype) == 0
    # `divmod` reads a negative step as unsigned, so the host decides on those.
    _, rest = divmod(step, every)
    return ((rest.high | rest.low) == 0) | (step.high >> 31 == 1)
