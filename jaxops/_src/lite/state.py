"""What a model keeps between its runs. Users hold it in real values, so that gradients can pass."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.lite import params as maps
from jaxops._src.lite.builtins.variables import CALL_ONCE
from jaxops._src.lite.execution import Carried, Run, variable_name
from jaxops._src.lite.graph import Graph
from jaxops._src.lite.tensor_info import TensorInfo

State = dict[str, jax.Array]

MOST_ELEMENTS = 2**26


def started(graph: Graph, runtime: str) -> Run:
    """A run, of which nothing is done but what precedes a model's first call."""
    run = Run(runtime, Carried({}))
    for part in graph.family():
        for index, info in enumerate(part.tensors):
            if info.is_variable:
                run.assign(variable_name(part, index), run.held(zeros(info), info), info)
    for node in graph.nodes:
        if node.builtin is CALL_ONCE:
            if (start := node.options["init_subgraph"]).inputs:
                raise ValueError(f"layer {node.name}: its subgraph must have no inputs")
            run.outputs(start, [])
    return run


def initial(graph: Graph, runtime: str, variables: Mapping[str, TensorInfo]) -> State:
    """A variable that gets its first value during a call starts as zeros, which nothing reads."""

    def real_state() -> State:
        state = {name: zeros(info) for name, info in variables.items()}
        return as_real(state | started(graph, runtime).carried.state, variables)

    return evaluated_if_concrete(jax.jit(real_state)) if variables else {}


def require_size(variables: Mapping[str, TensorInfo]) -> None:
    if sum(math.prod(info.shape) for info in variables.values()) > MOST_ELEMENTS:
        raise ValueError(f"the model's state has over {MOST_ELEMENTS} elements")


def zeros(info: TensorInfo) -> jax.Array:
    zero = info.grid.zero_point if info.is_quantized else 0
    return jnp.full(info.shape, zero, jax.dtypes.canonicalize_dtype(info.dtype))


def as_real(state: Mapping[str, Any], variables: Mapping[str, TensorInfo]) -> State:
    return {name: real_of(value, variables[name]) for name, value in state.items()}


def real_of(value: Any, info: TensorInfo) -> jax.Array:
    is_scaled = info.is_quantized or (info.params is not None and info.constant is None)
    return maps.real_values(value, info.grid) if is_scaled else jnp.asarray(value)


def levels_of(real: jax.Array, info: TensorInfo) -> jax.Array:
    return maps.rounded_levels(real.astype(np.float32), info.grid) if info.is_quantized else real
