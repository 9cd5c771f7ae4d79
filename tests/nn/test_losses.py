import jax
import numpy as np

from jaxops.nn import (
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits as cross_entropy,
)


def test_a_traced_label_out_of_range_spoils_its_own_row():
    loss, backprop = jax.jit(cross_entropy)(np.zeros((3, 2)), np.array([-1, 1, 2]))
    assert np.isnan(loss).tolist() == np.isnan(backprop).all(1).tolist() == [True, False, True]


def test_a_class_that_is_ruled_out_leaves_the_gradient_finite():
    logits = np.float32([[0, -np.inf, 0]])
    gradient = jax.grad(lambda x: cross_entropy(x, [0]).loss.sum())(logits)
    np.testing.assert_allclose(gradient, [[-0.5, 0, 0.5]])
    np.testing.assert_allclose(cross_entropy(logits, [0]).backprop, gradient)


def test_dense_labels_may_rule_out_a_class_or_be_all_zero():
    logits, labels = np.float32([[0, -np.inf, 0], [1, 2, 3]]), np.float32([[1, 0, 0], [0, 0, 0]])
    loss, gradient = jax.value_and_grad(
        lambda x: softmax_cross_entropy_with_logits(labels=labels, logits=x).loss.sum()
    )(logits)
    np.testing.assert_allclose(loss, np.log(2), 1e-6)
    np.testing.assert_allclose(gradient, [[-0.5, 0, 0.5], [0, 0, 0]])
