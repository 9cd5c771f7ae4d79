"""Functions from all over TensorFlow's Python API, traced with an unknown batch size."""

import jax
import numpy as np
import pytest

from tests.saved_model.support import as_graph, assert_agrees, normal
from tests.support import tensorflow

_RNG = np.random.default_rng(0)
INPUTS = dict(
    x=normal(3, 4),
    y=normal(3, 4, seed=2),
    p=_RNG.uniform(0.05, 0.95, (3, 4)).astype("f"),
    m=normal(2, 3, 3) + 3 * np.eye(3, dtype="f"),
    wave=normal(2, 64),
    seq=normal(2, 6, 3),
    img=_RNG.uniform(0, 1, (2, 12, 12, 3)).astype("f"),
    ids=np.int32([[0, 2, 2, 1], [3, 0, 1, 1], [1, 1, 0, 3]]),
    n=np.int32([1, 3, 0]),
    big=np.int64([2**40 + 1, -5, 2**62]),
    text=np.array(["a naïve cat", "", "B,b  c"], object),
)

COMPILED = """
    tf.math.reduce_logsumexp(x, 1)
    tf.math.reduce_std(x, 0)
    tf.math.count_nonzero(ids, 1)
    tf.math.cumulative_logsumexp(x, 1)
    tf.math.log_sigmoid(x)
    tf.math.erfinv(p)
    tf.math.ndtri(p)
    tf.math.xlog1py(x, p)
    tf.math.lbeta(p)
    tf.math.polyval([x, 2.0, y], p)
    tf.math.l2_normalize(x, 1)
    tf.math.top_k(x, 2)
    tf.math.in_top_k(n, x, 2)
    tf.math.unsorted_segment_mean(x, n, 4)
    tf.math.special.bessel_i0(x)
    tf.math.special.expint(p)
    tf.math.special.fresnel_sin(x)
    tf.math.confusion_matrix(n, n[::-1], 4)
    tf.argsort(x)
    tf.sort(x, direction="DESCENDING")
    tf.searchsorted(tf.sort(x), y)
    tf.gather(x, ids, batch_dims=1)
    tf.gather_nd(x, n[:, None], batch_dims=1)
    tf.tensor_scatter_nd_max(tf.pad(x, [[0, 1], [0, 0]]), n[:, None], y)
    tf.one_hot(ids, 4, axis=1)
    tf.sequence_mask(n, 4)
    tf.reverse_sequence(x, n, 1, 0)
    tf.repeat(x, 2, axis=0)
    tf.roll(x, 1, 0)
    tf.meshgrid(x[:, 0], y[0])
    tf.linspace(x[:, 0], y[:, 0], 5)
    tf.eye(tf.shape(x)[0]) @ x
    tf.tensordot(x, y, [[0], [0]])
    tf.einsum("bij,bkj->bik", seq, seq)
    tf.norm(x, 1, axis=0)
    tf.clip_by_norm(x, 1.0)
    tf.clip_by_global_norm([x, y], 1.0)
    tf.where(x > 0, x, y)
    tf.space_to_batch(img, [2, 2], [[0, 0], [0, 0]])
    tf.histogram_fixed_width(x, [-2.0, 2.0], 5)
    tf.bitcast(x, tf.uint8)
    tf.dtypes.saturate_cast(100 * x, tf.int8)
    tf.foldl(lambda a, b: a * b, x)
    tf.vectorized_map(lambda row: tf.linalg.diag(row), x)
    tf.experimental.numpy.take_along_axis(x, ids, 1)
    tf.experimental.numpy.tril(m)
    tf.linalg.inv(m)
    tf.linalg.slogdet(m)
    tf.linalg.pinv(m)
    tf.linalg.expm(m / 4)
    tf.linalg.lstsq(m, m[..., :1] + 1)
    tf.linalg.cholesky_solve(tf.linalg.cholesky(m @ tf.linalg.adjoint(m)), m)
    tf.linalg.eigvalsh(m)
    tf.linalg.trace(m)
    tf.linalg.band_part(m, 1, 0)
    tf.linalg.tridiagonal_matmul(m, m)
    tf.linalg.LinearOperatorLowerTriangular(m).solve(m)
    tf.nn.moments(img, [0, 1, 2])
    tf.nn.batch_normalization(x, y, p, 1.0, 2.0, 1e-3)
    tf.nn.gelu(x)
    tf.nn.crelu(x)
    tf.nn.conv1d(seq, normal(2, 3, 2), 2, "SAME")
    tf.nn.conv2d_transpose(img, normal(3, 3, 2, 3), [tf.shape(img)[0], 24, 24, 2], 2)
    tf.nn.separable_conv2d(img, normal(3, 3, 3, 1), normal(1, 1, 3, 2), [1] * 4, "VALID")
    tf.nn.atrous_conv2d(img, normal(3, 3, 3, 2), 2, "SAME")
    tf.nn.pool(seq, [2], "AVG", padding="SAME")
    tf.nn.max_pool_with_argmax(img, 2, 2, "SAME")
    tf.nn.local_response_normalization(img)
    tf.nn.embedding_lookup(normal(4, 2), ids, max_norm=1.0)
    tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x)
    tf.nn.sparse_softmax_cross_entropy_with_logits(n, x)
    tf.nn.weighted_cross_entropy_with_logits(p, x, 2.0)
    tf.nn.log_poisson_loss(p, x, compute_full_loss=True)
    tf.nn.experimental.stateless_dropout(x, 0.5, [1, 2], "philox")
    tf.random.stateless_normal(tf.shape(x), [1, 2])
    tf.image.resize(img, [5, 7])
    tf.image.resize(img, [5, 7], "lanczos3", antialias=True)
    tf.image.resize_with_pad(img, 6, 9)
    tf.image.resize_with_crop_or_pad(img, 6, 14)
    tf.image.central_crop(img, 0.5)
    tf.image.rot90(img)
    tf.image.per_image_standardization(img)
    tf.image.rgb_to_yuv(img)
    tf.image.adjust_hue(img, 0.2)
    tf.image.convert_image_dtype(img, tf.uint8)
    tf.image.sobel_edges(img)
    tf.image.total_variation(img)
    tf.image.psnr(img, img**2, 1.0)
    tf.image.ssim(img, img**2, 1.0)
    tf.image.extract_patches(img, [1, 3, 3, 1], [1, 3, 3, 1], [1] * 4, "VALID")
    tf.keras.ops.image.affine_transform(img, tf.constant([[1, 0.2, 0, 0, 1, 1, 0, 0]] * 2))
    tf.signal.stft(wave, 16, 8)
    tf.signal.inverse_stft(tf.signal.stft(wave, 16, 8), 16, 8)
    tf.signal.dct(wave, norm="ortho")
    tf.signal.fftshift(wave)
    tf.signal.mfccs_from_log_mel_spectrograms(seq)
    wave[:, :9] @ tf.signal.linear_to_mel_weight_matrix(4, 9)
    tf.quantization.fake_quant_with_min_max_args(x, -1, 1)
    tf.quantization.quantize_and_dequantize_v2(x, -1.0, 1.0, range_given=True)
    tf.gradients(tf.sqrt(p) * tf.tanh(x) * tf.sigmoid(y[0]), [p, x, y])
    tf.gradients(tf.nn.relu(tf.concat([x, y], 1)) ** 2, x)
    tf.gradients(tf.nn.max_pool(tf.image.resize(img, [8, 8]), 2, 2, "SAME"), img)
"""

EAGER = """
    tf.boolean_mask(x, n > 0)
    tf.unique_with_counts(tf.reshape(ids, [-1]))
    tf.repeat(x, n, axis=0)
    tf.math.bincount(ids, axis=-1)
    tf.dynamic_partition(x, n % 2, 2)
    tf.sets.intersection(ids, ids[::-1])
    tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(tf.nn.relu(x)), y, adjoint_b=True)
    tf.nn.safe_embedding_lookup_sparse(tf.constant(normal(4, 2)), tf.sparse.from_dense(ids))
    tf.sparse.cross_hashed([tf.cast(ids, tf.int64), text[:, None]], 2**40)
    tf.image.non_max_suppression(tf.concat([p[:, :2], p[:, :2] + 1], 1), x[:, 0], 2, 0.3)
    tf.image.decode_png(tf.io.encode_png(tf.cast(255 * img[0], tf.uint8)))
    tf.nn.ctc_greedy_decoder(seq, tf.fill([6], 2))
    tf.ragged.range(n)
    tf.RaggedTensor.from_tensor(x, n).to_tensor()
    tf.gather(tf.RaggedTensor.from_tensor(x, n), [1, 1, 0])
    tf.reduce_mean(tf.RaggedTensor.from_tensor(x, n + 1), 1)
    tf.RaggedTensor.from_tensor(ids, n).to_sparse()
    tf.strings.split(text)
    tf.strings.ngrams(tf.strings.split(text), 2, pad_values="_")
    tf.strings.unicode_encode(tf.strings.unicode_decode(text, "UTF-8"), "UTF-8")
    tf.strings.reduce_join(tf.strings.bytes_split(tf.strings.upper(text)), 1, separator="-")
    tf.map_fn(lambda each: tf.strings.regex_replace(each, "[ac]", "#"), text)
    tf.strings.to_hash_bucket_fast(tf.strings.as_string(big), 2**62) // 3 + big
    tf.io.parse_tensor(tf.io.serialize_tensor(big), tf.int64)
    tf.math.reduce_sum(tf.cast(x, tf.float64) + 1e-12 + tf.cast(big[0], tf.float64))
"""


def cases(listing):
    return pytest.mark.parametrize("expression", list(map(str.strip, listing.strip().splitlines())))


def loaded(expression):
    code = compile(expression, "<expression>", "eval")
    inputs = {name: x for name, x in INPUTS.items() if name in code.co_names}

    def function(*tensors):
        return eval(code, dict(zip(inputs, tensors, strict=True), tf=tensorflow(), normal=normal))

    return *as_graph(function, *inputs.values()), inputs.values()


@cases(COMPILED)
def test_under_jit(expression):
    model, want, inputs = loaded(expression)
    outputs = jax.jit(model)(*inputs)
    assert_agrees([outputs[name] for name in model.outputs], want)


@cases(EAGER)
def test_eagerly(expression):
    model, want, inputs = loaded(expression)
    assert_agrees(list(model(*inputs).values()), want)
