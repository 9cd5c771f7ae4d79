import jax
import numpy as np

from jaxops.nn import sparse_softmax_cross_entropy_with_logits as cross_entropy


def test_a_traced_label_out_of_range_spoils_its_own_row():
    loss, backprop = jax.jit(cross_entropy)(np.zeros((3, 2)), np.array([-1, 1, 2]))
    assert np.isnan(loss).tolist() == np.isnan(backprop).all(1).tolist() == [True, False, True]


def test_a_class_that_is_ruled_out_leaves_the_gradient_finite():
    logits = np.float32([[0, -np.inf, 0]])
    gradient = jax.grad(lambda x: cross_entropy(x, [0]).loss.sum())(logits)
    np.testing.assert_allclose(gradient, [[-0.5, 0, 0.5]])
    np.testing.assert_allclose(cross_entropy(logits, [0]).backprop, gradient)
