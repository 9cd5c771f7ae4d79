"""What the optimizer rules return: the variable, then the slots that they keep beside it."""

from __future__ import annotations

from typing import NamedTuple

import jax

from jaxops._src.base.declaration import outputs


@outputs
class Accumulated(NamedTuple):
    """A variable and its accumulator."""

    var: jax.Array
    accum: jax.Array


@outputs
class AdadeltaVariables(NamedTuple):
    """A variable, and the running means of its squared gradients and squared steps."""

    var: jax.Array
    accum: jax.Array
    accum_update: jax.Array


@outputs
class AdamVariables(NamedTuple):
    """A variable, and the running means of its gradients and their squares."""

    var: jax.Array
    m: jax.Array
    v: jax.Array


@outputs
class AmsgradVariables(NamedTuple):
    """Adam's variables, and the greatest `v` so far."""

    var: jax.Array
    m: jax.Array
    v: jax.Array
    vhat: jax.Array


@outputs
class RMSPropVariables(NamedTuple):
    """A variable, the running mean of its squared gradients, and its momentum."""

    var: jax.Array
    ms: jax.Array
    mom: jax.Array


@outputs
class CenteredRMSPropVariables(NamedTuple):
    """RMSProp's variables, and the running mean `mg` of the gradients."""

    var: jax.Array
    mg: jax.Array
    ms: jax.Array
    mom: jax.Array


@outputs
class SignVariables(NamedTuple):
    """A variable and the running mean of its gradients."""

    var: jax.Array
    m: jax.Array


@outputs
class DualAveragingVariables(NamedTuple):
    """A variable, and the sums of its gradients and their squares."""

    var: jax.Array
    gradient_accumulator: jax.Array
    gradient_squared_accumulator: jax.Array


@outputs
class FtrlVariables(NamedTuple):
    """A variable, the sum of its squared gradients, and the linear term of FTRL's objective."""

    var: jax.Array
    accum: jax.Array
    linear: jax.Array
