"""Each optimizer's step, element by element, for its dense and its sparse op alike.

A formula takes the variables, the gradient and then keywords, and returns the new variables.
Those with a sparse op pass each slot through `kept(new, old)`, which may leave some rows as they
were. What follows then reads the slot as it is stored, so that XLA can update it in place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._src.base import dtypes, ieee
from jaxops._src.base.checks import require


class Formula(NamedTuple):
    compute: Callable[..., tuple[Array, ...]]
    kind: dtypes.Kind
    check: Callable[..., None] | None


def _formula(
    kind: dtypes.Kind = dtypes.INEXACT, check: Callable[..., None] | None = None
) -> Callable[[Callable[..., tuple[Array, ...]]], Formula]:
    return lambda compute: Formula(compute, kind, check)


Keep = Callable[[Array, Array], Array]


def _new(new: Array, _old: Array) -> Array:
    return new


def _check_penalties(*, lr: Any, multiply_linear_by_lr: bool = False, **others: Any) -> None:
    if not multiply_linear_by_lr:
        require(lambda lr: lr > 0, "lr must be positive, got {}", lr)
    for name, value in ({"lr": lr} | others).items():
        if name == "lr_power":
            require(lambda power: power <= 0, "lr_power must not be positive, got {}", value)
        else:
            require(lambda value: value >= 0, name + " must not be negative, got {}", value)


@_formula()
def gradient_descent(var: Array, grad: Array, *, alpha: Array) -> tuple[Array, ...]:
    return (var - grad * alpha,)


@_formula()
def momentum(
    var: Array,
    accum: Array,
    grad: Array,
    *,
    lr: Array,
    momentum: Array,
    use_nesterov: bool,
    kept: Keep = _new,
) -> tuple[Array, ...]:
    accum = kept(accum * momentum + grad, accum)
    return var - lr * (grad + accum * momentum if use_nesterov else accum), accum


@_formula()
def keras_momentum(
    var: Array,
    accum: Array,
    grad: Array,
    *,
    lr: Array,
    momentum: Array,
    use_nesterov: bool,
    kept: Keep = _new,
) -> tuple[Array, ...]:
    accum = kept(accum * momentum - grad * lr, accum)
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@_formula()
def adagrad(
    var: Array,
    accum: Array,
    grad: Array,
    *,
    lr: Array,
    epsilon: Array,
    update_slots: bool,
    kept: Keep = _new,
) -> tuple[Array, ...]:
    accum = kept(accum + grad**2, accum) if update_slots else accum
    return var - grad * lr / (_root(accum) + epsilon), accum


@_formula()
def adadelta(
    var: Array,
    accum: Array,
    steps: Array,
    grad: Array,
    *,
    lr: Array,
    rho: Array,
    epsilon: Array,
    kept: Keep = _new,
) -> tuple[Array, ...]:
    accum = kept(accum * rho + grad**2 * (1 - rho), accum)
    step = _root(steps + epsilon) / _root(accum + epsilon) * grad
    return var - step * lr, accum, kept(steps * rho + step**2 * (1 - rho), steps)


@_formula()
def adam(
    var: Array,
    m: Array,
    v: Array,
    grad: Array,
    *,
    use_nesterov: bool,
    epsilon: Array,
    **rest: Array,
) -> tuple[Array, ...]:
    m, v, rate = _moments(m, v, grad, **rest)
    direction = _toward(grad, m, rest["beta1"]) if use_nesterov else m
    return var - direction * rate / (_root(v) + epsilon), m, v


@_formula(dtypes.FLOAT)
def adam_with_amsgrad(
    var: Array, m: Array, v: Array, vhat: Array, grad: Array, *, epsilon: Array, **rest: Array
) -> tuple[Array, ...]:
    m, v, rate = _moments(m, v, grad, **rest)
    vhat = jnp.maximum(vhat, v)
    return var - m * rate / (_root(vhat) + epsilon), m, v, vhat


@_formula()
def rmsprop(
    var: Array, ms: Array, mom: Array, grad: Array, *, rho: Array, kept: Keep = _new, **rest: Array
) -> tuple[Array, ...]:
    ms = kept(_toward(grad**2, ms, rho), ms)
    mom = kept(_scaled_momentum(mom, grad, ms, **rest), mom)
    return var - mom, ms, mom


@_formula()
def centered_rmsprop(
    var: Array,
    mg: Array,
    ms: Array,
    mom: Array,
    grad: Array,
    *,
    rho: Array,
    kept: Keep = _new,
    **rest: Array,
) -> tuple[Array, ...]:
    mg, ms = kept(_toward(grad, mg, rho), mg), kept(_toward(grad**2, ms, rho), ms)
    mom = kept(_scaled_momentum(mom, grad, ms - mg**2, **rest), mom)
    return var - mom, mg, ms, mom


@_formula(dtypes.FLOAT)
def add_sign(
    var: Array, m: Array, grad: Array, *, lr: Array, alpha: Array, sign_decay: Array, beta: Array
) -> tuple[Array, ...]:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + sign_decay * jnp.sign(grad) * jnp.sign(m)) * grad, m


@_formula(dtypes.FLOAT)
def power_sign(
    var: Array, m: Array, grad: Array, *, lr: Array, logbase: Array, sign_decay: Array, beta: Array
) -> tuple[Array, ...]:
    m = m * beta + grad * (1 - beta)
    return var - lr * jnp.exp(logbase * sign_decay * jnp.sign(grad) * jnp.sign(m)) * grad, m


@_formula(dtypes.FLOAT)
def proximal_gradient_descent(
    var: Array, grad: Array, *, alpha: Array, l1: Array, l2: Array
) -> tuple[Array, ...]:
    return (shrunk(var - grad * alpha, alpha * jnp.maximum(l1, 0)) / (1 + l2 * alpha),)


@_formula(dtypes.FLOAT, _check_penalties)
def proximal_adagrad(
    var: Array, accum: Array, grad: Array, *, lr: Array, l1: Array, l2: Array, kept: Keep = _new
) -> tuple[Array, ...]:
    accum = kept(accum + grad**2, accum)
    (var,) = proximal_gradient_descent.compute(var, grad, alpha=lr / _root(accum), l1=l1, l2=l2)
    return var, accum


@_formula(dtypes.FLOAT)
def adagrad_da(
    _: Array,
    total: Array,
    squares: Array,
    grad: Array,
    *,
    lr: Array,
    l1: Array,
    l2: Array,
    global_step: Array,
    kept: Keep = _new,
) -> tuple[Array, ...]:
    total, squares = kept(total + grad, total), kept(squares + grad**2, squares)
    pull = shrunk(total, global_step * jnp.maximum(l1, 0))
    return -lr * pull / (l2 * global_step * lr + _root(squares)), total, squares


@_formula(dtypes.FLOAT, _check_penalties)
def ftrl(
    var: Array,
    accum: Array,
    linear: Array,
    grad: Array,
    *,
    lr: Array,
    l1: Array,
    l2: Array,
    l2_shrinkage: Array,
    lr_power: Array,
    multiply_linear_by_lr: bool,
    kept: Keep = _new,
) -> tuple[Array, ...]:
    scale, divisor = (lr, 1) if multiply_linear_by_lr else (1, lr)
    grown = kept(accum + grad**2, accum)
    before, after = _power(accum, -lr_power), _power(grown, -lr_power)
    change = (grad + 2 * l2_shrinkage * var) * scale - (after - before) / divisor * var
    linear = kept(linear + change, linear)
    pull = shrunk(-linear, l1 * scale)
    curvature = after / divisor + 2 * l2 * scale
    return pull / jnp.where((pull == 0) & (curvature == 0), 1, curvature), grown, linear


def shrunk(x: Array, amount: Any) -> Array:
    """`x` moved toward 0 by `amount`, and no further."""
    return x - jnp.clip(x, -amount, amount)


def _toward(target: Array, mean: Array, decay: Array) -> Array:
    return mean + (target - mean) * (1 - decay)


def _moments(
    m: Array,
    v: Array,
    grad: Array,
    *,
    lr: Array,
    beta1: Array,
    beta2: Array,
    beta1_power: Array,
    beta2_power: Array,
) -> tuple[Array, Array, Array]:
    rate = lr * _root(1 - beta2_power) / (1 - beta1_power)
    return _toward(grad, m, beta1), _toward(grad**2, v, beta2), rate


def _scaled_momentum(
    mom: Array, grad: Array, variance: Array, *, lr: Array, momentum: Array, epsilon: Array
) -> Array:
    return mom * momentum + grad * lr / _root(variance + epsilon)


def _root(x: Array) -> Array:
    """The square root, with a slope of 0 at 0, where a slot stays while its gradient is 0."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def _power(x: Array, exponent: Array) -> Array:
    """`x**exponent`. The usual exponent takes a root, which is faster and rounds better."""
    is_zero = (x == 0) & (exponent > 0)

    def general() -> Array:
        return jnp.where(is_zero, 0, jnp.where(is_zero, 1, x) ** exponent)

    fast = lax.cond(exponent == 0.5, lambda: _root(x), general)
    return ieee.straight_through(general(), fast)
