"""The optimizer rules for a dense gradient. Each returns its new variables."""

from __future__ import annotations

import jax

from jaxops._src.base import raw
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, op, version
from jaxops._src.train import formulas
from jaxops._src.train.slots import (
    Accumulated,
    AdadeltaVariables,
    AdamVariables,
    AmsgradVariables,
    CenteredRMSPropVariables,
    DualAveragingVariables,
    FtrlVariables,
    RMSPropVariables,
    SignVariables,
)
from jaxops._src.train.steps import step


@version("ResourceApplyGradientDescent", inert=("use_locking",))
@op("ApplyGradientDescent", inert=("use_locking",))
def apply_gradient_descent(var: TensorLike, alpha: TensorLike, delta: TensorLike) -> jax.Array:
    """One step of gradient descent, `var - alpha * delta`, for the gradient `delta`.

    >>> ops.train.apply_gradient_descent([1.0, 2.0], 0.5, [4.0, -2.0]).tolist()
    [-1.0, 3.0]
    """
    return step(formulas.gradient_descent, var, delta, alpha=alpha)


@version("ResourceApplyMomentum", inert=("use_locking",))
@op("ApplyMomentum", inert=("use_locking",))
def apply_momentum(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    grad: TensorLike,
    momentum: TensorLike,
    *,
    use_nesterov: bool = False,
) -> Accumulated:
    """Gradient descent with momentum: `accum` becomes `accum * momentum + grad`.

    `var` moves by `-lr * accum`, or with `use_nesterov` by `-lr * (grad + momentum * accum)`.

    >>> ops.train.apply_momentum([1.0], [2.0], lr=0.25, grad=[1.0], momentum=0.5)
    Accumulated(var=Array([0.5], dtype=float32), accum=Array([2.], dtype=float32))
    """
    return step(
        formulas.momentum,
        Accumulated._make((var, accum)),
        grad,
        lr=lr,
        momentum=momentum,
        use_nesterov=use_nesterov,
    )


@op("ResourceApplyKerasMomentum", inert=("use_locking",))
def resource_apply_keras_momentum(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    grad: TensorLike,
    momentum: TensorLike,
    *,
    use_nesterov: bool = False,
) -> Accumulated:
    """Momentum that holds the learning rate: `accum` becomes `accum * momentum - lr * grad`.

    `var` moves by `accum`, or with `use_nesterov` by `momentum * accum - lr * grad`.

    >>> ops.resource_apply_keras_momentum([1.0], [2.0], lr=0.25, grad=[1.0], momentum=0.5)
    Accumulated(var=Array([1.75], dtype=float32), accum=Array([0.75], dtype=float32))
    """
    return step(
        formulas.keras_momentum,
        Accumulated._make((var, accum)),
        grad,
        lr=lr,
        momentum=momentum,
        use_nesterov=use_nesterov,
    )


@version("ResourceApplyAdagradV2", inert=("use_locking",), epsilon=raw.keyword("epsilon"))
@version("ResourceApplyAdagrad", inert=("use_locking",), epsilon=raw.fixed(0.0))
@op("ApplyAdagrad", inert=("use_locking",), epsilon=raw.fixed(0.0))
def apply_adagrad(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    grad: TensorLike,
    *,
    update_slots: bool = True,
    epsilon: TensorLike = 0.0,
) -> Accumulated:
    """Adagrad: `accum` gains `grad**2`, and `var` moves by `-lr * grad / (sqrt(accum) + epsilon)`.

    Without `update_slots`, `accum` stays as it is.

    >>> ops.train.apply_adagrad([1.0], [9.0], 0.5, [4.0])
    Accumulated(var=Array([0.6], dtype=float32), accum=Array([25.], dtype=float32))
    """
    return step(
        formulas.adagrad,
        Accumulated._make((var, accum)),
        grad,
        lr=lr,
        epsilon=epsilon,
        update_slots=update_slots,
    )


@version("ResourceApplyAdadelta", inert=("use_locking",))
@op("ApplyAdadelta", inert=("use_locking",))
def apply_adadelta(
    var: TensorLike,
    accum: TensorLike,
    accum_update: TensorLike,
    lr: TensorLike,
    rho: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
) -> AdadeltaVariables:
    """Adadelta. `accum` and `accum_update` are running means of the squared gradients and steps.

    A step is `grad * sqrt((accum_update + epsilon) / (accum + epsilon))`, times `lr`.

    >>> new = ops.train.apply_adadelta([1.0], [14.0], [3.0], 0.5, rho=0.5, epsilon=1.0, grad=[4.0])
    >>> [round(each.item(), 3) for each in new]  # The step is 4 * sqrt(4 / 16).
    [0.0, 15.0, 3.5]
    """
    return step(
        formulas.adadelta,
        AdadeltaVariables._make((var, accum, accum_update)),
        grad,
        lr=lr,
        rho=rho,
        epsilon=epsilon,
    )


@version("ResourceApplyAdam", inert=("use_locking",))
@op("ApplyAdam", inert=("use_locking",))
def apply_adam(
    var: TensorLike,
    m: TensorLike,
    v: TensorLike,
    beta1_power: TensorLike,
    beta2_power: TensorLike,
    lr: TensorLike,
    beta1: TensorLike,
    beta2: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
    *,
    use_nesterov: bool = False,
) -> AdamVariables:
    """Adam, where `beta1_power` and `beta2_power` are the betas to the power of the step, from 1.

    `var` moves by `-lr * sqrt(1 - beta2_power) / (1 - beta1_power) * m / (sqrt(v) + epsilon)`.
    Optax adds `epsilon` after it corrects the bias of `v`, so its steps differ.

    The first step moves each element by about `lr`, whatever the size of its gradient:

    >>> var, m, v, grad = [1.0, 1.0], [0.0, 0.0], [0.0, 0.0], [100.0, -0.1]
    >>> new = ops.train.apply_adam(var, m, v, 0.9, 0.999, 0.25, 0.9, 0.999, 1e-8, grad)
    >>> np.asarray(new.var).round(3).tolist()
    [0.75, 1.25]
    """
    return step(
        formulas.adam,
        AdamVariables._make((var, m, v)),
        grad,
        beta1_power=beta1_power,
        beta2_power=beta2_power,
        lr=lr,
        beta1=beta1,
        beta2=beta2,
        epsilon=epsilon,
        use_nesterov=use_nesterov,
    )


@op("ResourceApplyAdamWithAmsgrad", inert=("use_locking",))
def resource_apply_adam_with_amsgrad(
    var: TensorLike,
    m: TensorLike,
    v: TensorLike,
    vhat: TensorLike,
    beta1_power: TensorLike,
    beta2_power: TensorLike,
    lr: TensorLike,
    beta1: TensorLike,
    beta2: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
) -> AmsgradVariables:
    """`apply_adam`, which divides by the root of `vhat`, the greatest `v` so far."""
    return step(
        formulas.adam_with_amsgrad,
        AmsgradVariables._make((var, m, v, vhat)),
        grad,
        beta1_power=beta1_power,
        beta2_power=beta2_power,
        lr=lr,
        beta1=beta1,
        beta2=beta2,
        epsilon=epsilon,
    )


@version("ResourceApplyRMSProp", inert=("use_locking",))
@op("ApplyRMSProp", inert=("use_locking",))
def apply_rmsprop(
    var: TensorLike,
    ms: TensorLike,
    mom: TensorLike,
    lr: TensorLike,
    rho: TensorLike,
    momentum: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
) -> RMSPropVariables:
    """RMSProp. `ms` is the running mean of `grad**2`, with decay `rho`.

    `mom` becomes `momentum * mom + lr * grad / sqrt(ms + epsilon)`, and `var` moves by `-mom`.

    >>> new = ops.train.apply_rmsprop(
    ...     [1.0], [0.0], [0.0], lr=0.25, rho=0.75, momentum=0.0, epsilon=0.0, grad=[4.0]
    ... )
    >>> [round(each.item(), 3) for each in new]
    [0.5, 4.0, 0.5]
    """
    return step(
        formulas.rmsprop,
        RMSPropVariables._make((var, ms, mom)),
        grad,
        lr=lr,
        rho=rho,
        momentum=momentum,
        epsilon=epsilon,
    )


@version("ResourceApplyCenteredRMSProp", inert=("use_locking",))
@op("ApplyCenteredRMSProp", inert=("use_locking",))
def apply_centered_rmsprop(
    var: TensorLike,
    mg: TensorLike,
    ms: TensorLike,
    mom: TensorLike,
    lr: TensorLike,
    rho: TensorLike,
    momentum: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
) -> CenteredRMSPropVariables:
    """RMSProp that divides by the gradient's standard deviation.

    `mg` is the running mean of the gradient. The step is that of `apply_rmsprop`, with the variance
    `ms - mg**2` in place of `ms`.

    >>> new = ops.train.apply_centered_rmsprop(
    ...     [1.0], [0.0], [0.0], [0.0], lr=0.25, rho=0.5, momentum=0.0, epsilon=0.0, grad=[4.0]
    ... )
    >>> [round(each.item(), 3) for each in new]
    [0.5, 2.0, 8.0, 0.5]
    """
    return step(
        formulas.centered_rmsprop,
        CenteredRMSPropVariables._make((var, mg, ms, mom)),
        grad,
        lr=lr,
        rho=rho,
        momentum=momentum,
        epsilon=epsilon,
    )


@version("ResourceApplyAddSign", inert=("use_locking",))
@op("ApplyAddSign", inert=("use_locking",))
def apply_add_sign(
    var: TensorLike,
    m: TensorLike,
    lr: TensorLike,
    alpha: TensorLike,
    sign_decay: TensorLike,
    beta: TensorLike,
    grad: TensorLike,
) -> SignVariables:
    """AddSign: `var` moves by `-lr * grad * (alpha + sign_decay * sign(grad) * sign(m))`.

    `m` is the running mean of the gradients, with decay `beta`.

    Here the step doubles where the gradient agrees with `m`, and vanishes where it does not:

    >>> ops.train.apply_add_sign(
    ...     [0.0, 0.0], [4.0, -4.0], lr=0.5, alpha=1.0, sign_decay=1.0, beta=0.5, grad=[1.0, 1.0]
    ... ).var.tolist()
    [-1.0, 0.0]
    """
    return step(
        formulas.add_sign,
        SignVariables._make((var, m)),
        grad,
        lr=lr,
        alpha=alpha,
        sign_decay=sign_decay,
        beta=beta,
    )


@version("ResourceApplyPowerSign", inert=("use_locking",))
@op("ApplyPowerSign", inert=("use_locking",))
def apply_power_sign(
    var: TensorLike,
    m: TensorLike,
    lr: TensorLike,
    logbase: TensorLike,
    sign_decay: TensorLike,
    beta: TensorLike,
    grad: TensorLike,
) -> SignVariables:
    """PowerSign: `var` moves by `-lr * grad * exp(logbase * sign_decay * sign(grad) * sign(m))`.

    `m` is the running mean of the gradients, with decay `beta`.

    Here the step doubles where the gradient agrees with `m`, and halves where it does not:

    >>> new = ops.train.apply_power_sign(
    ...     [0.0, 0.0], [4.0, -4.0], 1.0, np.float32(np.log(2)), 1.0, beta=0.5, grad=[1.0, 1.0]
    ... )
    >>> np.asarray(new.var).round(3).tolist()
    [-2.0, -0.5]
    """
    return step(
        formulas.power_sign,
        SignVariables._make((var, m)),
        grad,
        lr=lr,
        logbase=logbase,
        sign_decay=sign_decay,
        beta=beta,
    )


@version("ResourceApplyProximalGradientDescent", inert=("use_locking",))
@op("ApplyProximalGradientDescent", inert=("use_locking",))
def apply_proximal_gradient_descent(
    var: TensorLike, alpha: TensorLike, l1: TensorLike, l2: TensorLike, delta: TensorLike
) -> jax.Array:
    """A gradient step, shrunk toward 0 by `alpha * l1` and divided by `1 + alpha * l2`.

    >>> ops.train.apply_proximal_gradient_descent(
    ...     [3.0, 0.75], alpha=0.5, l1=1.0, l2=0.0, delta=[1.0, 1.0]
    ... ).tolist()
    [2.0, 0.0]
    """
    return step(formulas.proximal_gradient_descent, var, delta, alpha=alpha, l1=l1, l2=l2)


@version("ResourceApplyProximalAdagrad", inert=("use_locking",))
@op("ApplyProximalAdagrad", inert=("use_locking",))
def apply_proximal_adagrad(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    grad: TensorLike,
) -> Accumulated:
    """`apply_proximal_gradient_descent` at Adagrad's rate, `lr / sqrt(accum)`.

    >>> new = ops.train.apply_proximal_adagrad([3.0], [9.0], lr=2.5, l1=1.0, l2=0.0, grad=[4.0])
    >>> [round(each.item(), 3) for each in new]  # The rate is 2.5 / sqrt(25).
    [0.5, 25.0]
    """
    return step(
        formulas.proximal_adagrad, Accumulated._make((var, accum)), grad, lr=lr, l1=l1, l2=l2
    )


@version("ResourceApplyAdagradDA", inert=("use_locking",))
@op("ApplyAdagradDA", inert=("use_locking",))
def apply_adagrad_da(
    var: TensorLike,
    gradient_accumulator: TensorLike,
    gradient_squared_accumulator: TensorLike,
    grad: TensorLike,
    lr: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    global_step: TensorLike,
) -> DualAveragingVariables:
    """Adagrad with dual averaging, which derives `var` from the sums of `grad` and `grad**2`.

    `var` is `-lr` times the first sum, shrunk toward 0 by `l1 * global_step`, over the root of the
    second plus `l2 * global_step * lr`.

    >>> new = ops.train.apply_adagrad_da(
    ...     [99.0], [0.0], [0.0], grad=[4.0], lr=1.0, l1=1.0, l2=0.0, global_step=1
    ... )
    >>> [round(each.item(), 3) for each in new]  # The old var plays no part.
    [-0.75, 4.0, 16.0]
    """
    return step(
        formulas.adagrad_da,
        DualAveragingVariables._make((var, gradient_accumulator, gradient_squared_accumulator)),
        grad,
        lr=lr,
        l1=l1,
        l2=l2,
        global_step=global_step,
    )


@version("ResourceApplyFtrlV2", inert=("use_locking",))
@op("ApplyFtrlV2", inert=("use_locking",))
def apply_ftrl(
    var: TensorLike,
    accum: TensorLike,
    linear: TensorLike,
    grad: TensorLike,
    lr: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    l2_shrinkage: TensorLike,
    lr_power: TensorLike,
    *,
    multiply_linear_by_lr: bool = False,
) -> FtrlVariables:
    """FTRL-Proximal, which sets `var` to exactly 0 wherever `abs(linear) <= l1`.

    The rate is `lr * accum**lr_power`. `l2` steadies the steps, while `l2_shrinkage` is a penalty
    on `var` itself. With `multiply_linear_by_lr`, `linear` is kept times `lr`, which may then be 0.

    >>> zeros, grad = [0.0, 0.0], [0.5, 4.0]
    >>> new = ops.train.apply_ftrl(
    ...     zeros, zeros, zeros, grad, lr=1.0, l1=1.0, l2=0.0, l2_shrinkage=0.0, lr_power=-0.5
    ... )
    >>> np.asarray(new.var).round(3).tolist()
    [0.0, -0.75]
    """
    return step(
        formulas.ftrl,
        FtrlVariables._make((var, accum, linear)),
        grad,
        lr=lr,
        l1=l1,
        l2=l2,
        l2_shrinkage=l2_shrinkage,
        lr_power=lr_power,
        multiply_linear_by_lr=multiply_linear_by_lr,
    )


resource_apply_gradient_descent = alias(apply_gradient_descent, "resource_apply_gradient_descent")
resource_apply_momentum = alias(apply_momentum, "resource_apply_momentum")
resource_apply_adagrad = alias(apply_adagrad, "resource_apply_adagrad")
resource_apply_adadelta = alias(apply_adadelta, "resource_apply_adadelta")
resource_apply_adam = alias(apply_adam, "resource_apply_adam")
resource_apply_rmsprop = alias(apply_rmsprop, "resource_apply_rmsprop")
resource_apply_centered_rmsprop = alias(apply_centered_rmsprop, "resource_apply_centered_rmsprop")
resource_apply_add_sign = alias(apply_add_sign, "resource_apply_add_sign")
resource_apply_power_sign = alias(apply_power_sign, "resource_apply_power_sign")
resource_apply_proximal_gradient_descent = alias(
    apply_proximal_gradient_descent, "resource_apply_proximal_gradient_descent"
)
resource_apply_proximal_adagrad = alias(apply_proximal_adagrad, "resource_apply_proximal_adagrad")
resource_apply_adagrad_da = alias(apply_adagrad_da, "resource_apply_adagrad_da")
resource_apply_ftrl = alias(apply_ftrl, "resource_apply_ftrl")
