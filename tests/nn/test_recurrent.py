"""What the table cannot compare of the fused LSTM: its gradient, and what lies past the end."""

import jax
import numpy as np

import jaxops as ops
from tests.every_op.support import floats_of, with_floats
from tests.support import assert_close, tensorflow
from tests.table.recurrent import BLOCK_LSTM


def test_the_gradient_of_the_output_is_tensorflows_whatever_lies_past_the_end():
    tf, given = tensorflow(), BLOCK_LSTM.arguments(dict(cell_clip=0))
    sources = [tf.constant(leaf) for leaf in floats_of(given)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        h = tf.raw_ops.BlockLSTM(**with_floats(given, sources)).h
    want = [gradient.numpy() for gradient in tape.gradient(h, sources)]
    given["x"][2] = np.nan
    gradient = jax.grad(lambda floats: ops.nn.block_lstm(**with_floats(given, floats)).h.sum())
    assert_close(jax.jit(gradient)(floats_of(given)), want)


def test_too_many_traced_steps_give_nan():
    given = BLOCK_LSTM.arguments()
    run = jax.jit(lambda steps: ops.nn.block_lstm(**given | dict(seq_len_max=steps)).h)
    assert np.isnan(run(4)).all()
