"""Where TensorFlow's function and its raw op differ, each has its own answer here too."""

import numpy as np
import pytest

import jaxops as ops
from tests.same_name.networks import PATH


def test_mod():
    assert ops.math.mod(-1, 3) == 2
    assert ops.raw_ops.Mod(x=-1, y=3) == -1


def test_ctc_decoders():
    given = dict(inputs=PATH, sequence_length=[7])
    assert ops.nn.ctc_greedy_decoder(**given).decoded.to_dense().tolist() == [[0, 1, 1]]
    assert ops.nn.ctc_beam_search_decoder(**given).decoded[0].to_dense().tolist() == [[0, 1, 1]]
    assert ops.raw_ops.CTCGreedyDecoder(**given).decoded_values.tolist() == [0, 0, 1, 1, 1]
    beams = ops.raw_ops.CTCBeamSearchDecoder(**given, beam_width=100, top_paths=1)
    assert beams.decoded_values[0].tolist() == [0, 1]


def test_quantize_and_dequantize():
    given = dict(input=[2.0, -1.0], input_min=0.0, input_max=0.0, num_bits=8)
    measured = ops.quantization.quantize_and_dequantize(**given)
    np.testing.assert_allclose(measured, [2, -1.008], atol=1e-3)
    assert ops.raw_ops.QuantizeAndDequantizeV3(**given).tolist() == [0, 0]


def test_extract_glimpse():
    image = np.arange(9, dtype=np.float32).reshape(1, 3, 3, 1)
    given = dict(input=image, size=[2, 2], offsets=[[1, 1]], centered=False, normalized=False)
    assert ops.image.extract_glimpse(**given).ravel().tolist() == [4, 5, 7, 8]
    for first_version in (ops.image.extract_glimpse_v1, ops.raw_ops.ExtractGlimpse):
        assert first_version(**given).ravel().tolist() == [0, 1, 3, 4]


def test_svd():
    matrix = np.complex64([[1j]])
    assert ops.linalg.svd(matrix).s.dtype == np.float32
    assert ops.raw_ops.Svd(input=matrix).s.dtype == np.complex64


def test_where_needs_both_choices():
    with pytest.raises(TypeError, match=r"call where\(condition, x, y\)"):
        ops.where([True], [1])
