import numpy as np
import pytest
from jax.experimental import rnn

from jaxops import nn


@pytest.mark.parametrize("direction", ["unidirectional", "bidirectional"])
def test_an_lstm_unpacks_as_jaxs_own_cudnn_binding_has_it(direction):
    sizes = dict(input_size=5, hidden_size=3, num_layers=2, bidirectional=direction[0] == "b")
    params = np.arange(rnn.get_num_params_in_lstm(**sizes), dtype=np.float32)
    assert nn.cudnn_rnn_params_size(2, 3, 5, direction=direction) == len(params)
    weights, biases = nn.cudnn_rnn_params_to_canonical(params, 2, 3, 5, direction=direction)
    w_input, w_state, b_input, b_state = rnn.unpack_lstm_weights(params, **sizes)
    for layer in w_input:
        for ours, *theirs in [(weights, w_input, w_state), (biases, b_input, b_state)]:
            for half, joined in enumerate(theirs):
                gates = ours[8 * layer + 4 * half :][:4]
                np.testing.assert_array_equal(np.concatenate(gates), joined[layer])


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        (dict(num_proj=2), [(3, 3)] * 4 + [(3, 2)] * 4 + [(2, 3)] + [(3, 2)] * 8 + [(2, 3)]),
        (dict(rnn_mode="rnn_tanh", input_mode="auto_select"), [(3, 0)] + [(3, 3)] * 3),
    ],
)
def test_projections_and_skipped_inputs_round_trip(options, shapes):
    params = np.arange(nn.cudnn_rnn_params_size(2, 3, 3, **options)[0], dtype=np.float32)
    parts = nn.cudnn_rnn_params_to_canonical(params, 2, 3, 3, **options)
    assert [matrix.shape for matrix in parts.weights] == shapes
    packed = nn.cudnn_rnn_canonical_to_params(*parts, 2, 3, 3, **options)
    np.testing.assert_array_equal(packed, params)
