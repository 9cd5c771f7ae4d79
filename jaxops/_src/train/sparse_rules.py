"""The optimizer rules for a gradient that touches some rows. Each returns its new variables."""

from __future__ import annotations

import jax

from jaxops._src.base import raw
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, op, version
from jaxops._src.train import formulas
from jaxops._src.train.slots import (
    Accumulated,
    AdadeltaVariables,
    CenteredRMSPropVariables,
    DualAveragingVariables,
    FtrlVariables,
    RMSPropVariables,
)
from jaxops._src.train.steps import step_rows


@version("ResourceSparseApplyMomentum", inert=("use_locking",))
@op("SparseApplyMomentum", inert=("use_locking",))
def sparse_apply_momentum(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
    momentum: TensorLike,
    *,
    use_nesterov: bool = False,
) -> Accumulated:
    """`apply_momentum` on the rows `indices`.

    The other rows do not move, and their momentum does not decay:

    >>> new = ops.train.sparse_apply_momentum([1.0, 1.0], [4.0, 4.0], 0.25, [1.0], [1], 0.5)
    >>> new.var.tolist(), new.accum.tolist()
    ([1.0, 0.25], [4.0, 3.0])
    """
    return step_rows(
        formulas.momentum,
        Accumulated._make((var, accum)),
        grad,
        indices,
        lr=lr,
        momentum=momentum,
        use_nesterov=use_nesterov,
    )


@op("ResourceSparseApplyKerasMomentum", inert=("use_locking",))
def resource_sparse_apply_keras_momentum(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
    momentum: TensorLike,
    *,
    use_nesterov: bool = False,
) -> Accumulated:
    """`resource_apply_keras_momentum` on the rows `indices`."""
    return step_rows(
        formulas.keras_momentum,
        Accumulated._make((var, accum)),
        grad,
        indices,
        lr=lr,
        momentum=momentum,
        use_nesterov=use_nesterov,
    )


@version("ResourceSparseApplyAdagradV2", inert=("use_locking",), epsilon=raw.keyword("epsilon"))
@version("ResourceSparseApplyAdagrad", inert=("use_locking",), epsilon=raw.fixed(0.0))
@op("SparseApplyAdagrad", inert=("use_locking",), epsilon=raw.fixed(0.0))
def sparse_apply_adagrad(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
    *,
    update_slots: bool = True,
    epsilon: TensorLike = 0.0,
) -> Accumulated:
    """`apply_adagrad` on the rows `indices`, at a cost that does not depend on the other rows.

    In all the sparse rules, `grad` has a row for each index, and a repeated index takes a step for
    each of its rows, in order. A traced index out of range is dropped.

    >>> ops.train.sparse_apply_adagrad([1.0, 1.0], [9.0, 9.0], 0.5, [4.0], [1]).var
    Array([1. , 0.6], dtype=float32)
    """
    return step_rows(
        formulas.adagrad,
        Accumulated._make((var, accum)),
        grad,
        indices,
        lr=lr,
        epsilon=epsilon,
        update_slots=update_slots,
    )


@version("ResourceSparseApplyAdadelta", inert=("use_locking",))
@op("SparseApplyAdadelta", inert=("use_locking",))
def sparse_apply_adadelta(
    var: TensorLike,
    accum: TensorLike,
    accum_update: TensorLike,
    lr: TensorLike,
    rho: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
) -> AdadeltaVariables:
    """`apply_adadelta` on the rows `indices`."""
    return step_rows(
        formulas.adadelta,
        AdadeltaVariables._make((var, accum, accum_update)),
        grad,
        indices,
        lr=lr,
        rho=rho,
        epsilon=epsilon,
    )


@version("ResourceSparseApplyRMSProp", inert=("use_locking",))
@op("SparseApplyRMSProp", inert=("use_locking",))
def sparse_apply_rmsprop(
    var: TensorLike,
    ms: TensorLike,
    mom: TensorLike,
    lr: TensorLike,
    rho: TensorLike,
    momentum: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
) -> RMSPropVariables:
    """`apply_rmsprop` on the rows `indices`."""
    return step_rows(
        formulas.rmsprop,
        RMSPropVariables._make((var, ms, mom)),
        grad,
        indices,
        lr=lr,
        rho=rho,
        momentum=momentum,
        epsilon=epsilon,
    )


@version("ResourceSparseApplyCenteredRMSProp", inert=("use_locking",))
@op("SparseApplyCenteredRMSProp", inert=("use_locking",))
def sparse_apply_centered_rmsprop(
    var: TensorLike,
    mg: TensorLike,
    ms: TensorLike,
    mom: TensorLike,
    lr: TensorLike,
    rho: TensorLike,
    momentum: TensorLike,
    epsilon: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
) -> CenteredRMSPropVariables:
    """`apply_centered_rmsprop` on the rows `indices`."""
    return step_rows(
        formulas.centered_rmsprop,
        CenteredRMSPropVariables._make((var, mg, ms, mom)),
        grad,
        indices,
        lr=lr,
        rho=rho,
        momentum=momentum,
        epsilon=epsilon,
    )


@version("ResourceSparseApplyProximalGradientDescent", inert=("use_locking",))
@op("SparseApplyProximalGradientDescent", inert=("use_locking",))
def sparse_apply_proximal_gradient_descent(
    var: TensorLike,
    alpha: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
) -> jax.Array:
    """`apply_proximal_gradient_descent` on the rows `indices`.

    The penalties leave the other rows alone:

    >>> ops.train.sparse_apply_proximal_gradient_descent(
    ...     [3.0, 3.0], alpha=0.5, l1=1.0, l2=0.0, grad=[1.0], indices=[1]
    ... ).tolist()
    [3.0, 2.0]
    """
    return step_rows(
        formulas.proximal_gradient_descent, var, grad, indices, alpha=alpha, l1=l1, l2=l2
    )


@version("ResourceSparseApplyProximalAdagrad", inert=("use_locking",))
@op("SparseApplyProximalAdagrad", inert=("use_locking",))
def sparse_apply_proximal_adagrad(
    var: TensorLike,
    accum: TensorLike,
    lr: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
) -> Accumulated:
    """`apply_proximal_adagrad` on the rows `indices`."""
    return step_rows(
        formulas.proximal_adagrad,
        Accumulated._make((var, accum)),
        grad,
        indices,
        lr=lr,
        l1=l1,
        l2=l2,
    )


@version("ResourceSparseApplyAdagradDA", inert=("use_locking",))
@op("SparseApplyAdagradDA", inert=("use_locking",))
def sparse_apply_adagrad_da(
    var: TensorLike,
    gradient_accumulator: TensorLike,
    gradient_squared_accumulator: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
    lr: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    global_step: TensorLike,
) -> DualAveragingVariables:
    """`apply_adagrad_da` on the rows `indices`."""
    return step_rows(
        formulas.adagrad_da,
        DualAveragingVariables._make((var, gradient_accumulator, gradient_squared_accumulator)),
        grad,
        indices,
        lr=lr,
        l1=l1,
        l2=l2,
        global_step=global_step,
    )


@version("ResourceSparseApplyFtrlV2", inert=("use_locking",))
@op("SparseApplyFtrlV2", inert=("use_locking",))
def sparse_apply_ftrl(
    var: TensorLike,
    accum: TensorLike,
    linear: TensorLike,
    grad: TensorLike,
    indices: TensorLike,
    lr: TensorLike,
    l1: TensorLike,
    l2: TensorLike,
    l2_shrinkage: TensorLike,
    lr_power: TensorLike,
    *,
    multiply_linear_by_lr: bool = False,
) -> FtrlVariables:
    """`apply_ftrl` on the rows `indices`."""
    return step_rows(
        formulas.ftrl,
        FtrlVariables._make((var, accum, linear)),
        grad,
        indices,
        lr=lr,
        l1=l1,
        l2=l2,
        l2_shrinkage=l2_shrinkage,
        lr_power=lr_power,
        multiply_linear_by_lr=multiply_linear_by_lr,
    )


resource_sparse_apply_momentum = alias(sparse_apply_momentum, "resource_sparse_apply_momentum")
resource_sparse_apply_adagrad = alias(sparse_apply_adagrad, "resource_sparse_apply_adagrad")
resource_sparse_apply_adadelta = alias(sparse_apply_adadelta, "resource_sparse_apply_adadelta")
resource_sparse_apply_rmsprop = alias(sparse_apply_rmsprop, "resource_sparse_apply_rmsprop")
resource_sparse_apply_centered_rmsprop = alias(
    sparse_apply_centered_rmsprop, "resource_sparse_apply_centered_rmsprop"
)
resource_sparse_apply_proximal_gradient_descent = alias(
    sparse_apply_proximal_gradient_descent, "resource_sparse_apply_proximal_gradient_descent"
)
resource_sparse_apply_proximal_adagrad = alias(
    sparse_apply_proximal_adagrad, "resource_sparse_apply_proximal_adagrad"
)
resource_sparse_apply_adagrad_da = alias(
    sparse_apply_adagrad_da, "resource_sparse_apply_adagrad_da"
)
resource_sparse_apply_ftrl = alias(sparse_apply_ftrl, "resource_sparse_apply_ftrl")
