"""Models that keep variables from one call to the next."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.networks import exported, streaming
from tests.lite.support import RUNTIMES, assert_agree, session

FRAMES = np.random.default_rng(0).normal(size=(5, 32, 2, 3)).astype(np.float32)
"""Five calls, each for a batch of 32 streams."""


def in_interpreter(data, stream, runtime="xnnpack"):
    call = session(runtime, data)
    return np.concatenate([call(frames[None])[0] for frames in stream])


@pytest.mark.parametrize(
    ("mode", "runtime"), [("float32", "xnnpack"), *(("int8", each) for each in RUNTIMES)]
)
def test_calls_in_a_row_agree_with_the_runtime(mode, runtime):
    model = lite.load(streaming(mode), runtime=runtime)

    def step(state, frames):
        return model(frames, state=state)[::-1]

    outputs = jax.lax.scan(step, model.initial_state, FRAMES[:, :1])[1]
    assert_agree(outputs[:, 0], in_interpreter(streaming(mode), FRAMES[:, 0], runtime))
    assert_array_equal(model(FRAMES[0, :1]), outputs[0])


def test_each_example_of_a_batch_has_its_own_state():
    model = lite.load(streaming("int8"))
    state = model.initial_state
    for frames in FRAMES:
        outputs, state = model(frames, state=state)
    assert [x.shape for x in state.values()] == [(32, 4, 3)]
    assert_array_equal(outputs[7], in_interpreter(streaming("int8"), FRAMES[:, 7])[-1])
    with pytest.raises(ValueError, match=r"must have shape \(1, 4, 3\) or \(2, 4, 3\), got \(32,"):
        model(FRAMES[0, :2], state=state)


@jax.numpy_dtype_promotion("standard")  # For Adam.
def test_a_streaming_model_trains_through_time(tmp_path):
    whole = lite.load(streaming("int8"))
    model, optimizer = whole.without_softmax(), optax.adam(0.03)
    labels = (FRAMES[-2, :, 0, 0] > 0).astype(np.int32)  # Only the state still knows it.

    def loss(params, frames):
        def step(state, frames):
            return model.apply(params, frames, state=state)[::-1]

        start = jax.tree.map(lambda x: x.repeat(32, 0), model.initial_state)
        logits = jax.lax.scan(step, start, frames)[1][-1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def update(carry, _):
        gradients, by_frames = jax.grad(loss, (0, 1))(carry[0], FRAMES)
        updates, state = optimizer.update(gradients, carry[1])
        return (optax.apply_updates(carry[0], updates), state), jnp.any(by_frames, (1, 2, 3))

    (tuned, _), reach = jax.lax.scan(
        update, (model.params, optimizer.init(model.params)), length=60
    )
    assert reach[0].tolist() == [False, False, True, True, True]
    whole.save(tmp_path / "tuned.tflite", whole.params | tuned)
    before, after = (
        np.mean([in_interpreter(data, FRAMES[:, n])[-1, label] for n, label in enumerate(labels)])
        for data in (streaming("int8"), (tmp_path / "tuned.tflite").read_bytes())
    )
    assert before < 0.7 < 0.9 < after


def test_a_model_without_variables_has_an_empty_state():
    model, x = lite.load(exported()), np.ones((1, 6, 5, 2), "f")
    outputs, state = model(x, state=model.initial_state)
    assert state == model.initial_state == {}
    assert_array_equal(outputs, model(x))
