"""What `model.export` writes gives TensorFlow's outputs and `GradientTape`'s gradients."""

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.lite.support import session
from tests.saved_model.support import assert_agrees, assert_gradients_agree, normal
from tests.support import tensorflow

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras")

TOKENS = np.int32([[3, 1, 4, 1, 0, 0], [5, 9, 2, 6, 5, 3], [7, 0, 0, 0, 0, 0]])
TEXTS = np.array([["The cat sat."], ["A dog, a CAT and a naïve eel"], [""]], object)
IDS = np.int64([[2**40 + 3, 7], [-(2**62), 3], [2**32 + 7, -1]])


@pytest.fixture
def keras():
    keras = tensorflow().keras
    keras.utils.set_random_seed(0)
    return keras


def exported(keras, folder, example, *layers):
    dtype = "string" if example.dtype == object else example.dtype.name
    x = y = keras.Input(example.shape[1:], dtype=dtype)
    for layer in layers:
        y = layer(y)
    keras.Model(x, y).export(str(folder), verbose=False)
    return folder


def in_tensorflow(folder, x):
    tf = tensorflow()
    loaded = tf.saved_model.load(str(folder))
    return loaded.signatures["serving_default"](tf.constant(x))


@pytest.mark.parametrize(
    ("name", "last"),
    [("MobileNetV3Small", "expanded_conv_2_add"), ("ResNet50V2", "conv2_block2_out")],
)
def test_the_first_blocks_of_an_application(keras, tmp_path, name, last):
    whole = getattr(keras.applications, name)(
        weights=None, input_shape=(32, 32, 3), include_top=False
    )
    keras.Model(whole.input, whole.get_layer(last).output).export(str(tmp_path), verbose=False)
    model = assert_gradients_agree(tmp_path, 100 + 50 * normal(2, 32, 32, 3))
    assert not any("moving" in name for name in model.params)


@pytest.mark.filterwarnings("ignore:Layer .*with a mask")
def test_masked_and_bidirectional_recurrent_layers(keras, tmp_path):
    layers = keras.layers
    both = layers.GRU(3), layers.Bidirectional(layers.LSTM(3))
    stack = layers.Embedding(10, 4, mask_zero=True), lambda x: [layer(x) for layer in both]
    model = assert_gradients_agree(exported(keras, tmp_path, TOKENS, *stack), TOKENS)
    assert_agrees(jax.jit(model)(np.roll(TOKENS[2:], 2)), model(TOKENS[2:]))  # The mask skips 0.
    program = str(jax.make_jaxpr(model)(TOKENS))
    assert (program.count("length=6"), program.count("while[")) == (3, 0)


def test_attention(keras, tmp_path):
    layers = keras.layers

    def block(x):
        x = x + layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x, use_causal_mask=True)
        return layers.Dense(3, "gelu")(layers.LayerNormalization()(x))

    folder = exported(keras, tmp_path, TOKENS, layers.Embedding(10, 8, mask_zero=True), block)
    model = assert_gradients_agree(folder, TOKENS)
    [batch] = jax.export.symbolic_shape("batch")
    for_any_batch = jax.export.export(jax.jit(model))(jax.ShapeDtypeStruct((batch, 6), np.int32))
    assert_agrees(for_any_batch.call(TOKENS[:2]), in_tensorflow(folder, TOKENS[:2]))


def test_a_recurrent_model_converts_to_litert(keras, tmp_path):
    layers, x = keras.layers, normal(1, 6, 3)
    stack = layers.Conv1D(4, 2), layers.MaxPooling1D(2, 1), layers.GRU(3, return_sequences=True)
    model = ops.saved_model.load(exported(keras, tmp_path, x, *stack))
    assert_agrees(session("xnnpack", ops.lite.export(model, x))(x), in_tensorflow(tmp_path, x))


def test_a_text_model_trains_on_strings(keras, tmp_path):
    layers = keras.layers
    words = layers.TextVectorization(vocabulary=["cat", "dog", "a", "naïve", "a cat"], ngrams=2)
    stack = [words, layers.Embedding(7, 4), layers.GlobalAveragePooling1D(), layers.Dense(2)]
    folder = exported(keras, tmp_path, TEXTS, *stack)
    assert_agrees(assert_gradients_agree(folder, TEXTS)(TEXTS), in_tensorflow(folder, TEXTS))


def test_text_preprocessing(keras, tmp_path):
    layers = keras.layers
    weighted = layers.TextVectorization(output_mode="tf_idf")
    weighted.adapt(TEXTS)
    each = [
        weighted,
        layers.TextVectorization(vocabulary=list("acT"), split="character", output_mode="count"),
        layers.StringLookup(vocabulary=["The cat sat."], num_oov_indices=3),
        layers.Hashing(1000),
        layers.Hashing(1000, salt=[3, 4]),
        lambda x: layers.HashedCrossing(50)((x, x)),
    ]
    folder = exported(keras, tmp_path, TEXTS, lambda x: [layer(x) for layer in each])
    assert_agrees(ops.saved_model.load(folder)(TEXTS), in_tensorflow(folder, TEXTS))


def test_integer_preprocessing_keeps_64_bits(keras, tmp_path):
    layers, vocabulary = keras.layers, [2**40 + 3, 7, -(2**62)]
    each = [
        layers.IntegerLookup(vocabulary=vocabulary, num_oov_indices=5, mask_token=3),
        layers.IntegerLookup(vocabulary=vocabulary, output_mode="multi_hot"),
        lambda x: layers.Embedding(4, 2)(layers.IntegerLookup(vocabulary=vocabulary)(x)),
    ]
    folder = exported(keras, tmp_path / "a", IDS, lambda x: [layer(x) for layer in each])
    model, want = ops.saved_model.load(folder), in_tensorflow(folder, IDS)
    assert_agrees(model(IDS), want)
    assert_agrees(jax.jit(model)(ops.wide(IDS)), want)
    with pytest.raises(TypeError, match=r"Wrap the ids in ops\.wide"):
        jax.jit(model)(IDS)

    def there_and_back(x):
        back = layers.IntegerLookup(vocabulary=vocabulary, invert=True)
        return [back(layers.IntegerLookup(vocabulary=vocabulary)(x)), layers.Hashing(2**62)(x)]

    folder = exported(keras, tmp_path / "b", IDS, there_and_back)
    assert_agrees(ops.saved_model.load(folder)(IDS), in_tensorflow(folder, IDS))
