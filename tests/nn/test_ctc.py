import functools

import jax
import numpy as np
import pytest

from jaxops import nn, raw_ops
from jaxops.sparse import SparseTensor
from tests.support import assert_close, call_tensorflow
from tests.table.entry import Data

LOGITS = Data(0).normal(4, 2, 4)
FRAMES = np.int32([4, 3])


def labels_of(*values):
    return SparseTensor([[0, 0], [0, 1], [1, 0]], np.int32(values), (2, 2)).pad_to(5)


@jax.jit
def loss_and_autodiff(logits, labels, frames):
    gradient = jax.grad(lambda x: nn.ctc_loss(x, labels, frames).loss.sum())(logits)
    return *nn.ctc_loss(logits, labels, frames), gradient


@pytest.mark.parametrize("frames", [FRAMES, np.int32([2, 3])], ids=["aligned", "no alignment"])
def test_the_gradient_output_is_the_gradient_whatever_follows_a_sequence(frames):
    logits = LOGITS.copy()
    logits[3, 1], logits[0, 0, 2] = np.nan, -np.inf
    loss, output, autodiff = loss_and_autodiff(logits, labels_of(1, 1, 0), frames)
    assert np.isfinite(loss).tolist() == [frames[0] == 4, True]
    assert np.isfinite(output).all()
    assert_close(output, autodiff)


def test_a_very_unlikely_label_has_a_finite_loss():
    logits = np.zeros_like(LOGITS)
    logits[..., 0] = -1000
    loss, *_ = loss_and_autodiff(logits, labels_of(1, 1, 0), np.int32([4, 1]))
    np.testing.assert_allclose(loss[1], 1000 + np.log(3), 1e-6)


@pytest.mark.parametrize(
    ("values", "frames"), [((-1, 1, 0), 4), ((3, 1, 0), 4), ((0, 1, 0), 1), ((0, 1, 0), 5)]
)
def test_a_traced_fault_spoils_its_own_example(values, frames):
    loss, gradient, _ = loss_and_autodiff(LOGITS, labels_of(*values), np.int32([frames, 3]))
    assert np.isnan(loss).tolist() == np.isnan(gradient).any((0, 2)).tolist() == [True, False]


def test_a_beam_that_holds_every_prefix_scores_as_the_loss_does():
    logits, frames = LOGITS[:3, :, :3], np.int32([3, 3])
    search = jax.jit(
        functools.partial(nn.ctc_beam_search_decoder, beam_width=16, merge_repeated=False)
    )
    (best,), scores = search(logits, frames)
    assert_close(scores[:, 0], -jax.jit(nn.ctc_loss)(logits, best, frames).loss)
    logits = logits.copy()
    logits[1, 0, 0] = np.nan
    assert np.isnan(search(logits, frames)[1][:, 0]).tolist() == [True, False]


def test_a_narrow_beam_drops_the_prefixes_that_tensorflow_drops():
    d = Data(1)
    arguments = dict(
        inputs=d.normal(20, 32, 4) * 2,
        sequence_length=d.integers(5, 21, 32, dtype=np.int32),
        beam_width=6,
        top_paths=6,
    )
    want = call_tensorflow("CTCBeamSearchDecoder", arguments)
    with jax.enable_x64(True):
        assert_close(jax.tree.leaves(raw_ops.CTCBeamSearchDecoder(**arguments)), want)


def test_the_greedy_decoder_shows_a_nan_and_takes_the_first_of_a_tie():
    logits = np.float32([[[0, 1, 1, 0], [0, np.nan, 1, 0]]])
    decoded, scores = nn.ctc_greedy_decoder(logits, [1, 1])
    assert decoded.values[0] == 1
    assert_close(scores, np.float32([[-1], [np.nan]]))


def test_the_greedy_decoder_exports_with_a_symbolic_batch_and_time():
    def labels(logits, frames):
        return nn.ctc_greedy_decoder(logits, frames).decoded.to_dense()

    time, batch = jax.export.symbolic_shape("time, batch")
    exported = jax.export.export(jax.jit(labels))(
        jax.ShapeDtypeStruct((time, batch, 3), np.float32), jax.ShapeDtypeStruct((batch,), np.int32)
    )
    logits = np.eye(3, dtype=np.float32)[[[1, 2], [1, 0], [0, 1]]]
    assert exported.call(logits, np.int32([3, 2])).tolist() == [[1, 0, 0], [0, 0, 0]]
